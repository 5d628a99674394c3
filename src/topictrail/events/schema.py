"""The tables that events are stored in, whatever they were read from."""

from typing import NamedTuple

import polars as pl

KINDS = pl.Enum(["view", "search", "cart", "purchase"])
"""Events of one instant are taken in this order."""
PAGE_FIELDS = ("url", "item", "category", "brand", "query")
PAGE_COLUMNS = (*PAGE_FIELDS, "purchase")
LINE = pl.Struct({"item": pl.String, "category": pl.String, "revenue": pl.Float64})


class EventBatch(NamedTuple):
    events: pl.DataFrame
    """`visitor_hash`, `visitor`, `device` (if a user is logged in), `time`, `kind`, `page` and `line`."""
    pages: pl.DataFrame
    """The distinct `PAGE_COLUMNS` that events point to, with their `hits`.

    `purchase` is a hash of what a purchase says was bought. Its page has only a URL and its first line's category.
    """
    purchases: pl.DataFrame
    """The lines of each `purchase`: `order_id`, `item`, `category`, `revenue` and `position`."""
    dropped: pl.DataFrame
    """`line` and `reason`."""
