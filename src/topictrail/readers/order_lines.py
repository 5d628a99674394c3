"""The one model of an order's lines, which exports, event tables and orders files are all read into."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from topictrail.readers.distinct import map_distinct
from topictrail.readers.tables.columns import simplified

LINE: dict[str, Any] = {
    "item": pl.String,  # its id, or else its name
    "item_name": pl.String,
    "variant": pl.String,
    "category": pl.String,
    "quantity": pl.Float64,
    "revenue": pl.Float64,  # of the whole line. It or the quantity is negative on a credit.
}
ORDER: dict[str, Any] = {
    "order_id": pl.String,
    "other_id": pl.String,  # Platforms give an order both a number and an id.
    "subtotal": pl.Float64,  # what the goods sold for, after discounts
    "order_total": pl.Float64,  # what was charged, with any shipping and tax
    "refunded_amount": pl.Float64,
    "currency": pl.String,
    "rate": pl.Float64,  # of `currency` in `base_currency`, if the export has converted amounts
    "base_currency": pl.String,
    "order_status": pl.String,
}
"""These are of the whole order. Any one of its lines may state them, or all."""
ORDER_LINE = ORDER | LINE
PAID = "paid"
_STATUSES = {
    "test": "test test_order",
    "cancelled": "cancelled canceled order_cancelled storniert abgebrochen annulé annulée cancelado trash deleted",
    "voided": "void voided reversed paypal_reversed",
    "failed": "failed declined denied rejected expired error fraud suspected_fraud payment_failed fehlgeschlagen",
    "refunded": "refunded fully_refunded returned chargeback erstattet rückerstattet",
    "unpaid": "pending_payment wc_pending pending_paypal unconfirmed draft checkout_draft auto_draft abandoned",
    "refund": "refund return credit credit_note credit_memo shop_order_refund gutschrift",
}
"""From the order and payment states of Shopify, WooCommerce, Magento and Shopware. Any other status is a sale."""
_PAID_LATER = r"(?i)transfer|bacs|deposit|\bcod\b|delivery|che(?:ck|que)\b|invoice|prepay|vorkasse|nachnahme|rechnung"
_TEST_PAYMENT = r"(?i)bogus|for testing|^test\b"
_YES = r"(?i)^(?:true|yes|y|x|1|ja|wahr)$"


def with_all_fields(rows: pl.DataFrame, schema: Mapping[str, Any] = ORDER_LINE) -> pl.DataFrame:
    return rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in rows)


def is_credit() -> pl.Expr:
    return ((pl.col("revenue") < 0) | (pl.col("quantity") < 0)).fill_null(False)


def order_statuses(rows: pl.DataFrame, own: Mapping[str, str]) -> pl.Series:
    """Return what each row says of its order: `PAID`, one of the keys of `_STATUSES`, or nothing.

    `own` gives the meaning of a shop's own words.
    """
    meanings = {simplified(word): status for status, words in _STATUSES.items() for word in words.split()}
    meanings |= {simplified(word.replace("(", "")): status for word, status in own.items()}

    def gravest(written: str) -> str:
        words = list(map(simplified, written.replace("(", "").split("|")))
        found = {meanings.get(word) or meanings.get(word.removeprefix("wc")) for word in words}
        return next((status for status in _STATUSES if status in found), PAID)

    marks = ("order_status", "cancelled_at", "is_test", "payment_method", "tags")
    rows = with_all_fields(rows, dict.fromkeys(marks, pl.String))
    status, payment = pl.lit(map_distinct(rows["order_status"], gravest, pl.String)), pl.col("payment_method")
    is_test = pl.col("is_test").str.contains(_YES) | payment.str.contains(_TEST_PAYMENT)
    is_test |= pl.col("tags").str.contains(r"(?i)(?:^|,) *test(?: order)? *(?:,|$)")
    return rows.select(
        pl.when(is_test).then(pl.lit("test"))
        .when(pl.col("cancelled_at").str.contains(rf"{_YES}|[1-9].*\d")).then(pl.lit("cancelled"))
        .when(status == "unpaid", payment.str.contains(_PAID_LATER)).then(pl.lit(PAID))
        .otherwise(status).alias("order_status")
    ).to_series()  # fmt: skip
