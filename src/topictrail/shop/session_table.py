"""The published table of sessions: each with its intent, its channel, how far it got and what it bought."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.schema import CHANNELS
from topictrail.models.prediction.history import CART, CHECKOUT, PredictionPoints
from topictrail.models.threads import in_parallel, spans
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.funnel import STAGES
from topictrail.shop.intents import Intents, IntentsRecord, likeliest_intents
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.shop.sessions import SessionsRecord, scan_sessions
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, write

_VISITORS_AT_ONCE = 4096


def describe_sessions(
    out: Path, partition: TaskResult[SessionsRecord], shop: Shop, fitted: TaskResult[IntentsRecord]
) -> None:
    """Label one partition's sessions. An order belongs to its buyer's last session to start by then."""
    events, sessions = EventArrays.load(partition), scan_sessions(partition).drop("session_number").collect()
    starts, _ = events.sessions
    orders = read(shop.orders / "orders.parquet").select("visitor", "time", "order", "revenue")
    buyers = sessions.select("visitor", "start").with_row_index("row").join(orders, "visitor", "semi")
    orders = orders.join_asof(buyers, left_on="time", right_on="start", by="visitor", check_sortedness=False)
    revenue = pl.when(pl.col("revenue").count() > 0).then(pl.col("revenue").sum().round(6))
    sales = orders.drop_nulls("row").group_by("row").agg(orders=pl.len(), revenue=revenue)
    sales = sessions.with_row_index("row").select("row").join(sales, "row", "left", maintain_order="left")

    steps = (events.kind == CART).astype(np.int8) + 2 * (events.kind == CHECKOUT).astype(np.int8)
    furthest = np.where(sales["orders"].is_null(), np.maximum.reduceat(steps, starts), len(STAGES) - 1)
    described = sessions.with_columns(
        intent=_intents(events, Pages.load(shop.pages), Intents.load(fitted), shop.gap),
        channel=CHANNELS.categories.gather(events.channel[starts]),
        stage=pl.Series(STAGES).gather(furthest),
        orders=sales["orders"].fill_null(0),
        revenue=sales["revenue"],
    )
    write(out / "sessions.parquet", described)


def _intents(events: EventArrays, pages: Pages, intents: Intents | None, gap: int) -> pl.Series:
    """Return the intent that each visitor would have been scored with at the end of each session.

    Buyers are labelled as everyone else is, with no regard to their steps, or conversion by intent would be biased.
    """
    if intents is None or not len(events.time):
        return pl.repeat(None, len(events.session_starts) - 1, dtype=pl.Int32, eager=True)
    matrix, visitors = pages.matrix(intents.terms), np.arange(len(events.visitor_starts) - 1)

    def label(rows: slice) -> pl.Series:
        some = events.of(visitors[rows])
        starts, stops = some.sessions
        points = PredictionPoints.of(some.visitor_starts[some.visitors_of(starts)], stops, some.time[stops - 1])
        return pl.Series(likeliest_intents(intents.mixes(some.history(matrix), points, gap), intents.ids)).replace(
            -1, None
        )

    return pl.concat(in_parallel(label, spans(len(visitors), _VISITORS_AT_ONCE)))
