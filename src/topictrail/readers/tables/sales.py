"""Read a table's amounts, currencies and statuses into the model of an order's lines."""

import re
from collections.abc import Callable

import polars as pl

from topictrail.readers.amounts import currency_codes, parse_amounts, settle_decimal_comma, written_currencies
from topictrail.readers.order_lines import order_statuses, with_all_fields
from topictrail.readers.tables.columns import CURRENCY_IN_A_HEADING, ORDERS
from topictrail.readers.tables.table import AMOUNTS, Table
from topictrail.settings import ReadSettings

_MONEY = ("order_total", "subtotal", "revenue", "price", "formatted_amount")
_HEADED_CURRENCY = rf"[(\[]([A-Z]{{3}}|[€£$¥])[)\]]|[ _]{CURRENCY_IN_A_HEADING}$"
_ORDERS_TO_JUDGE = {"total": 1, "amount": 3}


def sales_reader(table: Table, settings: ReadSettings) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Return a function that gives this table's batches the fields of `ORDER_LINE`."""
    amounts = [role for role in AMOUNTS if role in table.roles]
    written = map(_without_words, table.batches(*amounts)) if amounts else ()
    columns = (pl.concat(_text_amounts(batch, amounts)) for batch in written)
    statuses = {**ORDERS.export(table.header.names).statuses, **settings.order_statuses}
    comma = settle_decimal_comma(table.path, columns, settings.decimal, not table.decimal_commas_likely)

    def with_sales(batch: pl.DataFrame) -> pl.DataFrame:
        batch = _with_currencies(_without_words(_with_refund_marks(batch, table.heading("refunded_amount"))), table)
        readable = pl.col("dropped").is_null() & (pl.col("time").is_not_null() | ("event" not in batch))
        written = batch.select(pl.when(readable).then(pl.col(role)) for role in amounts)
        batch = batch.with_columns(parse_amounts(table.path, column, comma) for column in written)
        batch = batch.with_columns(order_statuses(batch, statuses))
        batch = with_all_fields(with_all_fields(batch), dict.fromkeys(AMOUNTS, pl.Float64))
        if "revenue" in table.roles and _holds_order_totals(batch, table.heading("revenue")):
            batch = batch.with_columns(order_total=pl.coalesce("order_total", "revenue"), revenue=None)
        batch = _with_line_amounts(batch)
        is_of_a_unit = "price" in table.heading("converted_amount").lower() or "ti_price" in table.heading("price")
        native = pl.coalesce("order_total", "price" if is_of_a_unit else "revenue").replace(0, None)
        return batch.with_columns(rate=(pl.col("converted_amount") / native).abs())

    return with_sales


def unpacked(rows: pl.DataFrame) -> pl.DataFrame:
    """Give a row to each of an order's `products`, such as `2x Tent, 1x Mat`, with its share of the row's revenue."""
    marked = pl.col("products").str.replace_all(r"(?:^|, |\|)(-?\d+)[x×] ", "\0$1\1").str.strip_prefix("\0")
    rows = rows.with_columns(marked.str.split("\0").fill_null([None])).explode("products")
    product, count = pl.col("products").str.replace(r"^.*\x01", "").replace("", None), pl.col("count")
    rows = rows.with_columns(count=pl.col("products").str.extract(r"(\d+)\x01").cast(pl.Float64).fill_null(1))
    is_refund = (pl.col("revenue") < 0).fill_null(False)
    return rows.with_columns(
        # WooCommerce lists all of an order's products beside a refund, whichever were sent back.
        item=pl.when(~is_refund).then(product),
        item_name=pl.when(~is_refund).then(product),
        quantity=pl.when(~is_refund).then(count),
        revenue=pl.col("revenue") * count / count.sum().over("line"),
    )


def _text_amounts(batch: pl.DataFrame, amounts: list[str]) -> list[pl.Series]:
    texts = [batch.filter(pl.col("dropped").is_null())[role] for role in amounts if batch.schema[role] == pl.String]
    return texts or [batch[amounts[0]]]


def _with_refund_marks(batch: pl.DataFrame, heading: str) -> pl.DataFrame:
    """Read a column of refunds that says yes or no as a status."""
    said = pl.col("refunded_amount").cast(pl.String).str.to_lowercase()
    is_yes, is_no = said.is_in(["yes", "true", "y", "1"]), said.is_in(["no", "false", "n", "0"])
    if heading.lower().strip() not in ("refund", "refunded") or not batch.select((is_yes | is_no).all()).item():
        return batch
    status = pl.when(is_yes).then(pl.lit("refunded")).otherwise("order_status")
    batch = with_all_fields(batch, {"order_status": pl.String})
    return batch.with_columns(order_status=status, refunded_amount=pl.lit(None, pl.String))


def _without_words(batch: pl.DataFrame) -> pl.DataFrame:
    """Blank what is no amount in the columns that often hold a code, a rate or a method."""
    texts = [role for role in ("refunded_amount", "discount", "tax", "shipping") if batch.schema.get(role) == pl.String]
    is_amount = pl.col(texts).str.contains(r"^(?:[A-Z]{3} )?[^\p{L}%]*\d[^\p{L}%]*(?: \p{L}{2,3}\.?)?$")
    return batch.with_columns(pl.when(is_amount).then(pl.col(texts))) if texts else batch


def _with_currencies(batch: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Take a currency from its own column, or else from beside the amounts, or from a heading such as `Total (EUR)`."""
    for name, roles in (("currency", _MONEY), ("base_currency", ("converted_amount",))):
        beside = [written_currencies(batch[role]) for role in roles if role in batch]
        headings = [re.search(_HEADED_CURRENCY, table.heading(role)) for role in roles]
        stated = [batch[name]] if name in batch else []
        found = [*stated, *beside, *(pl.lit(heading[1] or heading[2]) for heading in headings if heading)]
        if found:
            batch = batch.with_columns(pl.coalesce(found).alias(name))
            batch = batch.with_columns(currency_codes(batch[name]))
    return batch


def _holds_order_totals(batch: pl.DataFrame, heading: str) -> bool:
    """Say whether `revenue` holds each order's total, as the orders of several lines show, and not each line's."""
    amount, own = pl.col("revenue"), pl.col("price") * pl.col("quantity").fill_null(1)
    sold = batch.filter(pl.col("order_id").is_not_null(), (pl.coalesce(amount, own) >= 0).fill_null(True))
    orders = sold.group_by("order_id").agg(
        lines=pl.len(),
        amount=amount.max(),
        is_one_amount=amount.drop_nulls().n_unique() == 1,
        # A total is nearer to the sum of the lines' prices than to any one of them.
        is_a_sum=(amount.max() - own.sum()).abs() < (amount - own).abs().min(),
    )
    several = orders.filter(pl.col("lines") > 1).drop_nulls("amount")
    if several.is_empty() or several["is_one_amount"].sum() < 0.9 * len(several):
        return False
    if several["is_a_sum"].count():
        return bool(2 * several["is_a_sum"].sum() > several["is_a_sum"].count())
    # With no prices to go by, the less the heading says so, the more orders it takes.
    least = _ORDERS_TO_JUDGE.get(next(iter(re.findall("[a-z]+", heading.lower())), ""), 20)
    return several["amount"].n_unique() >= least


def _with_line_amounts(batch: pl.DataFrame) -> pl.DataFrame:
    """Work out each line's `revenue`, and make a credit's negative."""
    quantity, total = pl.col("quantity"), pl.col("order_total")
    # Beside a total, a discount may be the whole order's, and the total accounts for it.
    discount = pl.when(total.is_null() | pl.col("subtotal").is_not_null()).then(pl.col("discount").abs())
    priced = pl.col("price") * quantity.fill_null(1) - discount.fill_null(0)
    revenue = pl.coalesce(pl.col("revenue").cast(pl.Float64), priced, pl.when(total < 0).then(total))
    is_credit = (pl.col("order_status") == "refund") | (quantity < 0) | (total < 0)
    revenue = pl.when(is_credit).then(-revenue.abs()).otherwise(revenue)
    goods, tax = pl.col("subtotal") - pl.col("order_discount").abs().fill_null(0), pl.col("tax")
    refund, shipping = pl.col("refunded_amount").abs(), pl.col("shipping")
    is_tax_on_top = total - shipping.fill_null(0) - pl.coalesce(goods, revenue.sum().over("order_id")) >= tax - 0.01
    untaxed = refund * (total - tax) / total.replace(0, 1)
    return batch.with_columns(
        revenue=revenue,
        quantity=pl.when(is_credit).then(-quantity.abs()).otherwise(quantity),
        subtotal=goods,
        refunded_amount=pl.when(refund == shipping, refund < total)
        .then(0)
        .when(is_tax_on_top)
        .then(untaxed)
        .otherwise(refund),
    )
