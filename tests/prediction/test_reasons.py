"""Every reason, worked out again from the visitor's events."""

import re
from datetime import timedelta

import polars as pl
import pytest

from support import at
from topictrail import score_events
from topictrail.prediction import reasons


def true_statements(events, channel, now):
    """All that may be said of a visitor with these events, which are in order of time."""

    def when(event):
        days = (now.date() - event["timestamp"].date()).days
        return {0: "today", 1: "yesterday"}.get(days, f"{days} days ago")

    visits = []
    for event in events:
        if not visits or event["timestamp"] - visits[-1][-1] > timedelta(minutes=30):
            visits.append([])
        visits[-1].append(event["timestamp"])
    kinds = [event["event"] for event in events]
    since = events[len(kinds) - kinds[::-1].index("purchase") :] if "purchase" in kinds else events
    last = {event["event"]: event for event in since}
    yield f"visited {when(events[-1])}"
    yield f"last came through {channel}"
    yield f"last visit took {int((visits[-1][-1] - visits[-1][0]).total_seconds() / 60)} minutes"
    if len(visits) > 1:
        yield f"{len(visits)} visits in all"
        yield f"{sum(now - visit[-1] < timedelta(7) for visit in visits)} visits in the last 7 days"
    if "cart" in last:
        yield f"carted {last['cart']['url'].split('/')[3]} {when(last['cart'])}"
    if "checkout" in last:
        yield f"began checkout {when(last['checkout'])}"
    yield from ["placed an order before"] * ("purchase" in kinds) + ["has searched the shop"] * ("search" in kinds)


def test_every_reason_is_true_of_its_visitor(planted):
    release, _, events = planted
    channels = dict(release["sessions"].sort("start").select("visitor", "channel").rows())
    by_visitor, shapes = events.rows_by_key("user_id", named=True), set()
    for row in release["scores"].to_dicts():
        given = {row["reason"], row["reason_2"]} - {None}
        assert given <= set(true_statements(by_visitor[row["visitor"]], channels[row["visitor"]], row["as_of"]))
        shapes |= {re.sub(r"\d+", "N", reason).split()[0] for reason in given}
    assert shapes >= {"began", "N", "visited", "last"}


@pytest.mark.parametrize("reason", ["^began checkout|^carted", "visits in"])
def test_without_the_events_behind_a_reason_the_score_is_lower(planted, reason):
    release, _, events = planted
    scores = release["scores"].filter(pl.col("reason").str.contains(reason) | pl.col("reason_2").str.contains(reason))
    last_visits = release["sessions"].group_by("visitor").agg(pl.col("start").max())
    events = events.join(last_visits.join(scores, "visitor", "semi"), left_on="user_id", right_on="visitor")
    kept = (
        pl.col("timestamp") >= pl.col("start") if "visits" in reason else ~pl.col("event").is_in(["cart", "checkout"])
    )
    without = score_events(events.filter(kept).drop("start"), release.path.parents[1], scores["as_of"].min())
    both = scores.join(without, "visitor")
    assert len(both) > 20
    assert (both["purchase_probability"] > both["purchase_probability_right"]).mean() > 0.9


def test_a_long_history_is_counted_whole(planted, monkeypatch):
    monkeypatch.setattr(reasons, "_LEAST_GAIN", -100)
    times = [at(f"{n // 150:02}:00") + timedelta(seconds=4 * (n % 150)) for n in range(900)]
    events = pl.DataFrame({"user_id": "a", "timestamp": times, "url": "/c/tents"})
    assert "6 visits in the last 7 days" in score_events(events, planted[0].path.parents[1]).row(0)


def test_expected_revenue_is_the_chance_times_what_such_orders_are_worth(planted):
    release = planted[0]
    means = release["orders"].group_by("category").agg(mean=pl.col("revenue").mean())
    sure = release["scores"].filter(pl.col("category_probability") > 0.8).join(means, "category")
    ratio = sure["expected_revenue"] / sure["purchase_probability"] / sure["mean"]
    assert len(ratio) > 100
    assert ratio.is_between(0.85, 1.15).all()
    for buyers in release.summary["prediction"]["backtest"]["purchase"]["buyers"].values():
        assert abs(buyers["expected"] - buyers["actual"]) < 5 + 0.25 * buyers["actual"]
