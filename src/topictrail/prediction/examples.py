"""A bounded, reweighted sample of visitors, and the moments in their past whose outcome is known."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.recall import Moments
from topictrail.readers.distinct import positions
from topictrail.shop.visits import Visits, first_after, scatter
from topictrail.workspace.batches import read

DAY = 86_400_000_000
_LONGEST_IDLE_DAYS = 120
_ENGAGED_EVENTS = 10
_EARLIER = 0.5
"""What all the earlier moments that lead up to an order count for, against its eve."""


class Sample(NamedTuple):
    visits: Visits
    weights: np.ndarray  # how many visitors each stands for
    orders: pl.DataFrame  # `owner` (a position among the sampled visitors), `time` and `category`, sorted


class Examples(NamedTuple):
    first: np.ndarray
    stop: np.ndarray
    as_of: np.ndarray
    owner: np.ndarray
    weight: np.ndarray
    known_at: np.ndarray  # when the outcome could be known
    order: np.ndarray  # the row of the next order within the horizon, or -1
    benchmark: np.ndarray  # whether the backtest's headline figures use it

    @property
    def moments(self) -> Moments:
        return Moments(self.first, self.stop, self.as_of)

    def where(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(*(field[rows] for field in self))


def draw_sample(partitions: list[Path], orders: pl.DataFrame, most_sessions: int, seed: int) -> Sample:
    """Whole visitors. Buyers, the browsers most like them, and passers-by share the room equally."""
    buyers, tables = orders["visitor"].unique().implode(), []
    for number, folder in enumerate(partitions):
        visits = Visits.load(folder)
        first = visits.visitor_starts[:-1]
        tables.append(
            read(folder / "visitors.parquet").select(
                "visitor",
                group=pl.when(pl.col("visitor").is_in(buyers))
                .then(2)
                .otherwise(np.diff(visits.visitor_starts) >= _ENGAGED_EVENTS),
                partition=number,
                place=np.arange(len(first)),
                sessions=np.diff(np.searchsorted(visits.session_starts, visits.visitor_starts)),
                # By their first event, since pseudonyms differ between workspaces.
                draw=scatter(visits.time[first] + visits.page[first] + seed),
            )
        )
    everyone = pl.concat(tables)
    sizes, rates, room = (
        everyone.group_by("group").agg(pl.col("sessions").sum()).sort("sessions", "group"),
        {},
        most_sessions,
    )
    for place, (group, sessions) in enumerate(sizes.rows()):
        rates[group] = min(1.0, room / (len(sizes) - place) / sessions)
        room -= rates[group] * sessions
    rate = pl.col("group").replace_strict(rates, return_dtype=pl.Float64)
    chosen = everyone.filter(pl.col("draw") < rate).with_columns(weight=1 / rate)

    parts = [
        Visits.load(folder).of(chosen.filter(partition=number)["place"].to_numpy())
        for number, folder in enumerate(partitions)
    ]
    order = chosen.select(pl.arg_sort_by("draw", "sessions")).to_series().to_numpy()
    visits = Visits.joined(parts).of(order)
    chosen = chosen[order]
    owned = orders.select(
        "category", pl.col("time").to_physical(), owner=positions(orders["visitor"], chosen["visitor"])
    )
    return Sample(
        visits,
        chosen["weight"].to_numpy(),
        owned.filter(pl.col("owner") >= 0).sort("owner", "time", "category"),
    )


def purchase_examples(sample: Sample, horizon: int, seed: int) -> Examples:
    """The end of each session, and a later moment of silence, which is how the nightly run finds most visitors."""
    visits = sample.visits
    stop = visits.session_starts[1:]
    owner = visits.owners()
    ended = visits.time[stop - 1]
    silence = (3600e6 / 2 * (48 * _LONGEST_IDLE_DAYS) ** np.sqrt(scatter(ended + seed + 1))).astype(np.int64)
    returns = np.where(
        stop < visits.visitor_starts[owner + 1], visits.time[np.minimum(stop, len(visits.time) - 1)], 2**62
    )
    quiet = np.flatnonzero(ended + silence < returns)
    rows = np.r_[np.arange(len(stop)), quiet]
    as_of, owner = np.r_[ended, (ended + silence)[quiet]], owner[rows]

    times, owners = sample.orders["time"].to_numpy(), sample.orders["owner"].to_numpy()
    theirs = np.searchsorted(owners, owner), np.searchsorted(owners, owner, side="right")
    following = first_after(times, *theirs, as_of)
    buys = (following < theirs[1]) & (np.append(times, 0)[following] <= as_of + horizon)
    ordered = following > first_after(times, *theirs, visits.time[visits.session_starts[rows]] - 1)
    benchmark = (np.arange(len(rows)) < len(stop)) & ~ordered
    first = visits.visitor_starts[owner]
    return Examples(
        first,
        stop[rows],
        as_of,
        owner,
        sample.weights[owner],
        as_of + horizon,
        np.where(buys, following, -1),
        benchmark,
    )


def category_examples(sample: Sample, purchases: Examples) -> Examples:
    """The moment before each order, short of its own page; and the earlier moments that it followed."""
    visits, times, owner = sample.visits, sample.orders["time"].to_numpy(), sample.orders["owner"].to_numpy()
    first = visits.visitor_starts[owner]
    before = first_after(visits.time, first, visits.visitor_starts[owner + 1], times)
    stop = np.r_[0, np.maximum.accumulate(np.where(visits.evidence, np.arange(1, len(visits.time) + 1), 0))][before]
    orders = np.arange(len(times))
    eve = Examples(first, stop, visits.time[stop - 1], owner, sample.weights[owner], times, orders, orders >= 0).where(
        stop > first
    )
    earlier = purchases.where(purchases.order >= 0)
    weight = _EARLIER * earlier.weight / np.bincount(earlier.order, minlength=1)[earlier.order]
    earlier = earlier._replace(weight=weight, known_at=times[earlier.order], benchmark=earlier.order < 0)
    both = Examples(*map(np.concatenate, zip(eve, earlier, strict=True)))
    return both.where(sample.orders["category"].is_not_null().to_numpy()[both.order])
