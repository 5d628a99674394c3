"""What people search for, and whether they go on to buy."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.models.recall import PURCHASE
from topictrail.readers.activities import SEARCH_KEYS, search_phrase
from topictrail.shop.pages import read_pages
from topictrail.shop.visits import Visits

_LEAST_VISITORS = 3
"""What only one or two people typed may be personal, and is no pattern."""
_MOST_PHRASES = 5000


def tally_searches(partitions: list[Path], pages: Path, url_encoding: str) -> pl.DataFrame:
    """Each `search` with its `visitors`, and the `buyers` among them who bought anything afterwards."""
    described = read_pages(pages, "url", "query").with_row_index("page")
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
    for visits in map(Visits.load, partitions):
        events = np.flatnonzero((phrase_of >= 0)[visits.page])
        owner = visits.owners_of(events)
        purchases = np.append(np.flatnonzero(visits.kind == PURCHASE), len(visits.kind))
        bought = purchases[np.searchsorted(purchases, events)] < visits.visitor_starts[owner + 1]
        pairs = pl.DataFrame({"owner": owner, "phrase": phrase_of[visits.page[events]], "bought": bought})
        pairs = pairs.unique(["owner", "phrase"], keep="first")
        visitors += np.bincount(pairs["phrase"].to_numpy(), minlength=len(distinct))
        buyers += np.bincount(pairs.filter("bought")["phrase"].to_numpy(), minlength=len(distinct))
    table = pl.DataFrame({"search": distinct, "visitors": visitors, "buyers": buyers}).filter(
        pl.col("visitors") >= _LEAST_VISITORS
    )
    return table.sort("visitors", "search", descending=[True, False]).head(_MOST_PHRASES)
