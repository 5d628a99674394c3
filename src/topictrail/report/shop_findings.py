"""What a shop can act on: which intents bring the money, where they drop out, their channels, and what is changing."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from topictrail.report.ledgers import money
from topictrail.report.wording import counted, days, percent
from topictrail.workspace.release import Release

_REACHING = {"browse": "", "cart": " that reached the cart", "checkout": " that began checkout"}
_GOING_ON = {"cart": "reached the cart", "checkout": "began checkout", "order": "ended in an order"}
_WHERE = {"cart": "before the cart", "checkout": "before the checkout", "order": "before ordering"}
_MOST_TERMS, _SESSIONS_TO_JUDGE = 2, 500


def shop_findings(release: Release) -> Iterator[str]:
    if release.shop.calendar:
        names = dict(release.table("intents").select("intent", "name").rows())
        for findings in (_money, _leaks, _channels):
            yield from findings(release, names)
        yield from _trends(release)


def _money(release: Release, names: dict[int, str]) -> Iterator[str]:
    summary, sales = release.shop, release.table("intent_sales")
    has_amounts = bool(sales["revenue"].sum())
    measure = "revenue" if has_amounts else "orders"
    leaders = sales.drop_nulls("intent").filter(pl.col(measure) > 0).sort(measure, "intent", descending=[True, False])
    assert summary.calendar
    for top in leaders.head(1).to_dicts():
        total, orders = float(sales[measure].sum()), counted(top["orders"], "orders")
        amount = f"{money(top['revenue'], summary, 0)} from {orders}" if has_amounts else orders
        yield (
            f"Of all intents, “{names[top['intent']]}” brought the most {measure}: {amount} in "
            f"{counted(top['sessions'], 'sessions')}, or {percent(top[measure] / total)} of the shop's {measure} "
            f"from {days(summary.calendar.first_day, summary.as_of.date())}."
        )


def _leaks(release: Release, names: dict[int, str]) -> Iterator[str]:
    """Yield the dearest leak past the cart, whose shoppers were nearest to buying, then the dearest before it.

    One that has stopped comes last, since there is nothing left to win.
    """
    leaks = release.table("intent_drop_offs").filter("is_leak")
    kind = pl.when("has_stopped").then(2).otherwise(pl.col("stage") == "browse")
    missed = (pl.col("average") - pl.col("rate")) * pl.col("sessions")
    for leak in leaks.sort("worth", missed).group_by(kind.alias("kind")).last().sort("kind").to_dicts():
        where = "in the checkout" if leak["stage"] == "checkout" else _WHERE[leak["next_stage"]]
        verb, ending = "loses", ""
        if leak["has_stopped"]:
            verb, ending = "lost", " That has all but stopped, as if a fault was mended or a test robot turned off."
        elif leak["worth"]:
            ending = f" At the shop's rate it would have brought about {_rounded(leak, release)} more."
        yield (
            f"“{names[leak['intent']]}” {verb} shoppers {where}: {percent(leak['rate'])} of its "
            f"{counted(leak['sessions'], 'sessions')}{_REACHING[leak['stage']]} {_GOING_ON[leak['next_stage']]}, "
            f"against {percent(leak['average'])} for the shop.{ending}"
        )


def _rounded(leak: dict[str, Any], release: Release) -> str:
    return money(float(f"{leak['worth']:.2g}"), release.shop, 0)


def _channels(release: Release, names: dict[int, str]) -> Iterator[str]:
    """Yield the channel and intent with the most sessions beyond those that the shop's mix would give."""
    table = release.table("intent_channels").with_columns(all=pl.col("sessions").sum().over("channel"))
    extra = (pl.col("share") - pl.col("average")) * pl.col("all")
    known = table.filter(pl.col("channel") != "Unassigned", pl.col("all") >= _SESSIONS_TO_JUDGE)["channel"]
    if names and known.n_unique() > 1 and not table["stands_out"].any():
        yield "No channel brings clearly more of any intent than the others do."
    for pair in table.filter("stands_out").sort(extra).tail(1).to_dicts():
        yield (
            f"{pair['channel']} brings “{names[pair['intent']]}”: that was the intent of {percent(pair['share'])} of "
            f"its {counted(pair['all'], 'sessions')}, against {percent(pair['average'])} of the shop's."
        )


def _trends(release: Release) -> Iterator[str]:
    """Yield the clearest rise of each kind and an intent's clearest fall, leaving out those that repeat a term."""
    trends, said = release.table("trends").with_columns(rose=pl.col("after") > pl.col("before")), set[str]()
    terms = release.table("intent_terms").filter(pl.col("lift") > 2)
    for kind, rose, most in (
        ("intent", True, 1),
        ("theme", True, 1),
        ("term", True, _MOST_TERMS),
        ("intent", False, 1),
    ):
        for trend in trends.filter(kind=kind, rose=rose).to_dicts():
            words = trend["name"].split(", ")
            if most and (kind == "intent" or words[0] not in said):
                said |= {*words, *terms.filter(intent=trend["id"] if kind == "intent" else -1)["term"]}
                most -= 1
                yield _trend_sentence(trend)


def _trend_sentence(trend: dict[str, Any]) -> str:
    verb, change = ("rose", "rise") if trend["rose"] else ("fell", "fall")
    return (
        f"The {trend['kind']} “{trend['name']}” {verb} from {percent(trend['before'])} of sessions "
        f"({days(trend['before_start'], trend['before_end'])}) to {percent(trend['after'])} "
        f"({days(trend['start'], trend['end'])})."
        + f" Most of the {change} is in sessions of one or two events."
        * (trend["brief"] > 0.5)
    )
