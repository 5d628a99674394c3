"""GA4's BigQuery export, as Parquet or JSON."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from topictrail.readers.tables.rows import event_kinds
from topictrail.readers.tables.table import json_batches, parquet_slices, scan_parquet
from topictrail.readers.times import parse_times
from topictrail.settings import ReadSettings
from topictrail.sql import query


def is_ga4(path: Path, container: str, head: str) -> bool:
    if container == "parquet":
        return "event_params" in scan_parquet(path).collect_schema()
    return container.startswith("json") and '"event_params"' in head


def ga4_rows(path: Path, container: str, settings: ReadSettings) -> Iterator[pl.DataFrame]:
    if container == "parquet":
        source = scan_parquet(path)
        batches = parquet_slices(path, source.select(**_columns(source.collect_schema())))
    else:
        batches = (_from_json(lines) for lines in json_batches(path, settings.encoding))
    for batch in batches:
        yield batch.with_columns(time=parse_times(batch["time"]), event=event_kinds(batch["event_name"], settings))


def _from_json(lines: pl.DataFrame) -> pl.DataFrame:
    records = query("ga4_records", {"lines": lines.select("text")})
    return lines.drop("text").hstack(records.select(**_columns(records.schema)))


def _columns(schema: pl.Schema) -> dict[str, pl.Expr]:
    def column(name: str) -> pl.Expr:
        return pl.col(name) if name in schema else pl.lit(None)

    def field(struct: pl.Expr, dtype: object, name: str) -> pl.Expr:
        """Exports leave out fields, and turn a column that is always null into any type."""
        has = isinstance(dtype, pl.Struct) and name in dtype.to_schema()
        return struct.struct[name] if has else pl.lit(None)

    def parameter(key: str) -> pl.Expr:
        entry = pl.element().struct
        values = entry["value"].struct["string_value"].filter(entry["key"] == key)
        return pl.col("event_params").list.eval(values).list.first()

    item_type = getattr(schema.get("items"), "inner", None)

    def line(item: pl.Expr) -> dict[str, pl.Expr]:
        def number(name: str) -> pl.Expr:
            return field(item, item_type, name).cast(pl.Float64)

        return {
            "item": pl.coalesce(_text(field(item, item_type, name)) for name in ("item_name", "item_id")),
            "category": _text(field(item, item_type, "item_category")),
            "revenue": pl.coalesce(number("item_revenue"), number("price") * number("quantity").fill_null(1)),
        }

    columns = {
        "time": column("event_timestamp"),
        "event_name": _text(column("event_name")),
        "user": _text(column("user_id")),
        "device": _text(column("user_pseudo_id")),
        "url": parameter("page_location"),
        "query": parameter("search_term"),
        "order_id": _text(field(column("ecommerce"), schema.get("ecommerce"), "transaction_id")),
        "revenue": field(column("ecommerce"), schema.get("ecommerce"), "purchase_revenue").cast(pl.Float64),
    }
    if isinstance(item_type, pl.Struct):
        # Many sites list every item on the page. Only a list of one says what was acted on.
        only = pl.when(pl.col("items").list.len() == 1).then(pl.col("items").list.first())
        columns |= {"item": line(only)["item"], "category": line(only)["category"]}
        columns["brand"] = _text(field(only, item_type, "item_brand"))
        fields = (value.alias(name) for name, value in line(pl.element()).items())
        columns["lines"] = pl.col("items").list.eval(pl.struct(fields))
    return columns


def _text(value: pl.Expr) -> pl.Expr:
    text = value.cast(pl.String)
    return pl.when(~text.is_in(["", "(not set)"])).then(text)
