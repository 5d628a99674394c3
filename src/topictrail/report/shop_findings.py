"""What a shop can act on: which intents bring the money, where they drop out, their channels, and what is changing."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import polars as pl

from topictrail.report.ledgers import money
from topictrail.report.wording import counted, day, days, percent, trend_sentence
from topictrail.shop.funnel import RECENT_DAYS
from topictrail.topics.trends import CLEAR_CHANGE
from topictrail.workspace.release import Release

_REACHING = {"browse": "", "cart": " that reached the cart", "checkout": " that began checkout"}
_GOING_ON = {"cart": "reached the cart", "checkout": "began checkout", "order": "ended in an order"}
_WHERE = {"cart": "before the cart", "checkout": "before the checkout", "order": "before ordering"}
_MOST_TERMS, _SESSIONS_TO_JUDGE, _MANY_UNASSIGNED = 2, 500, 0.1


def shop_findings(release: Release) -> Iterator[str]:
    if release.shop.calendar:
        names = dict(release.table("intents").select("intent", "name").rows())
        for findings in (_money, _leaks, _channels):
            yield from findings(release, names)
        yield from _trends(release)
    else:
        yield "An earlier version of topictrail made this release. Run it again to get the findings."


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
            f"({days(summary.calendar.first_day, summary.as_of.date())})."
        )


def _leaks(release: Release, names: dict[int, str]) -> Iterator[str]:
    """Yield the dearest leak of each kind: new, past the cart, before the cart, and last one that is in the past."""
    whole, recent = (release.table(name).filter("is_leak") for name in ("intent_drop_offs", "recent_drop_offs"))
    new = recent.filter(~pl.col("is_past")).join(whole.filter(~pl.col("is_past")), ["intent", "stage"], "anti")
    kind = pl.when("is_past").then(3).otherwise(1 + (pl.col("stage") == "browse"))
    leaks = pl.concat([new.with_columns(kind=0), whole.with_columns(kind=kind)], how="vertical_relaxed")
    missed, today = (pl.col("average") - pl.col("rate")) * pl.col("sessions"), release.shop.as_of.date()
    for leak in leaks.sort("worth", missed).group_by("kind").last().sort("kind").to_dicts():
        where = "in the checkout" if leak["stage"] == "checkout" else _WHERE[leak["next_stage"]]
        when = "" if leak["kind"] else f"From {days(today - timedelta(RECENT_DAYS - 1), today)}, "
        ending = ""
        if leak["is_past"]:
            ending = (
                f" Nearly all of that loss is from before {day(leak['late_start'])}: it has had "
                f"{counted(leak['late_sessions'], 'such sessions')} since, of which {leak['late_continued']:,} went on."
            )
        elif leak["worth"]:
            ending = f" At the shop's rate it would have brought about {_rounded(leak, release)} more in revenue."
        yield (
            f"{when}“{names[leak['intent']]}” {'lost' if when or leak['is_past'] else 'loses'} shoppers {where}: "
            f"{percent(leak['rate'])} of its {counted(leak['sessions'], 'sessions')}{_REACHING[leak['stage']]} "
            f"{_GOING_ON[leak['next_stage']]}, against {percent(leak['average'])} for the shop.{ending}"
        )


def _rounded(leak: dict[str, Any], release: Release) -> str:
    return money(float(f"{leak['worth']:.2g}"), release.shop, 0)


def _channels(release: Release, names: dict[int, str]) -> Iterator[str]:
    """Yield the channel and intent with the most sessions beyond those that the shop's mix would give."""
    table = release.table("intent_channels").with_columns(all=pl.col("sessions").sum().over("channel"))
    extra = (pl.col("share") - pl.col("average")) * pl.col("all")
    known = table.filter(pl.col("channel") != "Unassigned", pl.col("all") >= _SESSIONS_TO_JUDGE)["channel"]
    if names and known.n_unique() > 1 and not table["stands_out"].any():
        unknown = table.select(pl.col("sessions").filter(channel="Unassigned").sum() / pl.sum("sessions")).item()
        caution = f" But {percent(unknown)} of sessions have no known channel." * (unknown >= _MANY_UNASSIGNED)
        yield f"No channel brings clearly more of any intent than the others do.{caution}"
    for pair in table.filter("stands_out").sort(extra).tail(1).to_dicts():
        yield (
            f"{pair['channel']} brings “{names[pair['intent']]}”: that was the intent of {percent(pair['share'])} of "
            f"its {counted(pair['all'], 'sessions')}, against {percent(pair['average'])} of the shop's."
        )


def _trends(release: Release) -> Iterator[str]:
    """Yield the clearest change of an intent, then a few rises that neither repeat it nor only mirror it."""
    before, after = pl.col("before"), pl.col("after")
    trends, said = release.table("trends").with_columns(rose=after > before), set[str]()
    terms = release.table("intent_terms").filter(pl.col("lift") > 2)
    chosen, rises = trends.filter(kind="intent").head(1), trends.filter("rose")
    for lead in chosen.to_dicts():
        # When one intent's share falls, every other share rises.
        is_own = after * (1 - lead["before"]) > CLEAR_CHANGE * before * (1 - lead["after"])
        rises = rises.filter(is_own, (pl.col("kind") != "intent") | (pl.col("id") != lead["id"]))
    room = {"intent": 2, "theme": 1, "term": _MOST_TERMS}
    for trend in pl.concat([chosen, *(rises.filter(kind=kind) for kind in room)]).to_dicts():
        words, kind = trend["name"].split(", "), trend["kind"]
        if room[kind] and (kind == "intent" or words[0] not in said):
            said |= {*words, *terms.filter(intent=trend["id"] if kind == "intent" else -1)["term"]}
            room[kind] -= 1
            yield _trend_sentence(trend)


def _trend_sentence(trend: dict[str, Any]) -> str:
    brief = f" Most of the {'rise' if trend['rose'] else 'fall'} is in sessions of one or two events."
    return trend_sentence(trend, "sessions") + brief * (trend["brief"] > 0.5)
