"""Purchase events and orders files, made into one row an order."""

from pathlib import Path
from typing import Any

import polars as pl

from topictrail.readers.events import PURCHASE
from topictrail.readers.spellings import TIME
from topictrail.settings import SessionSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.pages import read_pages
from topictrail.sql import query
from topictrail.workspace.batches import read, scan
from topictrail.workspace.steps import digest
from topictrail.workspace.store import StoredBatch

_FILED = dict.fromkeys(["order_id", "item", "category", "visitor", "file"], pl.String)


def find_orders(
    out: Path,
    partitions: list[Path],
    pages: Path,
    filed_batches: list[StoredBatch],
    settings: SessionSettings,
    memory_gb: float = 4,
) -> dict[str, Any]:
    catalogue, gap = Catalogue(read(pages / "catalogue.parquet")), settings.gap_microseconds
    events = scan(partition / "purchases.parquet" for partition in partitions).collect()
    described = read_pages(pages, "url", "purchase")[events["page"]]
    lines = events.hstack(described).with_columns(pl.col("purchase").str.json_decode(PURCHASE))
    lines = lines.unnest("purchase").explode("lines").unnest("lines")
    lines = lines.with_columns(category=catalogue.fill(lines["url"], lines["item"], lines["category"]))
    purchases = query("purchases", {"purchase_lines": lines}, memory_gb, gap=gap)

    filed = _filed_lines(filed_batches)
    filed = filed.with_columns(
        category=catalogue.fill(filed["item"].clear(len(filed)), filed["item"], filed["category"])
    )
    sessions = scan(partition / "sessions.parquet" for partition in partitions).select("visitor", "start", "end")
    sessions = sessions.join(filed.lazy(), on="visitor", how="semi") if filed["visitor"].count() else sessions.clear()
    tables = {"filed_lines": filed, "purchases": purchases, "sessions": sessions.collect()}
    filed = query("filed_orders", tables, memory_gb, gap=gap)

    orders = query("orders", {"filed": filed, "purchases": purchases}, memory_gb)
    orders.write_parquet(out / "orders.parquet")
    unmatched = filed.filter(pl.col("purchase").is_null()).unique("filed", keep="first", maintain_order=True)
    unmatched.select("file", "line", "time", order="order_id").write_parquet(out / "unmatched_orders.parquet")
    days = orders.group_by(pl.col("time").dt.date(), maintain_order=True).agg("category")
    return {
        "orders": len(orders),
        "with_category": orders["category"].count(),
        "categories": digest(orders["category"].drop_nulls().unique().sort().to_list()),
        "days": {str(day): [len(sold), digest(sold)] for day, sold in days.rows()},
        "filed": filed["filed"].n_unique(),
        "unmatched": len(unmatched),
    }


def _filed_lines(batches: list[StoredBatch]) -> pl.DataFrame:
    none = pl.DataFrame(schema=_FILED | {"time": TIME, "revenue": pl.Float64, "line": pl.UInt32, "source": pl.Int32})
    parts = [
        read(batch.path / "orders.parquet").with_columns(source=batch.source, file=pl.lit(batch.file))
        for batch in batches
    ]
    lines = pl.concat([none, *parts], how="diagonal")
    order = pl.coalesce("order_id", pl.concat_str("visitor", pl.col("time").dt.epoch()))
    return lines.with_columns(lines_in_source=pl.len().over("source", order))
