"""Make purchase events and orders files into one row an order."""

from pathlib import Path

import polars as pl

from topictrail.readers.times import TIME
from topictrail.settings import SessionSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord
from topictrail.sql import query
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, scan
from topictrail.workspace.records import Record
from topictrail.workspace.store import StoredBatch

_FILED = dict.fromkeys(["order_id", "item", "category", "visitor", "file"], pl.String)


class OrdersRecord(Record):
    orders: int
    with_category: int
    filed: int
    """The orders in the orders files."""
    unmatched: int
    """Those of them that match no visit."""


def find_orders(
    out: Path,
    partitions: list[TaskResult[SessionsRecord]],
    event_batches: list[StoredBatch],
    filed_batches: list[StoredBatch],
    pages: TaskResult[None],
    catalogue_table: TaskResult[None],
    settings: SessionSettings,
    memory_gb: float,
) -> OrdersRecord:
    """Count each order once, and join the orders files."""
    catalogue, gap = Catalogue(read(catalogue_table / "catalogue.parquet")), settings.gap_microseconds
    events = scan(partition / "purchases.parquet" for partition in partitions).collect()
    bought = scan(batch.path / "purchases.parquet" for batch in event_batches).unique(["purchase", "position"])
    lines = events.hstack(Pages.load(pages).columns("url", "purchase")[events["page"]])
    lines = lines.join(bought.collect(), on="purchase").drop("purchase")
    lines = lines.with_columns(category=catalogue.fill(lines["url"], lines["item"], lines["category"]))
    purchases = query("purchases", {"purchase_lines": lines}, memory_gb, gap=gap)

    filed = _filed_lines(filed_batches)
    no_urls = filed["item"].clear(len(filed))
    filed = filed.with_columns(category=catalogue.fill(no_urls, filed["item"], filed["category"]))
    sessions = scan(partition / "sessions.parquet" for partition in partitions).select("visitor", "start", "end")
    sessions = sessions.join(filed.lazy(), on="visitor", how="semi") if filed["visitor"].count() else sessions.clear()
    tables = {"filed_lines": filed, "purchases": purchases, "sessions": sessions.collect()}
    filed = query("filed_orders", tables, memory_gb, gap=gap)

    orders = query("orders", {"filed": filed, "purchases": purchases}, memory_gb)
    orders.write_parquet(out / "orders.parquet")
    unmatched = filed.filter(pl.col("purchase").is_null()).unique("filed", keep="first", maintain_order=True)
    unmatched.select("file", "line", "time", order="order_id").write_parquet(out / "unmatched_orders.parquet")
    with_category, in_files = orders["category"].count(), filed["filed"].n_unique()
    return OrdersRecord(orders=len(orders), with_category=with_category, filed=in_files, unmatched=len(unmatched))


def _filed_lines(batches: list[StoredBatch]) -> pl.DataFrame:
    none = pl.DataFrame(schema=_FILED | {"time": TIME, "revenue": pl.Float64, "line": pl.UInt32, "source": pl.Int32})
    parts = [
        read(batch.path / "orders.parquet").with_columns(source=batch.source, file=pl.lit(batch.file))
        for batch in batches
    ]
    lines = pl.concat([none, *parts], how="diagonal")
    order = pl.coalesce("order_id", pl.concat_str("visitor", pl.col("time").dt.epoch()))
    return lines.with_columns(lines_in_source=pl.len().over("source", order))
