"""Number the distinct pages of all batches, and split each into activities."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.activities import merchandise, split_pages, tracking_parameters
from topictrail.events.schema import PAGE_COLUMNS, PAGES
from topictrail.models.incidence import Incidence
from topictrail.readers.distinct import positions
from topictrail.settings import VocabularySettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.event_arrays import run_starts
from topictrail.shop.vocabulary import standings
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays, read, save_arrays, scan, scan_as
from topictrail.workspace.store import StoredBatch

_OF_TERMS = ("standing", "is_merchandise")
_OF_PAGES = ("url_number", "numbers", "batch_starts")


@dataclass(frozen=True)
class Pages:
    """Pages and activities are numbered in sorted order, so nothing depends on the order of the input."""

    table: pl.LazyFrame
    """`PAGE_COLUMNS` and `hits`, with the catalogue's categories filled in."""
    terms: pl.Series
    """The activities' names."""
    standing: np.ndarray
    """Each activity's `Standing`."""
    is_merchandise: np.ndarray
    """Whether each is an item, category or brand, by the data's own columns or the catalogue."""
    activities: Incidence
    url_number: np.ndarray
    """A number for each page's URL, or -1 if it has none, or has an item."""
    numbers: np.ndarray
    """The number that each batch's own pages have here, batch after batch."""
    batch_starts: np.ndarray

    @classmethod
    def of(
        cls,
        batches: Sequence[pl.LazyFrame],
        catalogue: Catalogue,
        url_encoding: str,
        settings: VocabularySettings,
        tracking: list[str] | None = None,
    ) -> Pages:
        """Combine the `pages` tables of some batches. By default, they show which parameters are `tracking`."""
        table, numbers = _distinct(pl.concat(batches))
        sizes = [len(batch) for batch in pl.collect_all([batch.select("hits") for batch in batches])]

        # A purchase's only activity is the category that it states: its URL is the shop's, not the shopper's choice.
        viewed = table.with_columns(pl.when(pl.col("purchase").is_null()).then("url"))
        viewed = viewed.with_columns(
            catalogue.fill(viewed["url"], viewed["item"], viewed["item_alias"], viewed["category"])
        )
        if tracking is None:
            tracking = [key for key in tracking_parameters(viewed) if key not in settings.keep_activities]
        terms, activities = split_pages(viewed, url_encoding, tracking)
        has_no_item = pl.col("url").is_not_null() & pl.col("item").is_null()
        url_number = table.select(pl.when(has_no_item).then(pl.col("url").rle_id().cast(pl.Int32)).otherwise(-1))
        is_merchandise = terms.is_in(merchandise(viewed).implode()).to_numpy()
        return cls(
            viewed.with_columns(table["url"]).lazy(),
            terms,
            standings(terms, is_merchandise, settings),
            is_merchandise,
            activities,
            url_number.to_series().to_numpy(),
            numbers,
            np.cumsum([0, *sizes[:-1]]),
        )

    @classmethod
    def load(cls, result: TaskResult[None]) -> Pages:
        terms = read(result / "terms.parquet")["term"]
        activities = Incidence._make([*load_arrays(result.path, Incidence._fields[:-1]), len(terms)])
        arrays = dict(zip(names := _OF_TERMS + _OF_PAGES, load_arrays(result.path, names), strict=True))
        return cls(scan(result / "pages.parquet"), terms, activities=activities, **arrays)

    def save_terms(self, folder: Path) -> None:
        """Save all that depends on which activities are kept."""
        self.terms.to_frame("term").write_parquet(folder / "terms.parquet", compression="lz4")
        save_arrays(folder, columns=self.activities.columns, **{name: getattr(self, name) for name in _OF_TERMS})

    def matrix(self, terms: pl.Series) -> Incidence:
        """Return the (pages, activities) matrix with some `terms` as its columns."""
        return self.activities.moved(positions(self.terms, terms), len(terms))

    def number(self, batch: np.ndarray, page_in_batch: np.ndarray) -> np.ndarray:
        return self.numbers[self.batch_starts[batch] + page_in_batch]

    def categories(self) -> pl.Series:
        return self.table.select(pl.col("category").drop_nulls().unique().sort()).collect().to_series()

    def columns(self, *names: str) -> pl.DataFrame:
        return self.table.select(names).collect()


def split_urls(
    out: Path, batches: list[StoredBatch], catalogue: TaskResult[None], url_encoding: str, settings: VocabularySettings
) -> None:
    """Split each distinct page into activities."""
    tables = [scan_as(PAGES, [batch.path / "pages.parquet"]) for batch in batches]
    pages = Pages.of(tables, Catalogue(read(catalogue / "catalogue.parquet")), url_encoding, settings)
    pages.table.sink_parquet(out / "pages.parquet", compression="lz4")
    pages.save_terms(out)
    of_pages = {name: getattr(pages, name) for name in _OF_PAGES}
    save_arrays(out, starts=pages.activities.starts, entries=pages.activities.entries, **of_pages)


def _distinct(rows: pl.LazyFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the distinct pages, sorted, and each row's position among them. They are told apart by 64-bit hashes."""
    # A column of nulls costs as much as any other.
    filled = rows.select(pl.col(PAGE_COLUMNS).count()).collect().row(0, named=True)
    used = [name for name in PAGE_COLUMNS if filled[name]] or ["url"]
    hashes, hits = rows.select(pl.struct(used).hash().alias("hash"), "hits").collect()
    by_hash = hashes.arg_sort().to_numpy()
    starts = run_starts(np.diff(hashes.to_numpy()[by_hash]) != 0, len(hashes))
    is_first, place, numbers = np.zeros(len(hashes), bool), *np.empty((2, len(hashes)), np.int32)
    is_first[by_hash[starts[:-1]]] = True
    table = rows.select(used).with_row_index("row").filter(pl.Series(is_first)).collect().sort(used)
    place[table["row"].to_numpy()] = np.arange(len(table))
    numbers[by_hash] = place[by_hash[starts[:-1]]].repeat(np.diff(starts))
    table = table.drop("row").with_columns(hits=np.bincount(numbers, hits.to_numpy(), len(table)).astype(np.int64))
    return pl.concat([rows.select(PAGE_COLUMNS).clear().collect(), table], how="diagonal"), numbers
