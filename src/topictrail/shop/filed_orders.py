"""The lines of the orders files and the refunds among events, each counted once however exports overlap."""

import polars as pl

from topictrail.events.schema import ORDER_ROWS
from topictrail.readers.order_lines import PAID, is_credit
from topictrail.shop.versions import REPLACED
from topictrail.workspace.files import scan_as
from topictrail.workspace.store import StoredBatch


def comparable(ids: pl.Expr) -> pl.Expr:
    """Write order ids without what exports and spreadsheets vary: case, a `#`, leading zeros, and a UUID's dashes."""
    plain = ids.str.to_lowercase().str.replace(r"^['#\s]*0*(.)", "$1").str.replace(r"^(\d+)\.0$", "$1")
    return plain.str.replace(r"^(\w{1,8})-(\w{4})-(\w{4})-(\w{4})-(\w{12})$", "$1$2$3$4$5")


def order_key() -> pl.Expr:
    """Name an order by its id, or else by its visitor and second."""
    return pl.coalesce(
        "id " + comparable(pl.col("order_id")), pl.format("by {} {}", "visitor", pl.col("time").dt.epoch("s"))
    )


def stored_lines(batches: list[StoredBatch], table: str) -> pl.DataFrame:
    """Return the lines of some batches, each with the key of its order as `filed`, and why it is `unused`, if it is.

    An order's lines come from the newest file that has the order. Credits may also come in files of their own.
    """
    parts = [
        scan_as(ORDER_ROWS, [batch.path / f"{table}.parquet"]).with_columns(
            source=pl.lit(batch.source, pl.Int64), file=pl.lit(batch.file)
        )
        for batch in batches
    ]
    none = pl.LazyFrame(schema={**ORDER_ROWS, "source": pl.Int64, "file": pl.String})
    lines = pl.concat([none, *parts]).with_columns(filed=order_key(), is_credit=is_credit()).collect()
    lines = lines.drop_nulls("filed").sort("source", "line", descending=[True, False], maintain_order=True)

    def stated(name: str, *group: str) -> pl.Expr:
        return pl.col(name).fill_null(pl.col(name).first(ignore_nulls=True).over("source", "filed", *group))

    lines = lines.with_columns(*map(stated, ("currency", "rate", "base_currency")), stated("order_status", "is_credit"))
    is_sale, source, status = ~pl.col("is_credit"), pl.col("source"), pl.col("order_status")
    is_old = is_sale.any().over("filed", "source") & (source < source.filter(is_sale).max().over("filed"))
    # A file may list a line again each time that its status changes.
    same_line = ("source", "filed", "item", "variant", "revenue")
    is_old |= is_sale & (status != status.sort_by("time", "line").last().over(same_line)).fill_null(False)
    lines = lines.with_columns(unused=pl.when(is_old).then(pl.lit(REPLACED)).when(is_sale, status != PAID).then(status))
    content = ("filed", "time", "item", "revenue", "quantity", "unused")
    copy = pl.int_range(pl.len()).over(*content, "source")
    is_repeat = ~is_sale & ~pl.struct(*content, copy.alias("copy")).is_first_distinct()
    return lines.with_columns(pl.coalesce("unused", pl.when(is_repeat).then(pl.lit("repeated"))))
