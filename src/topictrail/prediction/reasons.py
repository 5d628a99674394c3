"""Reasons: facts about a visitor, without which the served model would give them a clearly lower score."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.events.schema import CHANNELS
from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.features import NEVER_HOURS, rfm_features
from topictrail.models.prediction.history import MOST_EVENTS, History, PredictionPoints, last_marked, latest_steps
from topictrail.prediction.examples import DAY
from topictrail.prediction.features import (
    ABSENCE_FEATURES,
    CHANNEL_FEATURES,
    PURCHASE_FEATURES,
    FeatureEncoder,
    TargetEncodings,
)
from topictrail.workspace.summary import LAPSED_DAYS

_TEXTS = (
    "began checkout {when}",
    "carted {category} {when}",
    "{number} visits in the last 7 days",
    "{number} visits in all",
    "placed an order before",
    "visited {when}",
    "last visit took {number} minutes",
    "has searched the shop",
    "last came through {channel}",
)
"""From the most telling to the least."""
_NO_CART = (
    dict.fromkeys(["carts", "carts_in_last_session", "carts_since_purchase"], 0.0)
    | dict.fromkeys(["checkouts_in_last_session", "checkouts_since_purchase"], 0.0)
    | dict.fromkeys(["hours_since_cart", "hours_since_checkout", "hours_since_cart_or_checkout"], NEVER_HOURS)
    | {"events_since_checkout": MOST_EVENTS}
)
"""A checkout has a cart, so each is set against having neither."""
_COLUMNS = {name: column for column, name in enumerate(PURCHASE_FEATURES)}
_MOST_REASONS = 2
_LEAST_GAIN = 0.15
"""In log odds."""
_RECENT_DAYS, _LAPSED_HOURS, _LONG_MINUTES = 7, LAPSED_DAYS * 24, 3


class Reasons(NamedTuple):
    """(points, 2) arrays. A reason's text is in `_TEXTS`, at a place that is -1 if there is none."""

    text: np.ndarray
    number: np.ndarray
    name: np.ndarray  # a category's or a channel's position, or -1


class Fact(NamedTuple):
    holds: np.ndarray
    otherwise: Mapping[str, float | np.ndarray]
    """The features of a visitor who is the same but for this fact, before their logarithms are taken."""
    number: np.ndarray | None = None
    name: Callable[[np.ndarray], np.ndarray] | None = None
    stop: np.ndarray | None = None
    """The event before which that visitor's pages end, if the fact shows in the pages too."""


def reason_text(text: int, number: int, name: int, categories: pl.Series) -> str | None:
    if text < 0:
        return None
    when = {0: "today", 1: "yesterday"}.get(number, f"{number} days ago")
    named = "an item" if name < 0 else (CHANNELS.categories if "channel" in _TEXTS[text] else categories)[name]
    return _TEXTS[text].format(number=number, when=when, category=named, channel=named)


def find_reasons(
    history: History,
    points: PredictionPoints,
    rows: np.ndarray,
    odds: np.ndarray,
    classifier: Classifier,
    encoder: FeatureEncoder,
    encodings: TargetEncodings,
) -> Reasons:
    """Return each visitor's two most telling reasons, from their whole history, `rows` of features and log `odds`."""
    count = np.zeros(len(rows), np.intp)
    reasons = Reasons(*np.full((len(Reasons._fields), len(rows), _MOST_REASONS), -1))
    for text, fact in enumerate(_facts(history, points, encoder)):
        if not len(own := (fact.holds & (count < _MOST_REASONS)).nonzero()[0]):
            continue
        changed = rows[own]
        for name, value in fact.otherwise.items():
            changed[:, _COLUMNS[name]] = np.log1p(value[own] if isinstance(value, np.ndarray) else value)
        if fact.stop is not None:
            before = PredictionPoints.of(points.first[own], fact.stop[own], points.as_of[own])
            for name, values in encodings.page_features(encoder.activities(history, before)[1]).items():
                changed[:, _COLUMNS[name]] = values
        own = own[odds[own] - classifier.log_odds(changed) >= _LEAST_GAIN]
        places = own, count[own]
        reasons.text[places], reasons.number[places] = text, 0 if fact.number is None else fact.number[own]
        reasons.name[places] = fact.name(own) if fact.name else -1
        count[own] += 1
    return reasons


def _facts(history: History, points: PredictionPoints, encoder: FeatureEncoder) -> Iterator[Fact]:
    """Yield a fact for each of `_TEXTS`."""
    counts, last = rfm_features(history, points, encoder.gap), points.stop - 1
    cart, checkout, purchase, began = latest_steps(history, points)
    since_cart, since_checkout, since_last = points.as_of // DAY - history.time[np.array([cart, checkout, last])] // DAY

    yield Fact((checkout > purchase) & (since_checkout <= LAPSED_DAYS), _NO_CART, since_checkout, stop=began)
    is_in_the_cart = (cart > np.maximum(purchase, checkout)) & (since_cart <= LAPSED_DAYS)
    yield Fact(is_in_the_cart, _NO_CART, since_cart, lambda own: _categories(history, cart[own], encoder), began)
    lately, one_visit = counts["sessions_in_last_week"], _one_visit(counts)
    yield Fact(lately > 1, one_visit, lately)
    yield Fact((lately <= 1) & (counts["sessions"] > 1), one_visit, counts["sessions"])
    yield Fact(purchase >= 0, {"sessions_with_purchase": 0, "hours_since_purchase": NEVER_HOURS})
    yield Fact(since_last < _RECENT_DAYS, _lapsed(counts), since_last)
    minutes = counts["minutes_in_last_session"]
    yield Fact(minutes >= _LONG_MINUTES, {"minutes_in_last_session": 0, "events_in_last_session": 1}, minutes)
    yield Fact(counts["searches"] > 0, {"searches": 0})
    yield Fact(last >= 0, dict.fromkeys(CHANNEL_FEATURES, 0), name=lambda own: history.channel[last[own]])


def _one_visit(counts: np.ndarray) -> dict[str, float | np.ndarray]:
    events = counts["events_in_last_session"]
    return {
        "sessions": 1,
        "events": events,
        "events_since_purchase": np.minimum(counts["events_since_purchase"], events),
        "recent_events": events / (1 + counts["hours_idle"] / 24),
        "sessions_in_last_week": np.minimum(counts["sessions_in_last_week"], 1),
        "hours_known": counts["hours_idle"] + counts["minutes_in_last_session"] / 60,
        "hours_before_last_session": NEVER_HOURS,
    }


def _lapsed(counts: np.ndarray) -> dict[str, float | np.ndarray]:
    return {
        "hours_idle": _LAPSED_HOURS,
        **{name: _LAPSED_HOURS / unit for name, unit in ABSENCE_FEATURES.items()},
        "hours_known": counts["hours_known"] + _LAPSED_HOURS,
        "sessions_in_last_week": 0,
        "recent_events": counts["events"] / (1 + _LAPSED_HOURS / 24),
    }


def _categories(history: History, events: np.ndarray, encoder: FeatureEncoder) -> np.ndarray:
    return last_marked(history.activity_starts, history.activities, encoder.category_of, events)
