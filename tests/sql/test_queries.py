"""Each query against a table worked out on paper."""

import polars as pl
import pytest

from support import at
from topictrail.readers.order_lines import with_all_fields
from topictrail.sql import query

GAP = 30 * 60 * 10**6


def table(columns, *rows):
    return pl.DataFrame(list(rows), columns.split(), orient="row")


def test_logins_give_anonymous_visits_to_their_user_but_not_to_the_next_person():
    seen = [
        ("09:00", 1, None),
        ("10:00", 2, "ann"),
        ("10:05", 2, None),
        ("10:00", 3, None),
        ("10:00", 4, None),
        ("10:10", 4, "bob"),
        ("10:00", 5, None),
    ]
    rows = [
        (0, place, at(clock, day), "view", 0, "Direct", "pc", user or "pc", bool(user))
        for place, (clock, day, user) in enumerate(seen)
    ]
    linked = query(
        "logins", {"events": table("batch line time kind page channel device visitor logged_in", *rows)}, gap=GAP
    )
    assert linked.select("line", "visitor").rows() == [(0, "ann"), (2, "ann"), (3, "pc"), (4, "bob"), (6, "bob")]


def test_purchases_count_each_line_and_each_reload_once():
    lines = table(
        "visitor time browsed_before order_id item category revenue",
        ("a", at("10:00"), 1, "T1", "tent", "tents", 100.0),
        ("a", at("10:00"), 1, "T1", "mat", "mats", 20.0),
        ("a", at("15:00"), 4, "T1", "tent", "tents", 100.0),
        ("a", at("15:00"), 4, "T1", "mat", "mats", 20.0),
        ("b", at("11:00"), 5, None, "peg", "tents", 1.0),
        ("b", at("11:01"), 5, None, "peg", "tents", 1.0),  # a reload
        ("b", at("11:05"), 6, None, "peg", "tents", 1.0),  # after more shopping
        ("c", at("12:00"), 7, "T1", "ski", "skis", 9.0),  # another order under a clashing id
        ("d", at("13:00"), 7, "T1", "ski", "skis", 9.0),  # c's confirmation, on another device
    )
    found = query("purchases", {"purchase_lines": with_all_fields(lines).with_columns(source=0, position=0)}, gap=GAP)
    assert found.filter(~pl.col("is_repeat")).select("visitor", "time", "item").rows() == [
        ("a", at("10:00"), "mat"),
        ("a", at("10:00"), "tent"),
        ("b", at("11:00"), "peg"),
        ("b", at("11:05"), "peg"),
        ("c", at("12:00"), "ski"),
    ]


def test_orders_files_join_by_id_by_visitor_by_the_clock_and_by_session():
    purchases = table(
        "visitor purchase id time",
        ("a", "id t1", "t1", at("10:00")),
        ("b", "at 1", None, at("11:00")),
        ("e", "id t5", "t5", at("14:00")),
        ("f", "at 2", None, at("15:00")),
    )
    filed = table(
        "filed id other_id visitor time",
        ("1", "t1", "x", None, None),
        ("2", "t2", None, "b", at("11:02")),
        ("3", "t3", None, "c", at("12:20")),
        ("4", "t4", None, "c", at("18:00")),
        ("5", "t6", None, None, at("14:00")),
        ("6", "t7", None, None, at("14:59")),
        ("7", "t8", None, None, at("15:03")),
    )
    sessions = table("visitor start end", ("c", at("12:00"), at("12:10")))
    matches = query("order_matches", {"filed_orders": filed, "purchases": purchases, "sessions": sessions}, gap=GAP)
    assert matches.select("filed", "visitor", "time").rows() == [
        ("1", "a", at("10:00")),
        ("2", "b", at("11:00")),
        ("3", "c", at("12:10")),
        ("6", "f", at("15:00")),
    ]


def test_sequences_run_from_order_to_order_and_are_padded_or_cut_in_front():
    spans = [
        ("a", "s1", "08:00", "08:00"),
        ("a", "s2", "09:00", "09:00"),
        ("a", "s3", "10:00", "10:00"),
        ("a", "s4", "11:00", "11:20"),
    ]
    spans += [("a", "s5", "13:00", "13:10"), ("a", "s6", "15:00", "15:00"), ("browser", "s7", "09:00", "09:10")]
    sessions = table("visitor session start end", *[(who, name, at(start), at(end)) for who, name, start, end in spans])
    sessions = sessions.with_row_index("session_number").with_columns(partition_number=0, last_browsed="end")
    orders = table("visitor order time", ("a", "T1", at("11:10")), ("a", "T2", at("13:10")))
    grid = query(
        "sequences",
        {"sequence_sessions": query("sequence_sessions", {"orders": orders, "sessions": sessions})},
        steps=3,
    )
    assert grid.select("order", "step", "session").rows() == [
        ("T1", 1, "s2"),
        ("T1", 2, "s3"),
        ("T1", 3, "s4"),
        ("T2", 1, None),
        ("T2", 2, "s4"),
        ("T2", 3, "s5"),
    ]


@pytest.fixture
def steps():
    journeys = {"p": ([0, 0, 1], "tents"), "q": ([0, 1], "tents"), "r": ([1], "skis"), "s": ([0], "skis")}
    rows = [
        (name, 4 - len(path) + place, intent, category)
        for name, (path, category) in journeys.items()
        for place, intent in enumerate(path)
    ]
    return {"steps": table("sequence step intent category", *rows)}


def test_journey_tables(steps):
    def rows(name, tables=steps, **parameters):
        return query(name, tables, **parameters).with_columns(pl.selectors.float().round(2)).rows()

    orders = {"orders": steps["steps"].filter(step=3)}
    assert rows("intent_categories", orders) == [
        (0, "skis", 1, 1, 2),
        (1, "tents", 2, 0.67, 1.33),
        (1, "skis", 1, 0.33, 0.67),
    ]
    assert rows("category_flows") == [("tents", 0, 0, 1), ("tents", 0, 1, 2)]
    assert rows("category_paths") == [("skis", [0], 1), ("skis", [1], 1), ("tents", [0, 1], 2)]
    by_category = {name: query(name, steps) for name in ("category_flows", "category_paths")}
    assert rows("intent_flows", by_category) == [(0, 1, 2, 0.67), (0, 0, 1, 0.33)]
    assert rows("intent_paths", by_category, least=2) == [([0, 1], 2, "tents", 1, 2)]
    assert rows("intent_steps")[:6] == [
        (None, 1, 0, 1, 1),
        (None, 2, 0, 2, 1),
        (None, 3, 0, 1, 0.25),
        (None, 3, 1, 3, 0.75),
        ("skis", 3, 0, 1, 0.5),
        ("skis", 3, 1, 1, 0.5),
    ]
