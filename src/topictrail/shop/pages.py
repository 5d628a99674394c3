"""Number the distinct pages of all batches, and split each once into activities."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.readers.activities import PAGE_FIELDS, activity_rows
from topictrail.readers.distinct import factorise, positions
from topictrail.readers.events import PAGE_COLUMNS, PURCHASE
from topictrail.settings import ActivitySettings
from topictrail.shop.catalogue import Catalogue, read_catalogue
from topictrail.workspace.batches import load_arrays, read, save_arrays, scan


def split_urls(out: Path, batches: list[Path], settings: ActivitySettings) -> dict[str, Any]:
    """Pages and activities are numbered in sorted order, so nothing depends on the order of the input."""
    parts = [read(batch / "pages.parquet") for batch in batches]
    every = pl.concat(parts)
    used = [name for name in PAGE_COLUMNS if every[name].count()] or ["url"]
    others = pl.exclude("hits", *used)
    pages = every.group_by(used).agg(others.first(), pl.col("hits").sum()).sort(used).with_row_index("page")
    numbers = every.select(used).join(pages, on=used, how="left", nulls_equal=True, maintain_order="left")["page"]

    table = read_catalogue(Path(settings.catalogue) if settings.catalogue else None, settings)
    table.write_parquet(out / "catalogue.parquet")
    pages = pages.with_columns(category=Catalogue(table).fill(pages["url"], pages["item"], pages["category"]))
    pages.write_parquet(out / "pages.parquet", compression="lz4")

    rows = activity_rows(_evidence(pages), settings.url_encoding)
    distinct, codes = factorise(rows["activity"])
    activities = (distinct.rank("ordinal") - 1).gather(codes).to_numpy().astype(np.int32)
    page_of = rows["page"].to_numpy()
    hits = pages.select(pl.col("hits") * pl.col("purchase").is_null()).to_series().to_numpy()
    terms = pl.DataFrame({"term": distinct.sort(), "hits": np.bincount(activities, hits[page_of], len(distinct))})
    terms.write_parquet(out / "terms.parquet")
    save_arrays(
        out,
        starts=np.searchsorted(page_of, np.arange(len(pages) + 1, dtype=page_of.dtype)).astype(np.int32),
        activities=activities,
        numbers=numbers.to_numpy().astype(np.int32),
        batch_starts=np.cumsum([0, *map(len, parts)]),
    )
    return {"pages": len(pages), "activities": len(terms)}


def page_matrix(pages: Path, terms: pl.Series | None = None) -> csr_array:
    """(pages, activities) ones, in each page's own order. With `terms`, the columns are those activities."""
    starts, activities = load_arrays(pages, ["starts", "activities"])
    known = read_terms(pages)["term"]
    if terms is not None:
        activities = positions(known, terms)[activities]
        starts = np.r_[0, np.cumsum(activities >= 0)][starts].astype(np.int32)
        activities = activities[activities >= 0]
    shape = (len(starts) - 1, len(known if terms is None else terms))
    return csr_array((np.ones(len(activities), np.float32), activities, starts), shape=shape)


def read_terms(pages: Path) -> pl.DataFrame:
    return read(pages / "terms.parquet")


def read_pages(pages: Path, *columns: str) -> pl.DataFrame:
    return scan(pages / "pages.parquet").select(columns).collect()


def _evidence(pages: pl.DataFrame) -> pl.DataFrame:
    """A purchase's only activity is its first line's category. It is history for scoring, never evidence of intent."""
    bought = pl.col("purchase").str.json_decode(PURCHASE).struct["lines"].list.first().struct["category"]
    viewed = pl.when(pl.col("purchase").is_null())
    return pages.select(
        *(viewed.then(name).alias(name) for name in PAGE_FIELDS if name != "category"),
        category=viewed.then("category").otherwise(bought),
    )
