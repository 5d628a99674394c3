"""Every reason, worked out again from the visitor's events."""

import re
from datetime import timedelta

import polars as pl

from support import at
from topictrail import score_events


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


def test_a_reason_raises_the_score_and_a_long_history_is_counted_whole(planted):
    def score(*rows):
        events = pl.DataFrame(rows, ["timestamp", "event", "url"], orient="row").with_columns(user_id=pl.lit("a"))
        return score_events(events, planted[0].path.parents[1], at("12:00", 4)).row(0, named=True)

    browsing = [(at(f"10:0{minute}"), "view", "/c/tents") for minute in range(3)]
    left = score(*browsing, (at("10:03"), "checkout", "/checkout/address"))
    assert "began checkout yesterday" in (left["reason"], left["reason_2"])
    assert left["purchase_probability"] > score(*browsing, (at("10:03"), "view", "/"))["purchase_probability"]
    busy = score(*((at(f"{n // 150:02}:00") + timedelta(seconds=4 * (n % 150)), "view", "/") for n in range(900)))
    assert all(
        "visits" not in reason or reason.startswith("6 ") for reason in (busy["reason"], busy["reason_2"]) if reason
    )


def test_expected_revenue_is_the_chance_times_what_such_orders_are_worth(planted):
    release = planted[0]
    means = release["orders"].group_by("category").agg(mean=pl.col("revenue").mean())
    sure = release["scores"].filter(pl.col("category_probability") > 0.8).join(means, "category")
    ratio = sure["expected_revenue"] / sure["purchase_probability"] / sure["mean"]
    assert len(ratio) > 100
    assert ratio.is_between(0.85, 1.15).all()
    for buyers in release.summary["prediction"]["backtest"]["purchase"]["buyers"].values():
        assert abs(buyers["expected"] - buyers["actual"]) < 5 + 0.25 * buyers["actual"]
