"""Recognise crawlers and monitors that carry a browser's agent, by how they behave."""

import numpy as np
import polars as pl

from topictrail.models.prediction.history import PURCHASE
from topictrail.models.sparse import expand_ranges
from topictrail.shop.sorted_events import SortedEvents

_INHUMAN_RATES = {100: 60, 300: 1800}
"""So many pages within so many seconds."""
_MONITOR_REQUESTS, _MONITOR_SECONDS = 30, 1200


def bot_events(events: SortedEvents) -> np.ndarray:
    """Return the events of logged sessions that buy nothing, and are too fast for a person or poll one page."""
    first, stop = events.session_starts[:-1], events.session_starts[1:]
    circular = (stop - first >= _MONITOR_REQUESTS) & (events.page[first] == events.page[stop - 1])
    suspects = np.flatnonzero(circular | (stop - first >= min(_INHUMAN_RATES)))
    if not len(suspects):
        return suspects
    rows = events[expand_ranges(first[suspects], stop[suspects])].frame()
    time, session = pl.col("time"), pl.col("session")
    fast = pl.any_horizontal(
        (session == session.shift(count - 1)) & (time - time.shift(count - 1) <= seconds * 10**6)
        for count, seconds in _INHUMAN_RATES.items()
    )
    polling = (pl.col("page").min() == pl.col("page").max()) & (time.max() - time.min() >= _MONITOR_SECONDS * 10**6)
    verdicts = (
        rows.with_columns(session=suspects.repeat((stop - first)[suspects]))
        .with_columns(fast=fast)
        .group_by("session")
        .agg(is_bot=(pl.col("fast").any() | polling) & pl.col("is_log").all() & (pl.col("kind") != PURCHASE).all())
    )
    bots = verdicts.filter("is_bot")["session"].sort().to_numpy()
    return expand_ranges(first[bots], stop[bots])
