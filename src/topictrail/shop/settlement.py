"""Work out what each order's lines sold for, after discounts, refunds and credits."""

import polars as pl

from topictrail.readers.order_lines import LINE
from topictrail.shop.filed_orders import comparable, order_key

ORDER = ("visitor", "purchase")
"""What tells one order from another."""
_NOTHING = 0.005


def valued(lines: pl.DataFrame, *order: str) -> pl.DataFrame:
    """Give the lines of each `order` its `value`, total and refund, and share what is left among those with no amount.

    The value is what the goods sold for: the export's own figure, or the sum of the lines, up to the order's total.
    """
    revenue, refund = pl.col("revenue"), pl.col("refunded_amount")
    # One figure on every line is the order's. Different figures are the lines' own.
    refunded = pl.when(refund.drop_nulls().n_unique() > 1).then(refund.sum()).otherwise(refund.max())
    lines = lines.with_columns(pl.col("subtotal", "order_total").max().over(order), refunded.over(order))
    # Snowplow reports an order and its lines in separate events.
    says_something = pl.coalesce("item", "category").is_not_null() | revenue.is_not_null()
    lines = lines.filter(says_something | (~says_something.any().over(order) & pl.struct(order).is_first_distinct()))
    quantity, stated = pl.col("quantity").fill_null(1), pl.coalesce("subtotal", "order_total")
    rest = (stated - revenue.sum().over(order)).clip(0) / quantity.filter(revenue.is_null()).sum().over(order).replace(
        0, 1
    )
    lines = lines.with_columns(quantity, revenue.fill_null(rest * quantity))
    listed = pl.when(revenue.count() > 0).then(revenue.sum()).over(order)
    return lines.with_columns(listed=listed, value=pl.coalesce("subtotal", pl.min_horizontal(listed, "order_total")))


def linked(credits: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """Give each credit the `ORDER` that it belongs to, with the time it was `placed`, or nulls if there is none."""
    orders = lines.unique(ORDER, maintain_order=True).rename({"time": "placed"}).with_columns(time="placed")
    keys = pl.concat_list(order_key(), "id " + comparable(pl.col("other_id")), "filed").list.unique()
    orders = orders.select(*ORDER, "placed", key=keys).explode("key").drop_nulls("key")
    credits = credits.rename({"visitor": "customer"}).with_row_index("credit")
    # A credit note may be numbered as its order, with letters in front.
    as_written = credits.select("credit", "customer", key="filed", exact=True)
    stripped = as_written.with_columns(pl.col("key").str.replace(r"^id [a-z]{1,3}[-_]?0*(\d+)$", "id $1"), exact=False)
    pairs = pl.concat([as_written, stripped]).join(orders, on="key")
    is_theirs = (pl.col("customer") == pl.col("visitor")).fill_null(False)
    pairs = pairs.filter(pl.col("exact") | is_theirs | pl.col("customer").is_null())
    best = pairs.sort(~pl.col("exact"), ~is_theirs, "placed", "visitor").unique("credit", keep="first")
    return credits.join(best.select("credit", *ORDER, "placed"), on="credit", how="left", maintain_order="left")


def settled(lines: pl.DataFrame, credits: pl.DataFrame) -> pl.DataFrame:
    """Take `linked` credits and refunded amounts off `valued` lines. What is left of each order adds up to `net`.

    Every line has its order's `credited` amount, and says whether it `is_returned`.
    """
    lines = lines.with_row_index("place")
    refunds = (
        lines.filter(pl.col("refunded_amount") > 0).unique(ORDER).select(*ORDER, revenue=-pl.col("refunded_amount"))
    )
    taken = pl.concat([credits.select(*ORDER, *LINE).with_columns(is_line=True), refunds], how="diagonal")
    taken = _with_their_lines(taken, lines)
    by_order = taken.group_by(ORDER).agg(
        credited=pl.col("amount").sum(), in_lines=pl.col("amount").filter("is_line").sum()
    )
    by_line = taken.drop_nulls("place").group_by("place").agg(pl.col("amount", "returned").sum())
    lines = lines.join(by_order, ORDER, "left", maintain_order="left").join(
        by_line, "place", "left", maintain_order="left"
    )
    lines = lines.with_columns(pl.col("credited", "in_lines", "amount", "returned").fill_null(0))

    # A total is already net of the negative lines that stand for discounts.
    capped = pl.min_horizontal("listed", pl.col("order_total") + pl.col("in_lines"))
    revenue, quantity = (pl.col("revenue") - pl.col("amount")).clip(0), pl.col("quantity") - pl.col("returned")
    lines = lines.with_columns(value=pl.coalesce("subtotal", capped))
    net = (pl.col("value") - pl.col("credited")).clip(0)
    is_worthless = revenue < _NOTHING
    is_returned = ((quantity <= 0) & ((pl.col("returned") > 0) | is_worthless)) | (
        (pl.col("amount") > 0) & is_worthless
    )
    is_returned |= (pl.col("credited") > 0) & (net < _NOTHING)
    lines = lines.with_columns(revenue, quantity, net=net, is_returned=is_returned.fill_null(False))
    is_kept = ~pl.col("is_returned")
    weight = pl.when(pl.col("revenue").filter(is_kept).sum() > 0).then("revenue").otherwise("quantity").over(ORDER)
    return lines.with_columns(revenue=weight * (pl.col("net") / weight.filter(is_kept).sum().over(ORDER)))


def _with_their_lines(credits: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """Give each credit its `amount`, the quantity `returned`, and the `place` of the line that it is for, if any."""
    credits = credits.with_row_index("credit")
    pairs = credits.join(lines.select(*ORDER, "place", *LINE), on=ORDER, suffix="_sold")

    def same(name: str, other: str | None = None) -> pl.Expr:
        return (pl.col(name).str.to_lowercase() == pl.col(f"{other or name}_sold").str.to_lowercase()).fill_null(False)

    is_its_amount = ((pl.col("revenue") + pl.col("revenue_sold")).abs() < _NOTHING).fill_null(False)
    is_for_it = (
        pl.when(pl.col("item").is_not_null()).then(same("item") | same("item", "item_name") | same("item_name"))
        .when(pl.col("category").is_not_null()).then(same("category"))
        .otherwise(is_its_amount)
    )  # fmt: skip
    best = pairs.filter(is_for_it).sort(~same("variant"), ~is_its_amount, "place").unique("credit", keep="first")
    best = best.select("credit", "place", price=pl.col("revenue_sold") / pl.col("quantity_sold").replace(0, None))
    returned = -pl.col("quantity").clip(upper_bound=0)
    amount = pl.coalesce(-pl.col("revenue"), returned * pl.col("price"))
    return credits.join(best, "credit", "left", maintain_order="left").with_columns(amount=amount, returned=returned)
