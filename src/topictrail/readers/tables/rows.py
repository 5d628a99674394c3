"""Rows of an event table or an orders file, with their times, amounts and event names read."""

from collections.abc import Iterator

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.amounts import parse_amounts, settle_decimal_comma
from topictrail.readers.distinct import map_distinct
from topictrail.readers.tables.columns import simplified
from topictrail.readers.tables.table import Table
from topictrail.settings import ReadSettings

_USUAL_NAMES = {
    "view": "view pv page_view view_item product_view product_viewed view_product page detail",
    "search": "search view_search_results products_searched site_search",
    "cart": "cart add_to_cart add_cart product_added add_to_basket basket",
    "purchase": "purchase buy order transaction transaction_item order_completed purchased",
}
_AMOUNTS = ("revenue", "price", "quantity")
_ROUNDED_BY_A_SPREADSHEET = r"^\d[.,]\d{1,6}E\+\d\d$"


def event_kinds(names: pl.Series, settings: ReadSettings) -> pl.Series:
    """Each name's kind of event, "other" if it has none."""
    kinds = {simplified(name): kind for kind, usual in _USUAL_NAMES.items() for name in usual.split()}
    kinds |= {simplified(name): kind for name, kind in settings.event_names.items()}
    return map_distinct(names, lambda name: kinds.get(simplified(name), "other"), pl.String)


def typed_rows(table: Table, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    """Batches with `time` in UTC and each line's `revenue` as a number."""
    with_times = table.time_reader(settings)
    amounts = [role for role in _AMOUNTS if role in table.roles]
    columns = (pl.concat(_text_amounts(batch, amounts)) for batch in table.batches(*amounts)) if amounts else ()
    comma = settle_decimal_comma(table.path, columns, settings.decimal, not table.decimal_commas_likely)
    for batch in table.batches():
        _refuse_rounded(table, batch)
        batch = with_times(batch)
        readable = pl.col("dropped").is_null() & (pl.col("time").is_not_null() | ("event" not in batch))
        written = batch.select(pl.when(readable).then(pl.col(role)) for role in amounts)
        batch = batch.with_columns(parse_amounts(table.path, column, comma) for column in written)
        if "price" in batch:
            paid = pl.col("price") * (pl.col("quantity").fill_null(1) if "quantity" in batch else 1)
            batch = batch.with_columns(revenue=pl.coalesce("revenue", paid) if "revenue" in batch else paid)
        yield batch


def event_rows(table: Table, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    for batch in typed_rows(table, settings):
        if "event" in batch:
            batch = batch.with_columns(event=event_kinds(batch["event"], settings), event_name="event")
        else:
            batch = batch.with_columns(event=pl.lit("view"))
        if "event_id" in batch:
            # Trackers send an event again when they are unsure that it arrived.
            content = pl.struct(key for key in ("event_id", "user", "device", "event", "item", "url") if key in batch)
            repeated = pl.col("event_id").str.len_bytes().ge(32) & ~content.is_first_distinct()
            batch = batch.with_columns(dropped=pl.coalesce("dropped", pl.when(repeated).then(pl.lit("repeated"))))
        yield batch


def order_rows(table: Table, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    """Order lines, with a `reason` on those that cannot be used."""
    for batch in typed_rows(table, settings):
        absent = {name: pl.lit(None, pl.String) for name in ("user", "device", "order_id", "item", "category")}
        batch = batch.with_columns(**{name: null for name, null in absent.items() if name not in batch})
        visitor = pl.coalesce("user", "device")
        unusable = pl.col("order_id").is_null() & (visitor.is_null() | pl.col("time").is_null())
        yield batch.select(
            "line",
            "order_id",
            "time",
            "item",
            "category",
            revenue="revenue" if "revenue" in batch else pl.lit(None, pl.Float64),
            visitor=visitor,
            reason=pl.coalesce("dropped", pl.when(unusable).then(pl.lit("unparsed"))),
        )


def _text_amounts(batch: pl.DataFrame, amounts: list[str]) -> list[pl.Series]:
    texts = [batch.filter(pl.col("dropped").is_null())[role] for role in amounts if batch.schema[role] == pl.String]
    return texts or [batch[amounts[0]]]


def _refuse_rounded(table: Table, batch: pl.DataFrame) -> None:
    for role in ("user", "device", "time", "order_id", "item", "category"):
        if batch.schema.get(role) == pl.String:
            rounded = batch.filter(pl.col(role).str.contains(_ROUNDED_BY_A_SPREADSHEET))
            if len(rounded):
                raise InputError(
                    f"{table.path}, line {rounded['line'][0]}: a spreadsheet has rounded the {role} to "
                    f"{rounded[role][0]}. Export it again with that column as text."
                )
