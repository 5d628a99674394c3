"""Make purchase events, orders files and refunds into orders and their lines, and account for what is left out."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from topictrail.events.identity import STAND_INS
from topictrail.events.schema import PURCHASES
from topictrail.readers.order_lines import LINE, PAID
from topictrail.settings import CurrencySettings, SessionSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.currencies import in_one_currency
from topictrail.shop.filed_orders import comparable, order_key, stored_lines
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord, scan_sessions
from topictrail.shop.settlement import ORDER, linked, settled, valued
from topictrail.shop.versions import REPLACED
from topictrail.sql import query
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, scan, scan_as
from topictrail.workspace.records import Record
from topictrail.workspace.store import StoredBatch
from topictrail.workspace.summary import OrderLedger, Sales

NO_VISIT = "no visit"


@dataclass(frozen=True)
class OrderBatches:
    events: list[StoredBatch]
    refunds: list[StoredBatch]
    filed: list[StoredBatch]


class OrdersRecord(Record):
    orders: int
    with_category: int
    filed: int
    """The sales in the orders files."""
    unmatched: int
    """Those of them that match no visit."""
    unused_rows: dict[str, int]
    """The rows of the orders files that are no sale, by reason."""
    currency: str | None
    ledger: OrderLedger


def find_orders(
    out: Path,
    partitions: list[TaskResult[SessionsRecord]],
    batches: OrderBatches,
    pages: TaskResult[None],
    catalogue_table: TaskResult[None],
    settings: SessionSettings,
    money: CurrencySettings,
    memory_gb: float,
) -> OrdersRecord:
    """Count each order once, join the orders files, and take off refunds."""
    catalogue, gap = Catalogue(read(catalogue_table / "catalogue.parquet")), settings.gap_microseconds
    reported = _categorised(purchase_lines(partitions, batches.events, pages), catalogue)
    reported = query("purchases", {"purchase_lines": reported}, memory_gb, gap=gap)
    reported = reported.with_columns(unused=pl.when("is_repeat").then(pl.lit("repeated")))
    filed, refunds = (
        _categorised(stored_lines(batches.filed, "orders"), catalogue),
        stored_lines(batches.refunds, "refunds"),
    )
    filed, refunds = (_in_their_orders_currency(lines, [filed, reported]) for lines in (filed, refunds))
    currency, (reported, filed, refunds) = in_one_currency(
        [reported, filed, refunds], pl.col("unused").is_null(), money
    )

    purchases = valued(reported.filter(~pl.col("is_repeat")), *ORDER)
    sales = _filed_sales(filed)
    sales = _with_visits(sales, purchases, partitions, gap, memory_gb)
    is_matched = pl.col("purchase").is_not_null()
    lines = _combined(purchases, sales.filter(is_matched))
    lines, credits = _with_refunds(lines, filed.filter("is_credit", pl.col("unused").is_null()), refunds)
    lines = settled(lines, credits.filter(is_matched))
    is_refunded = pl.col("is_returned").all().over(ORDER)
    lines = lines.with_columns(pl.coalesce("unused", pl.when(is_refunded).then(pl.lit("refunded"))))

    kept = lines.filter(pl.col("unused").is_null(), ~pl.col("is_returned"))
    order_lines = query("order_lines", {"lines": kept.select(*ORDER, "order_id", "time", *LINE)}, memory_gb)
    orders = query("orders", {"order_lines": order_lines}, memory_gb)
    unmatched = sales.filter(~is_matched).unique("filed", keep="first", maintain_order=True)
    dropped = _dropped_orders(reported, lines, unmatched)
    unmatched = unmatched.filter(pl.col("unused").is_null()).sort("file", "line")
    tables = {
        "orders": orders,
        "order_lines": order_lines.drop("purchase").with_columns(pl.col("revenue").round(6)),
        "dropped_orders": dropped,
        "unmatched_orders": unmatched.select("file", "line", "time", order="order_id"),
    }
    for name, table in tables.items():
        table.write_parquet(out / f"{name}.parquet")
    no_sale = filed.with_columns(pl.coalesce("unused", pl.when("is_credit").then(pl.lit("refund"))))
    reasons = no_sale.unique(["source", "line"], keep="first")["unused"].drop_nulls()
    return OrdersRecord(
        orders=len(orders),
        with_category=orders["category"].count(),
        filed=sales.filter(pl.col("unused").is_null())["filed"].n_unique(),
        unmatched=len(unmatched),
        unused_rows=dict(sorted(reasons.value_counts().rows())),
        currency=currency,
        ledger=_ledger(orders, dropped, kept, credits.filter(~is_matched)),
    )


def purchase_lines(
    partitions: list[TaskResult[SessionsRecord]], batches: list[StoredBatch], pages: TaskResult[None]
) -> pl.DataFrame:
    events = scan(partition / "purchases.parquet" for partition in partitions).collect()
    bought = scan_as(PURCHASES, (batch.path / "purchases.parquet" for batch in batches)).unique(
        ["purchase", "position"]
    )
    described = events.hstack(Pages.load(pages).columns("url", "purchase")[events["page"]])
    lines, given = described.join(bought.collect(), on="purchase").drop("purchase", "page"), pl.col("order_id")
    # A few visitors may open one confirmation, on several devices. An id that more share is no id.
    is_shared = pl.col("visitor").n_unique().over(given) > pl.when(given.str.contains(r"\d")).then(10).otherwise(2)
    return lines.with_columns(pl.when(~is_shared, ~given.str.contains(STAND_INS), given != "0").then(given))


def _categorised(lines: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    urls = lines["url"] if "url" in lines else lines["item"].clear(len(lines))
    return lines.with_columns(catalogue.fill(urls, lines["item"], lines["item_name"], lines["category"]))


def _in_their_orders_currency(lines: pl.DataFrame, sales: list[pl.DataFrame]) -> pl.DataFrame:
    """Give the credits that name no currency that of their order."""
    money = ("currency", "rate", "base_currency")
    stated = pl.concat(table.drop_nulls("currency").select(*money, filed=order_key()) for table in sales)
    theirs = lines.select("filed").join(stated.unique("filed", keep="first"), "filed", "left", maintain_order="left")
    lacks = pl.col("is_credit") & pl.col("currency").is_null()
    return lines.with_columns(pl.when(lacks).then(theirs[name]).otherwise(name).alias(name) for name in money)


def _filed_sales(filed: pl.DataFrame) -> pl.DataFrame:
    """Return the lines that count of each order in the files, or all its lines if it is no sale."""
    lines = filed.filter(~pl.col("is_credit"), pl.col("unused").ne_missing(REPLACED))
    counts = pl.col("unused").is_null()
    return valued(lines.filter(counts | ~counts.any().over("filed")), "filed")


def _with_visits(
    sales: pl.DataFrame,
    purchases: pl.DataFrame,
    partitions: list[TaskResult[SessionsRecord]],
    gap: int,
    memory_gb: float,
) -> pl.DataFrame:
    """Give the lines of the orders files the `ORDER` and time of their visit, or a null `purchase`."""
    ids = {"id": comparable(pl.col("order_id")), "other_id": comparable(pl.col("other_id"))}
    orders = sales.with_columns(**ids).group_by("filed").agg(pl.col("id", "other_id", "visitor", "time").min())
    # Most files name no visitors, and then any one partition gives the columns.
    searched = partitions if orders["visitor"].count() else partitions[:1]
    sessions = pl.concat(scan_sessions(each, orders["visitor"]) for each in searched).select("visitor", "start", "end")
    seen = purchases.select(*ORDER, "time", id=ids["id"]).unique()
    tables = {"filed_orders": orders, "purchases": seen, "sessions": sessions.collect()}
    matches = query("order_matches", tables, memory_gb, gap=gap)
    joined = sales.join(matches, on="filed", how="left", suffix="_seen", maintain_order="left")
    return joined.with_columns(pl.coalesce(f"{name}_seen", name).alias(name) for name in ("visitor", "time"))


def _combined(purchases: pl.DataFrame, sales: pl.DataFrame) -> pl.DataFrame:
    """Let the orders files' lines replace the events'. A file with only totals keeps the events' items."""
    has_items = pl.coalesce("item", "category").is_not_null().any().over(ORDER)
    totals = sales.filter(~has_items).join(purchases.filter(has_items), on=ORDER, how="semi").unique(ORDER)
    stated = totals.select(*ORDER, "order_id", "other_id", "filed", "unused", "refunded_amount", subtotal="value")
    itemised = purchases.join(stated, on=ORDER, how="semi").with_columns(filed=pl.lit(None, pl.String))
    itemised = valued(itemised.update(stated, on=ORDER), *ORDER)
    parts = [purchases.join(sales, on=ORDER, how="anti"), sales.join(totals, on=ORDER, how="anti"), itemised]
    lines = pl.concat(parts, how="diagonal")
    return lines.with_columns(pl.col("order_id", "other_id").min().over(ORDER))


def _with_refunds(lines: pl.DataFrame, filed: pl.DataFrame, events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Mark the orders that later events cancel, and return all credits with their orders."""
    filed, events = (
        linked(filed, lines),
        linked(events.filter(~pl.col("unused").is_in([REPLACED, "repeated"]).fill_null(False)), lines),
    )
    is_later = (pl.col("time") > pl.col("placed")) | (pl.col("order_status") == "refunded")
    ended = events.filter(~pl.col("is_credit"), pl.col("order_status") != PAID, is_later)
    ended = ended.group_by(ORDER).agg(ended=pl.col("order_status").min())
    lines = lines.join(ended, on=ORDER, how="left", maintain_order="left").with_columns(pl.coalesce("unused", "ended"))
    # Where the orders files know of a refund, the events' is the same one.
    known = pl.concat([filed.select(ORDER), lines.filter(pl.col("refunded_amount") > 0).select(ORDER)])
    return lines, pl.concat([filed, events.filter("is_credit").join(known, on=ORDER, how="anti")], how="diagonal")


def _dropped_orders(reported: pl.DataFrame, lines: pl.DataFrame, unmatched: pl.DataFrame) -> pl.DataFrame:
    report = (*ORDER, "time", "source")
    parts = [
        valued(reported.filter("is_repeat"), *report).unique(report),
        lines.drop_nulls("unused").unique(ORDER),
        unmatched.with_columns(pl.col("unused").fill_null(NO_VISIT)),
    ]
    tables = (part.select("visitor", "time", order="order_id", reason="unused", revenue="value") for part in parts)
    dropped = pl.concat(tables).select("visitor", "order", "time", "reason", pl.col("revenue").round(6))
    return dropped.sort("time", "order", "visitor", "reason", "revenue")


def _ledger(orders: pl.DataFrame, dropped: pl.DataFrame, kept: pl.DataFrame, strays: pl.DataFrame) -> OrderLedger:
    by_reason = sorted(dropped.partition_by("reason", as_dict=True).items(), key=lambda pair: (-len(pair[1]), pair[0]))
    reduced = kept.filter(pl.col("credited") > 0).unique(ORDER)["credited"]
    reported = Sales.of([*orders["revenue"], *dropped["revenue"], *reduced])
    return OrderLedger(
        reported=reported.replace(orders=reported.orders - len(reduced)),
        kept=Sales.of(orders["revenue"]),
        dropped={str(reason): Sales.of(rows["revenue"]) for (reason,), rows in by_reason},
        partly_refunded=Sales.of(reduced),
        credits_for_no_order=Sales.of(-strays.group_by("filed").agg(pl.col("revenue").sum())["revenue"]),
    )
