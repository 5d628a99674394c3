"""What people search for, and whether they go on to buy."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.activities import SEARCH_KEYS, search_phrase
from topictrail.models.prediction.history import PURCHASE
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import ShopSessions

_LEAST_VISITORS = 3
"""What only one or two people typed may be personal, and is no pattern."""
_MOST_PHRASES = 5000


def count_searches(out: Path, shop: ShopSessions, url_encoding: str) -> None:
    """List each `search` with its `visitors`, and the `buyers` among them who bought anything afterwards."""
    described = Pages.load(shop.pages).columns("url", "query").with_row_index("page")
    found = described.filter(
        pl.col("query").is_not_null() | pl.col("url").str.contains(f"(?i)[?&](?:{'|'.join(SEARCH_KEYS)})=")
    )
    phrases = pl.Series(
        [search_phrase(url, query, url_encoding) for url, query in found.select("url", "query").iter_rows()],
        dtype=pl.String,
    )
    distinct = phrases.drop_nulls().unique().sort()
    phrase_of = np.full(len(described), -1)
    phrase_of[found["page"].to_numpy()] = (phrases.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()

    visitors, buyers = np.zeros(len(distinct), np.int64), np.zeros(len(distinct), np.int64)
    for own in map(EventArrays.load, shop.partitions):
        events = np.flatnonzero((phrase_of >= 0)[own.page])
        owner = own.visitors_of(events)
        purchases = np.append(np.flatnonzero(own.kind == PURCHASE), len(own.kind))
        bought = purchases[np.searchsorted(purchases, events)] < own.visitor_starts[owner + 1]
        pairs = pl.DataFrame({"owner": owner, "phrase": phrase_of[own.page[events]], "bought": bought})
        pairs = pairs.unique(["owner", "phrase"], keep="first")
        visitors += np.bincount(pairs["phrase"].to_numpy(), minlength=len(distinct))
        buyers += np.bincount(pairs.filter("bought")["phrase"].to_numpy(), minlength=len(distinct))
    table = pl.DataFrame({"search": distinct, "visitors": visitors, "buyers": buyers}).filter(
        pl.col("visitors") >= _LEAST_VISITORS
    )
    table.sort("visitors", "search", descending=[True, False]).head(_MOST_PHRASES).write_parquet(
        out / "searches.parquet"
    )
