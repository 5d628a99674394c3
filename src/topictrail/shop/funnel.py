"""From the table of sessions: what each intent brings in, where its shoppers drop out, and which channels bring it."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import polars as pl

from topictrail.topics.significance import FALSE_ALARMS, Counts, interval, p_values
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import scan

STAGES = ("browse", "cart", "checkout", "order")
FUNNEL_TABLES = ("intent_funnel", "intent_sales", "intent_drop_offs", "intent_channels")
_CLEAR_GAP = 1.33
"""A leak's odds, and a channel's share of an intent, must differ from the shop's by this factor to be reported."""
_ORDERS_TO_JUDGE_WORTH = 10
_LATE_SHARE, _STOPPED = 0.25, 0.05
"""A leak has stopped if this latest share of the shop's sessions has under that share of its losses."""
_SALES = pl.col("orders").sum(), pl.when(pl.col("revenue").count() > 0).then(pl.col("revenue").sum().round(2))


def tabulate_funnel(out: Path, parts: Sequence[TaskResult[None]]) -> None:
    """Write the `FUNNEL_TABLES`."""
    for name, table in funnel_tables(scan(part / "sessions.parquet" for part in parts)).items():
        table.write_parquet(out / f"{name}.parquet")


def funnel_tables(table: pl.LazyFrame) -> dict[str, pl.DataFrame]:
    """Return the `FUNNEL_TABLES` of a table of sessions, in which each visitor's are together."""
    sessions = table.select(
        "intent",
        "orders",
        "revenue",
        visitor=pl.col("visitor").rle_id(),
        week=pl.col("start").dt.truncate("1w"),
        is_late=pl.col("start") >= pl.col("start").quantile(1 - _LATE_SHARE),
        channel=pl.col("channel").cast(pl.Categorical),
        stage=pl.col("stage").cast(pl.Enum(STAGES)),
    ).collect()
    funnel = sessions.group_by("intent", "channel", "stage").agg(pl.len().alias("sessions"), *_SALES)
    funnel = funnel.cast({"channel": pl.String}).sort("intent", "channel", "stage", nulls_last=True)
    tables = funnel.cast({"stage": pl.String}), _sales(sessions), _drop_offs(sessions), _channels(sessions)
    return dict(zip(FUNNEL_TABLES, tables, strict=True))


def _sales(sessions: pl.DataFrame) -> pl.DataFrame:
    by_visitor = sessions.group_by("intent", "visitor").agg(pl.len(), pl.col("orders").sum())
    table = by_visitor.group_by("intent").agg(Counts.sums(pl.col("len"), pl.col("orders")))
    totals = sessions.group_by("intent").agg(pl.len().alias("sessions"), *_SALES)
    table = totals.join(table, "intent", nulls_equal=True).sort("intent", nulls_last=True)
    low, high = interval(counts := Counts.of(table))
    return table.select(totals.columns).with_columns(conversion=counts.share, conversion_low=low, conversion_high=high)


def _drop_offs(sessions: pl.DataFrame) -> pl.DataFrame:
    """Compare each intent with the shop at each step, between the stages that the shop records."""
    stages = [stage for stage in STAGES if stage in ("browse", "order") or (sessions["stage"] == stage).any()]
    steps = pl.concat(_step(sessions, *pair) for pair in pairwise(stages))
    own = Counts.of(steps)
    shop = Counts.of(steps.select(pl.col(Counts._fields).sum().over("stage")))
    rate, average, revenue, passed = map(pl.col, ("rate", "average", "revenue", "hits"))
    # By what the intent's own sessions bring once they are past the step, if it has the orders to tell.
    usually = (revenue.sum() / passed.sum()).over("stage")
    each = pl.when(pl.col("orders") >= _ORDERS_TO_JUDGE_WORTH).then(revenue / passed).otherwise(usually)
    # A gap is not the intent's own if it comes from the weeks that it was common in, or from one other that does well.
    others = rate.filter(pl.col("intent").is_not_null())
    median = pl.when(others.len() > 2).then(others.median()).over("stage")
    usual = pl.min_horizontal(average, "average_in_its_weeks", median)
    is_clear = _CLEAR_GAP * rate * (1 - usual) < usual * (1 - rate)
    is_leak = pl.col("intent").is_not_null() & is_clear & (pl.col("p_value") < FALSE_ALARMS)
    steps = steps.with_columns(rate=own.share, average=shop.share, p_value=p_values(own, shop.without(own)))
    return steps.select(
        "intent",
        "stage",
        "next_stage",
        sessions=pl.col("trials").cast(pl.UInt32),
        continued=passed.cast(pl.UInt32),
        rate=rate,
        average=average,
        worth=pl.when(revenue.sum() > 0, rate < average).then(((average - rate) * pl.col("trials") * each).round(2)),
        is_leak=is_leak,
        has_stopped=is_leak & (pl.col("lost_late") < _STOPPED * (average - rate) * pl.col("trials")),
    )


def _step(sessions: pl.DataFrame, stage: str, next_stage: str) -> pl.DataFrame:
    reached = sessions.filter(pl.col("stage") >= stage).with_columns(passed=pl.col("stage") >= next_stage)
    by_visitor = reached.group_by("intent", "visitor").agg(pl.len(), pl.col("passed").sum())
    counts = by_visitor.group_by("intent").agg(Counts.sums(pl.col("len"), pl.col("passed")))
    weekly = reached.with_columns(average_in_its_weeks=pl.col("passed").mean().over("week"))
    lost_late = (pl.col("average_in_its_weeks") - pl.col("passed")).filter("is_late").sum().alias("lost_late")
    sales = weekly.group_by("intent").agg(pl.col("average_in_its_weeks").mean(), lost_late, *_SALES)
    step = counts.join(sales, "intent", nulls_equal=True).sort("intent", nulls_last=True)
    return step.with_columns(stage=pl.lit(stage), next_stage=pl.lit(next_stage))


def _channels(sessions: pl.DataFrame) -> pl.DataFrame:
    """Compare each intent's share of each channel's sessions with its share of the other channels'."""
    visits = sessions.group_by("channel", "visitor").len("visits")
    by_visitor = sessions.group_by("channel", "visitor", "intent").len().join(visits, ["channel", "visitor"])
    sums = Counts.sums(pl.col("visits"), pl.col("len"))
    # Those who never had the intent count among a channel's trials too.
    sizes = visits.with_columns(len=0).group_by("channel").agg(sums).select("channel", "trials", "trials_squared")
    table = by_visitor.group_by("channel", "intent").agg(sums).drop("trials", "trials_squared").join(sizes, "channel")
    sales = sessions.group_by("channel", "intent").agg(pl.len().alias("sessions"), *_SALES)
    table = sales.join(table, ["channel", "intent"], nulls_equal=True)
    table = table.cast({"channel": pl.String}).sort("channel", "intent", nulls_last=True)
    of_intent = table.select(pl.col("hits", "hits_squared", "products").sum().over("intent"))
    own, shop = Counts.of(table), Counts.of(of_intent.join(sizes.drop("channel").sum(), how="cross"))
    stands_out = (own.share > _CLEAR_GAP * shop.share) & (p_values(own, shop.without(own)) < FALSE_ALARMS)
    is_known = pl.col("intent").is_not_null() & (pl.col("channel") != "Unassigned")
    table = table.select(sales.columns)
    return table.with_columns(share=own.share, average=shop.share, stands_out=is_known & pl.Series(stands_out))
