"""Rows of an event table or an orders file, with their times, amounts and event names read."""

from collections.abc import Iterator

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.distinct import map_distinct
from topictrail.readers.order_lines import ORDER_LINE, is_credit, with_all_fields
from topictrail.readers.tables.columns import simplified
from topictrail.readers.tables.sales import sales_reader, unpacked
from topictrail.readers.tables.table import AMOUNTS, Table
from topictrail.settings import ReadSettings

_USUAL_NAMES = {
    "view": "view pv page_view view_item product_view product_viewed view_product page detail",
    "search": "search view_search_results products_searched site_search",
    "cart": "cart add_to_cart add_cart product_added add_to_basket basket",
    "checkout": "checkout begin_checkout checkout_started start_checkout started_checkout initiate_checkout "
    "checkout_step_viewed checkout_step_completed add_shipping_info add_payment_info payment_info_entered",
    "purchase": "purchase buy order transaction transaction_item order_completed purchased",
    "refund": "refund order_refunded order_cancelled order_canceled",
}
TOTAL = r"(?i)^(?:grand |sub)?(?:total|sum)"
"""How a spreadsheet's row of totals starts."""
_OF_SALES = {*AMOUNTS, "order_status", "cancelled_at", "is_test", "payment_method", "currency"}
_ROUNDED_BY_A_SPREADSHEET = r"^\d[.,]\d{1,6}E\+\d\d$"


def event_kinds(names: pl.Series, settings: ReadSettings) -> pl.Series:
    """Return each name's kind of event, or "other" if it has none."""
    kinds = {simplified(name): kind for kind, usual in _USUAL_NAMES.items() for name in usual.split()}
    kinds |= {simplified(name): kind for name, kind in settings.event_names.items()}
    return map_distinct(names, lambda name: kinds.get(simplified(name), "other"), pl.String)


def event_rows(table: Table, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    for batch in _typed_rows(table, settings):
        if "event" in batch:
            batch = batch.with_columns(event=event_kinds(batch["event"], settings), event_name="event")
        else:
            batch = batch.with_columns(event=pl.lit("view"))
        if "item_name" in batch:
            batch = batch.with_columns(item_alias="item_name")
        if "platform" in batch and "agent" in batch:  # Snowplow logs the agent of the shop's own server.
            batch = batch.with_columns(pl.when(pl.col("platform").ne_missing("srv")).then("agent"))
        if "event_id" in batch:
            # Trackers send an event again when they are unsure that it arrived.
            content = pl.struct(key for key in ("event_id", "user", "device", "event", "item", "url") if key in batch)
            repeated = pl.col("event_id").str.len_bytes().ge(32) & ~content.is_first_distinct()
            batch = batch.with_columns(dropped=pl.coalesce("dropped", pl.when(repeated).then(pl.lit("repeated"))))
        yield batch


def order_rows(table: Table, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    """Yield the lines of an orders file, with `dropped` on those that cannot be used."""
    optional = (
        dict.fromkeys(["user", "device", "written_time", "credited_order", "parent_line"], pl.String) | ORDER_LINE
    )
    for batch in _typed_rows(table, settings):
        batch = with_all_fields(batch, optional)
        # Some exports name an order only on its first line.
        says_whose = pl.coalesce("order_id", "user", "device").is_not_null()
        is_total = pl.coalesce("item", "category").str.contains(TOTAL)
        goes_on = ~says_whose & ~is_total
        batch = batch.with_columns(pl.when(goes_on).then(pl.col("order_id").forward_fill()).otherwise("order_id"))
        batch = unpacked(batch) if "products" in batch else batch
        unusable = pl.col("order_id").is_null() & (pl.coalesce("user", "device").is_null() | pl.col("time").is_null())
        is_part = pl.col("parent_line").is_not_null()
        yield batch.with_columns(
            order_id=pl.coalesce(pl.when(is_credit()).then("credited_order"), "order_id"),
            other_id=pl.when(~pl.col("other_id").str.contains(_ROUNDED_BY_A_SPREADSHEET)).then("other_id"),
            # Some exports date only an order's first line.
            time=pl.coalesce("time", pl.when(pl.col("order_id").is_not_null()).then(pl.min("time").over("order_id"))),
            dropped=pl.coalesce(
                "dropped",
                pl.when(unusable, is_total).then(pl.lit("row of totals")).when(unusable).then(pl.lit("unparsed")),
                pl.when(is_part).then(pl.lit("part of another line")),
            ),
        ).select("line", "dropped", "user", "device", "time", "written_time", *ORDER_LINE)


def _typed_rows(table: Table, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    """Yield batches with `time` in UTC, and what they say of sales in the fields of `ORDER_LINE`."""
    with_times, with_sales = table.time_reader(settings), sales_reader(table, settings)
    for batch in table.batches():
        refuse_rounded(table, batch)
        batch = with_times(batch)
        if "item_name" in batch:
            batch = batch.with_columns(item=pl.coalesce("item", "item_name") if "item" in batch else "item_name")
        yield with_sales(batch) if _OF_SALES & set(table.roles) else batch


def refuse_rounded(table: Table, batch: pl.DataFrame) -> None:
    for role in ("user", "device", "time", "order_id", "item", "category", "id"):
        if batch.schema.get(role) == pl.String:
            rounded = batch.filter(pl.col(role).str.contains(_ROUNDED_BY_A_SPREADSHEET))
            if len(rounded):
                raise InputError(
                    f"{table.path}, line {rounded['line'][0]}: a spreadsheet has rounded the {role} to "
                    f"{rounded[role][0]}. Export it again with that column as text."
                )
