"""A bounded, reweighted sample of visitors, and the points in their past that predictors are trained and tested on."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.prediction.history import PredictionPoints
from topictrail.readers.distinct import positions
from topictrail.settings import PredictionSettings
from topictrail.shop.event_arrays import EventArrays, first_after, uniform_hash
from topictrail.shop.preparation import Shop
from topictrail.workspace.files import read

DAY = 86_400_000_000
_ENGAGED_EVENTS = 10
_EARLIER_WEIGHT = 0.5
"""The total weight of the earlier points that lead up to an order. The point just before it weighs 1."""


class Sample(NamedTuple):
    events: EventArrays
    weights: np.ndarray  # how many visitors each stands for
    orders: pl.DataFrame  # `visitor` (a position in the sample), `time`, `categories` and `lines`, sorted

    def baskets(self, categories: pl.Series) -> csr_array:
        """Return (orders, categories) ones, for every category that each order holds."""
        pairs = self.orders.select("categories").with_row_index("order").explode("categories").drop_nulls()
        columns = positions(pairs["categories"], categories)
        places = pairs["order"].to_numpy()[columns >= 0], columns[columns >= 0]
        return csr_array((np.ones(len(places[0]), np.float32), places), (len(self.orders), len(categories)))


class Examples(NamedTuple):
    """Prediction points, with what came of each."""

    first: np.ndarray
    stop: np.ndarray
    as_of: np.ndarray
    visitor: np.ndarray
    weight: np.ndarray
    known_at: np.ndarray  # when the outcome could be known
    order: np.ndarray  # the row of the next order within the horizon, or -1
    headline: np.ndarray  # whether the backtest's headline figures use it

    @property
    def points(self) -> PredictionPoints:
        return PredictionPoints.of(self.first, self.stop, self.as_of)

    def where(self, rows: np.ndarray | slice) -> Examples:
        return Examples(*(field[rows] for field in self))


def draw_sample(shop: Shop, settings: PredictionSettings) -> Sample:
    """Sample whole visitors. Buyers, engaged browsers and passers-by get equal shares of the sessions allowed."""
    categories = pl.col("category").drop_nulls().unique().sort().alias("categories")
    orders = (
        read(shop.orders / "order_lines.parquet")
        .group_by("visitor", "order", "time", maintain_order=True)
        .agg(categories, lines=pl.struct("item", "name"))
    )
    is_buyer, tables = pl.col("visitor").is_in(orders["visitor"].unique().implode()), []
    for number, partition in enumerate(shop.partitions):
        events = EventArrays.load(partition)
        first = events.visitor_starts[:-1]
        tables.append(
            read(partition / "visitors.parquet").select(
                "visitor",
                group=pl.when(is_buyer).then(2).otherwise(np.diff(events.visitor_starts) >= _ENGAGED_EVENTS),
                partition=number,
                place=np.arange(len(first)),
                sessions=np.diff(np.searchsorted(events.session_starts, events.visitor_starts)),
                # By their first event, since pseudonyms differ between workspaces.
                draw=uniform_hash(events.time[first] + events.page[first] + settings.seed),
            )
        )
    everyone = pl.concat(tables)
    sizes = everyone.group_by("group").agg(pl.col("sessions").sum()).sort("sessions", "group")
    rates, room = {}, settings.training_sample // 2  # A session gives about two examples.
    for place, (group, sessions) in enumerate(sizes.rows()):
        rates[group] = min(1.0, room / (len(sizes) - place) / sessions)
        room -= rates[group] * sessions
    rate = pl.col("group").replace_strict(rates, return_dtype=pl.Float64)
    chosen = everyone.filter(pl.col("draw") < rate).with_columns(weight=1 / rate)

    parts = [
        EventArrays.load(partition).of(chosen.filter(partition=number)["place"].to_numpy())
        for number, partition in enumerate(shop.partitions)
    ]
    order = chosen.select(pl.arg_sort_by("draw", "sessions")).to_series().to_numpy()
    chosen = chosen[order]
    buyers = positions(orders["visitor"], chosen["visitor"])
    theirs = orders.select("categories", "lines", pl.col("time").to_physical(), visitor=buyers)
    theirs = theirs.filter(pl.col("visitor") >= 0).sort("visitor", "time", maintain_order=True)
    return Sample(EventArrays.concatenate(parts).of(order), chosen["weight"].to_numpy(), theirs)


def purchase_examples(sample: Sample, settings: PredictionSettings) -> Examples:
    """Take the end of each session, and times in the silence after it, which is how a nightly run finds visitors."""
    events, horizon = sample.events, round(settings.horizon_days * DAY)
    start, stop = events.sessions
    visitor, ended = events.visitors_of(start), events.time[stop - 1]
    next_event = events.time[np.minimum(stop, len(events.time) - 1)]
    returns = np.where(stop < events.visitor_starts[visitor + 1], next_event, 2**62)
    silent, later, stands_for = _times_of_silence(ended, returns, horizon, settings.seed)
    session, as_of = np.r_[np.arange(len(stop)), silent], np.r_[ended, later]
    visitor = visitor[session]

    times, buyers = sample.orders["time"].to_numpy(), sample.orders["visitor"].to_numpy()
    theirs = np.searchsorted(buyers, visitor), np.searchsorted(buyers, visitor, side="right")
    following = first_after(times, *theirs, as_of)
    buys = (following < theirs[1]) & (np.append(times, 0)[following] <= as_of + horizon)
    ordered_in_session = following > first_after(times, *theirs, events.time[start[session]] - 1)
    return Examples(
        first=events.visitor_starts[visitor],
        stop=stop[session],
        as_of=as_of,
        visitor=visitor,
        weight=sample.weights[visitor] * np.r_[np.ones(len(stop)), stands_for],
        known_at=as_of + horizon,
        order=np.where(buys, following, -1),
        headline=(np.arange(len(session)) < len(stop)) & ~ordered_in_session,
    )


def _times_of_silence(
    ended: np.ndarray, returns: np.ndarray, horizon: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample the times, a horizon apart, at which a visitor had not come back. Returns sessions, times and weights.

    The last before they return is always taken, since orders after a long absence are few. One stands for the rest.
    """
    first, limit = ended + (horizon * uniform_hash(ended + seed + 1)).astype(np.int64), ended.max(initial=0) - horizon
    count = np.maximum((np.minimum(returns - 1, limit) - first) // horizon + 1, 0)
    has_last = (count > 0) & (first + count * horizon >= returns)
    last, others = np.flatnonzero(has_last), np.flatnonzero(count - has_last)
    # Early ones are likelier, since that is when the chance of an order changes most.
    choices = (count - has_last)[others] + 1
    step = (choices ** uniform_hash(ended[others] + seed + 2)).astype(np.int64)
    sessions, steps = np.r_[last, others], np.r_[count[last], step] - 1
    return sessions, first[sessions] + steps * horizon, np.r_[np.ones(len(last)), np.log(choices) / np.log1p(1 / step)]


def category_examples(sample: Sample, purchases: Examples) -> Examples:
    """Take the last page view before each order that has a category, and earlier points within its horizon."""
    events, times, visitor = sample.events, sample.orders["time"].to_numpy(), sample.orders["visitor"].to_numpy()
    first = events.visitor_starts[visitor]
    before = first_after(events.time, first, events.visitor_starts[visitor + 1], times)
    stop = np.r_[0, np.maximum.accumulate(np.where(events.is_browsing, np.arange(1, len(events.time) + 1), 0))][before]
    orders = np.arange(len(times))
    last = Examples(first, stop, events.time[stop - 1], visitor, sample.weights[visitor], times, orders, orders >= 0)
    earlier = purchases.where(purchases.order >= 0)
    weight = _EARLIER_WEIGHT * earlier.weight / np.bincount(earlier.order, minlength=1)[earlier.order]
    earlier = earlier._replace(weight=weight, known_at=times[earlier.order], headline=earlier.order < 0)
    both = Examples(*map(np.concatenate, zip(last.where(stop > first), earlier, strict=True)))
    return both.where((sample.orders["categories"].list.len() > 0).to_numpy()[both.order])


def holds(baskets: csr_array, orders: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Say whether each of some orders holds the category beside it, which may be -1 for none."""
    held, width = baskets.tocoo(), np.int64(baskets.shape[1])
    return np.isin(orders * width + categories, held.row * width + held.col) & (categories >= 0)
