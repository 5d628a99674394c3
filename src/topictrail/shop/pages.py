"""Number the distinct pages of all batches, and split each once into activities."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.tallies import renumbered
from topictrail.readers.activities import PAGE_FIELDS, activity_rows
from topictrail.readers.distinct import factorise, positions
from topictrail.readers.events import PAGE_COLUMNS, PURCHASE
from topictrail.settings import ActivitySettings
from topictrail.shop.catalogue import Catalogue, read_catalogue
from topictrail.shop.visits import expand
from topictrail.workspace.atomic import read_json
from topictrail.workspace.batches import load_arrays, read, save_arrays, scan

_ROWS_AT_ONCE = 300_000
_PAGES_AT_ONCE = 100_000


class Known(NamedTuple):
    """The pages that an earlier run has numbered and split."""

    pages: pl.DataFrame
    batches: dict[str, np.ndarray]
    """By key: the number of each of the batch's pages, above its hits there."""
    starts: np.ndarray
    activities: np.ndarray
    terms: pl.Series

    @classmethod
    def load(cls, folder: Path | None) -> "Known":
        if folder is None:
            pages = pl.DataFrame(schema=dict.fromkeys([*PAGE_COLUMNS, "stated_category"], pl.String))
            return cls(pages, {}, np.zeros(1, np.int32), np.zeros(0, np.int32), pages["url"])
        numbers, batch_starts, starts, activities = load_arrays(
            folder, ["numbers", "batch_starts", "starts", "activities"]
        )
        keys = read_json(folder / "facts.json")["batches"]
        batches = dict(zip(keys, np.hsplit(numbers, batch_starts[1:-1]), strict=True))
        return cls(
            read_pages(folder, *PAGE_COLUMNS, "stated_category"),
            batches,
            starts,
            activities,
            read_terms(folder)["term"],
        )


def split_urls(
    out: Path, batches: list[Path], settings: ActivitySettings, earlier: Path | None = None
) -> dict[str, Any]:
    """Pages and activities are numbered in sorted order, so nothing depends on the order of the input.

    Nor does anything depend on `earlier`, a result under the same settings, whose batches need no second look.
    """
    known = Known.load(earlier)
    stated, by_batch = _numbered(known, batches)
    numbers = np.hstack(by_batch)
    hits = np.bincount(numbers[0], numbers[1], len(stated)).astype(np.int64)
    present = stated.with_row_index("place").filter(hits > 0)
    order = present.select(pl.col("place").sort_by(_used(present))).to_series().to_numpy()
    number_of = np.zeros(len(stated), np.int32)
    number_of[order] = np.arange(len(order))
    numbers[0] = number_of[numbers[0]]
    save_arrays(out, numbers=numbers, batch_starts=np.cumsum([0, *(part.shape[1] for part in by_batch)]))

    table = read_catalogue(Path(settings.catalogue) if settings.catalogue else None, settings)
    table.write_parquet(out / "catalogue.parquet")
    new = stated[len(known.pages) :]
    new = new.with_columns(
        category=Catalogue(table).fill(new["url"], new["item"], new["category"]), stated_category="category"
    )
    pages = pl.concat([known.pages, new])[order].with_columns(hits=hits[order]).with_row_index("page")
    pages.write_parquet(out / "pages.parquet", compression="lz4")

    starts, activities, terms = _activities(known, new, order, settings.url_encoding)
    views = pages.select(pl.col("hits") * pl.col("purchase").is_null()).to_series().to_numpy()
    term_hits = np.bincount(activities, views.repeat(np.diff(starts)), len(terms))
    pl.DataFrame({"term": terms, "hits": term_hits}).write_parquet(out / "terms.parquet", compression="lz4")
    save_arrays(out, starts=starts, activities=activities)
    return {"pages": len(pages), "activities": len(terms), "batches": [batch.name for batch in batches]}


def page_matrix(pages: Path, terms: pl.Series | None = None) -> csr_array:
    """(pages, activities) ones, in each page's own order. With `terms`, the columns are those activities."""
    starts, activities = load_arrays(pages, ["starts", "activities"])
    known = read_terms(pages)["term"]
    matrix = csr_array((np.ones(len(activities), np.float32), activities, starts), (len(starts) - 1, len(known)))
    return matrix if terms is None else renumbered(matrix, positions(known, terms), len(terms))


def page_numbers(pages: Path, batch: np.ndarray, own_number: np.ndarray) -> np.ndarray:
    """From a position among the batches, and a page's number within its batch."""
    numbers, batch_starts = load_arrays(pages, ["numbers", "batch_starts"])
    return numbers[0][batch_starts[batch] + own_number]


def read_terms(pages: Path) -> pl.DataFrame:
    return read(pages / "terms.parquet")


def read_pages(pages: Path, *columns: str) -> pl.DataFrame:
    return scan(pages / "pages.parquet").select(columns).collect()


def _numbered(known: Known, batches: list[Path]) -> tuple[pl.DataFrame, list[np.ndarray]]:
    """The known pages followed by the new ones, and what `Known.batches` holds of each batch."""
    pages, found = known.pages.with_columns(category="stated_category").select(PAGE_COLUMNS), dict(known.batches)
    unseen = iter([batch for batch in batches if batch.name not in found])
    while parts := dict(_next_parts(unseen, max(_ROWS_AT_ONCE, len(pages)))):
        rows = pl.concat(parts.values())
        on = _used(pages, rows)
        rows = rows.join(
            pages.select(on).with_row_index("page"), on=on, how="left", nulls_equal=True, maintain_order="left"
        )
        unknown = rows["page"].is_null().arg_true()
        new = rows[unknown].select(PAGE_COLUMNS).with_columns(row=unknown)
        new = new.group_by(on).agg(pl.exclude("row").first(), "row").with_row_index("page", len(pages))
        places = new.select("row", "page").explode("row")
        numbers = np.stack([rows["page"].scatter(places["row"], places["page"]), rows["hits"]]).astype(np.int32)
        found |= zip(parts, np.hsplit(numbers, np.cumsum(list(map(len, parts.values())))[:-1]), strict=True)
        # Copied, since a string that is only picked out keeps its whole batch in memory.
        pages = pl.concat([pages, new.select(pl.col(PAGE_COLUMNS) + "")])
    return pages, [found[batch.name] for batch in batches]


def _next_parts(batches: Iterator[Path], rows: int) -> Iterator[tuple[str, pl.DataFrame]]:
    """The pages of as many more batches as it takes to reach `rows`."""
    while rows > 0 and (batch := next(batches, None)):
        part = read(batch / "pages.parquet")
        rows -= len(part)
        yield batch.name, part


def _used(*tables: pl.DataFrame) -> list[str]:
    """Comparing a column of nulls costs as much as any other."""
    return [name for name in PAGE_COLUMNS if any(table[name].count() for table in tables)] or ["url"]


def _activities(
    known: Known, new: pl.DataFrame, order: np.ndarray, url_encoding: str
) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """The starts and activities of the known and new pages, taken in `order`, and the activities' names."""
    parts = [(np.diff(known.starts), known.activities, known.terms)]
    for some in new.iter_slices(_PAGES_AT_ONCE):
        rows = activity_rows(_evidence(some), url_encoding)
        names, codes = factorise(rows["activity"])
        parts.append((np.bincount(rows["page"].to_numpy(), minlength=len(some)), codes.to_numpy(), names))
    terms = pl.concat(names for _, _, names in parts).unique().sort()
    activities = np.concatenate([positions(names, terms)[codes] for _, codes, names in parts])
    starts = np.concatenate([[0], *(lengths for lengths, _, _ in parts)]).cumsum()
    activities = activities[expand(starts[order], starts[order + 1])]
    in_use = np.bincount(activities, minlength=len(terms)) > 0
    starts = np.r_[0, np.diff(starts)[order].cumsum()]
    return starts.astype(np.int32), (in_use.cumsum(dtype=np.int32) - 1)[activities], terms.filter(in_use)


def _evidence(pages: pl.DataFrame) -> pl.DataFrame:
    """A purchase's only activity is its first line's category. It is history for scoring, never evidence of intent."""
    bought = pl.col("purchase").str.json_decode(PURCHASE).struct["lines"].list.first().struct["category"]
    viewed = pl.when(pl.col("purchase").is_null())
    return pages.select(
        *(viewed.then(name).alias(name) for name in PAGE_FIELDS if name != "category"),
        category=viewed.then("category").otherwise(bought),
    )
