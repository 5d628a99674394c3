"""The feature kernels, against slow versions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reference import features as slow
from topictrail.models.prediction.features import OWN_CATEGORIES, candidate_features, checkout_features, rfm_features
from topictrail.models.prediction.history import History, PredictionPoints, decayed_activities, recent_sessions

KINDS = ["view", "search", "cart", "checkout", "purchase"]
GAP, HOUR = 0.5, 3_600_000_000
CATEGORY_OF = np.array([*range(12), -1, -1, -1], np.int32)
PAGES = [
    [page % 15, *[(page * 7 + 1) % 15] * (page % 3 > 0 and (page * 7 + 1) % 15 != page % 15)] for page in range(24)
] + [[]]
STEPS = st.tuples(st.sampled_from([0, 1 / 64, 0.25, GAP, 2, 200]), st.sampled_from(KINDS), st.integers(0, 24))
VISITORS = st.lists(st.lists(STEPS, min_size=1, max_size=40), min_size=1, max_size=3)


def as_events(steps):
    hours = np.cumsum([pause for pause, _, _ in steps])
    return [
        slow.Event(float(time), kind, page, PAGES[page]) for time, (_, kind, page) in zip(hours, steps, strict=True)
    ]


def as_arrays(visitors, idle=0):
    events = [event for own in visitors for event in own]
    history = History(
        np.array([round(event.hours * HOUR) for event in events]),
        np.array([KINDS.index(event.kind) for event in events], np.int8),
        np.array([event.page for event in events], np.int32),
        np.zeros(len(events), np.int8),
        np.cumsum([0, *(len(event.activities) for event in events)], dtype=np.uint32),
        np.array([activity for event in events for activity in event.activities], np.uint32),
    )
    starts = np.cumsum([0, *map(len, visitors)])
    return history, PredictionPoints.of(starts[:-1], starts[1:], history.time[starts[1:] - 1] + idle * HOUR), HOUR // 2


def named(record):
    return pytest.approx({name: float(record[name]) for name in record.dtype.names}, rel=1e-4, abs=1e-6)


@settings(max_examples=100)
@given(VISITORS, st.sampled_from([0, 3, 170]))
def test_recency_and_frequency(steps, idle):
    visitors = list(map(as_events, steps))
    for events, row in zip(visitors, rfm_features(*as_arrays(visitors, idle)), strict=True):
        assert slow.rfm(events, events[-1].hours + idle, GAP) == named(row)


@settings(max_examples=100)
@given(VISITORS, st.sampled_from([0, 3]))
def test_checkouts(steps, idle):
    visitors = list(map(as_events, steps))
    for events, row in zip(visitors, checkout_features(*as_arrays(visitors, idle)), strict=True):
        assert slow.checkouts(events, events[-1].hours + idle, GAP) == named(row)


@settings(max_examples=100)
@given(VISITORS)
def test_attention_and_presence(steps):
    visitors = list(map(as_events, steps))
    starts, found, *weights = decayed_activities(*as_arrays(visitors), 15)
    for number, events in enumerate(visitors):
        own = slice(starts[number], starts[number + 1])
        for expected, values in zip(slow.attention_and_presence(events, GAP), weights, strict=True):
            assert dict(zip(found[own].tolist(), values[own].tolist(), strict=True)) == pytest.approx(
                expected, rel=1e-4
            )


@settings(max_examples=100)
@given(VISITORS, st.lists(st.integers(-1, 11), min_size=3, max_size=3))
def test_candidates_and_their_interest(steps, suggested):
    visitors = list(map(as_events, steps))
    candidates, table = candidate_features(
        *as_arrays(visitors), CATEGORY_OF, np.array([suggested] * len(steps), np.int32)
    )
    rows = iter(table)
    for events, own in zip(visitors, candidates.tolist(), strict=True):
        expected = slow.interests(events, GAP, CATEGORY_OF.tolist())
        parts = ("share_of_attention", "last_viewed", "most_viewed", "last_carted")
        strongest = sorted(expected, key=lambda each: -sum(expected[each][name] for name in parts))[:OWN_CATEGORIES]
        wanted = list(dict.fromkeys(each for each in [*strongest, *suggested] if each >= 0))
        assert own == wanted + [-1] * (len(own) - len(wanted))
        for category, row in zip(wanted, rows, strict=False):
            unseen = {
                "minutes_since_seen": 60 * slow.NEVER,
                "minutes_since_carted": 60 * slow.NEVER,
                "events_since_seen": 400,
            }
            assert expected.get(category, dict.fromkeys(row.dtype.names, 0) | unseen) == named(row)


def test_a_mix_carries_over_at_half_strength_after_a_week_or_a_purchase():
    events = as_events(
        [(0, "view", 0), (0, "view", 0), (168, "view", 3), (0, "purchase", 3), (0, "view", 6), (0, "view", 24)]
    )
    sessions = recent_sessions(*as_arrays([events]), 15, 8.0)
    assert (sessions.carries.tolist(), sessions.activities[:3].tolist(), sessions.counts[:3].tolist()) == (
        [0, 4, 4],
        [0, 3, 6],
        [2, 1, 1],
    )


def test_a_point_sees_only_the_last_four_hundred_events():
    assert rfm_features(*as_arrays([as_events([(0.01, "view", 0)] * 450)]))["events"].tolist() == [400]
