"""From the table of sessions: what each intent brings in, where its shoppers drop out, and which channels bring it."""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl

from topictrail.topics.significance import FALSE_ALARMS, Counts, interval, p_values
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import scan

STAGES = ("browse", "cart", "checkout", "order")
FUNNEL_TABLES = ("intent_funnel", "intent_sales", "intent_drop_offs", "recent_drop_offs", "intent_channels")
_CLEAR_GAP = 1.33
"""A leak's odds, and a channel's share of an intent, must differ from the shop's by this factor to be reported."""
_ORDERS_TO_JUDGE_WORTH = 10
_MOST_TRIALS = 5
"""One visitor counts for this many sessions at most in a test, so that a monitor neither makes a leak nor hides one."""
RECENT_DAYS = 7
_LATE_SHARE, _PAST = 0.25, 0.05
"""A leak is past if this latest share of the shop's sessions has under that share of its losses."""
_SALES = pl.col("orders").sum(), pl.when(pl.col("revenue").count() > 0).then(pl.col("revenue").sum().round(2))
_ALIKE = pl.col("alike")


class _Sessions(NamedTuple):
    """Two summaries of a table of sessions, which are much smaller than it."""

    visits: pl.DataFrame
    """A row for each session of those who came back. Any other row stands for all who came once, and are `alike`."""
    days: pl.DataFrame
    """The `sessions`, `orders` and `revenue` of each intent, channel, stage and `day`."""

    @classmethod
    def of(cls, sessions: pl.DataFrame) -> _Sessions:
        kind, visitor, revenue = ["intent", "channel", "stage"], pl.col("visitor"), pl.col("revenue")
        came_once = visitor.ne_missing(visitor.shift()) & visitor.ne_missing(visitor.shift(-1))
        rows = sessions.lazy().with_columns(came_once=came_once)
        once = rows.filter("came_once").group_by(*kind, "orders").len("alike").with_row_index("visitor", 2**31)
        again = rows.filter(~pl.col("came_once")).select("visitor", *kind, "orders", alike=pl.lit(1, pl.UInt32))
        by_day = sessions.lazy().group_by(*kind, day=pl.col("start").dt.date())
        days = by_day.agg(pl.sum("orders"), pl.when(revenue.count() > 0).then(revenue.sum()), sessions=pl.len())
        late = sessions.select(late_start=pl.col("start").quantile(1 - _LATE_SHARE).dt.date())
        return cls(pl.concat([once, again]).collect(), days.collect().join(late, how="cross"))


def tabulate_funnel(out: Path, parts: Sequence[TaskResult[None]], today: date) -> None:
    """Write the `FUNNEL_TABLES`."""
    for name, table in funnel_tables(scan(part / "sessions.parquet" for part in parts), today).items():
        table.write_parquet(out / f"{name}.parquet")


def funnel_tables(table: pl.LazyFrame, today: date) -> dict[str, pl.DataFrame]:
    """Return the `FUNNEL_TABLES` of a table of sessions, in which each visitor's are together."""
    sessions = table.select(
        "intent",
        "orders",
        "revenue",
        "start",
        visitor=pl.col("visitor").rle_id(),
        channel=pl.col("channel").cast(pl.Categorical),
        stage=pl.col("stage").cast(pl.Enum(STAGES)),
    ).collect()
    is_recent = pl.col("start").dt.date().is_between(today - timedelta(RECENT_DAYS - 1), today)
    every, recent = _Sessions.of(sessions), _Sessions.of(sessions.filter(is_recent))
    funnel = every.days.group_by("intent", "channel", "stage").agg(pl.sum("sessions"), *_SALES)
    funnel = funnel.cast({"channel": pl.String}).sort("intent", "channel", "stage", nulls_last=True)
    stages = [stage for stage in STAGES if stage in ("browse", "order") or (funnel["stage"] == stage).any()]
    drop_offs = _drop_offs(every, stages), _drop_offs(recent, stages)
    tables = funnel.cast({"stage": pl.String}), _sales(every), *drop_offs, _channels(every)
    return dict(zip(FUNNEL_TABLES, tables, strict=True))


def _sales(sessions: _Sessions) -> pl.DataFrame:
    by_visitor = sessions.visits.group_by("intent", "visitor").agg(pl.len(), pl.sum("orders"), _ALIKE.first())
    table = by_visitor.group_by("intent").agg(Counts.sums(pl.col("len"), pl.col("orders"), _ALIKE))
    totals = sessions.days.group_by("intent").agg(pl.sum("sessions"), *_SALES)
    table = totals.join(table, "intent", nulls_equal=True).sort("intent", nulls_last=True)
    low, high = interval(counts := Counts.of(table))
    return table.select(totals.columns).with_columns(conversion=counts.share, conversion_low=low, conversion_high=high)


def _drop_offs(sessions: _Sessions, stages: list[str]) -> pl.DataFrame:
    """Compare each intent with the shop at each step from one of the `stages` to the next."""
    steps = pl.concat(_step(sessions, *pair) for pair in pairwise(stages))
    own = Counts.of(steps)
    shop = Counts.of(steps.select(pl.col(Counts._fields).sum().over("stage")))
    steps = steps.with_columns(own=own.share, shop=shop.share, p_value=p_values(own, shop.without(own)))
    count, passed, orders, revenue, rate = map(pl.col, ("sessions", "continued", "orders", "revenue", "own"))
    average = (passed.sum() / count.sum()).over("stage")
    missed = average * count - passed
    # By what the intent's own sessions bring once they are past the step, if it has the orders to tell.
    usually = (revenue.sum() / passed.sum()).over("stage")
    each = pl.when(orders >= _ORDERS_TO_JUDGE_WORTH).then(revenue / passed).otherwise(usually)
    # A gap is not the intent's own if it comes from the weeks that it was common in, or from one other that does well.
    others = rate.filter(pl.col("intent").is_not_null())
    usual = pl.min_horizontal("shop", "in_its_weeks", pl.when(others.len() > 2).then(others.median()).over("stage"))
    is_clear = (_CLEAR_GAP * rate * (1 - usual) < usual * (1 - rate)) & (missed > 0)
    costs_orders = orders / count <= (orders.sum() / count.sum()).over("stage")
    is_leak = pl.col("intent").is_not_null() & is_clear & costs_orders & (pl.col("p_value") < FALSE_ALARMS)
    return steps.select(
        "intent",
        "stage",
        "next_stage",
        count,
        passed,
        "busiest",
        "late_start",
        "late_sessions",
        "late_continued",
        rate=passed / count,
        average=average,
        worth=pl.when(revenue.sum() > 0, missed > 0).then((missed * each).round(2)),
        is_leak=is_leak,
        is_past=is_leak & (pl.col("lost_late") < _PAST * missed),
    )


def _step(sessions: _Sessions, stage: str, next_stage: str) -> pl.DataFrame:
    passed, count, is_late = pl.col("stage") >= next_stage, pl.col("sessions"), pl.col("day") >= pl.col("late_start")
    visits, days = (table.filter(pl.col("stage") >= stage) for table in sessions)
    by_visitor = visits.group_by("intent", "visitor").agg(pl.len(), _ALIKE.first(), passed=passed.mean())
    counted = pl.col("len").clip(upper_bound=_MOST_TRIALS)
    sums = Counts.sums(counted, counted * pl.col("passed"), _ALIKE)
    counts = by_visitor.group_by("intent").agg(*sums, busiest=pl.max("len"))
    continued, expected = pl.col("continued"), pl.col("expected")
    days = days.with_columns(continued=count * passed, is_late=is_late)
    days = days.with_columns(expected=count * (continued.sum() / count.sum()).over(pl.col("day").dt.truncate("1w")))
    totals = days.group_by("intent").agg(
        pl.first("late_start"),
        *_SALES,
        count.sum(),
        continued.sum(),
        in_its_weeks=expected.sum() / count.sum(),
        late_sessions=count.filter("is_late").sum(),
        late_continued=continued.filter("is_late").sum(),
        lost_late=(expected - continued).filter("is_late").sum(),
    )
    step = counts.join(totals, "intent", nulls_equal=True).sort("intent", nulls_last=True)
    return step.with_columns(stage=pl.lit(stage), next_stage=pl.lit(next_stage))


def _channels(sessions: _Sessions) -> pl.DataFrame:
    """Compare each intent's share of each channel's sessions with its share of the other channels'."""
    visits = sessions.visits.group_by("channel", "visitor").agg(_ALIKE.first(), visits=pl.len())
    by_visitor = sessions.visits.group_by("channel", "visitor", "intent").len().join(visits, ["channel", "visitor"])
    sums = Counts.sums(pl.col("visits"), pl.col("len"), _ALIKE)
    # Those who never had the intent count among a channel's trials too.
    sizes = visits.with_columns(len=0).group_by("channel").agg(sums).select("channel", "trials", "trials_squared")
    table = by_visitor.group_by("channel", "intent").agg(sums).drop("trials", "trials_squared").join(sizes, "channel")
    sales = sessions.days.group_by("channel", "intent").agg(pl.sum("sessions"), *_SALES)
    table = sales.join(table, ["channel", "intent"], nulls_equal=True)
    table = table.cast({"channel": pl.String}).sort("channel", "intent", nulls_last=True)
    of_intent = table.select(pl.col("hits", "hits_squared", "products").sum().over("intent"))
    own, shop = Counts.of(table), Counts.of(of_intent.join(sizes.drop("channel").sum(), how="cross"))
    stands_out = (own.share > _CLEAR_GAP * shop.share) & (p_values(own, shop.without(own)) < FALSE_ALARMS)
    is_known = pl.col("intent").is_not_null() & (pl.col("channel") != "Unassigned")
    table = table.select(sales.columns)
    return table.with_columns(share=own.share, average=shop.share, stands_out=is_known & pl.Series(stands_out))
