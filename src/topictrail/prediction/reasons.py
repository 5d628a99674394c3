"""Reasons: facts about a visitor, without which the served model would give them a clearly lower score."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.events.schema import CHANNELS
from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.features import NEVER_HOURS, rfm_features
from topictrail.models.prediction.history import CART, CHECKOUT, MOST_EVENTS, PURCHASE, History, PredictionPoints
from topictrail.prediction.examples import DAY
from topictrail.prediction.features import (
    ABSENCE_FEATURES,
    CHANNEL_FEATURES,
    PURCHASE_FEATURES,
    FeatureEncoder,
    TargetEncodings,
)
from topictrail.workspace.summary import LAPSED_DAYS

_COLUMNS = ["reason", "reason_2"]
_LEAST_GAIN = 0.15
"""In log odds."""
_RECENT_DAYS, _LAPSED_HOURS, _LONG_MINUTES = 7, LAPSED_DAYS * 24, 3


class Fact(NamedTuple):
    holds: np.ndarray
    text: pl.Expr
    otherwise: Mapping[str, float | np.ndarray]
    """The features of a visitor who is the same but for this fact, before their logarithms are taken."""
    stop: np.ndarray | None = None
    """The event before which that visitor's pages end, if the fact shows in the pages too."""


def find_reasons(
    history: History,
    points: PredictionPoints,
    rows: np.ndarray,
    classifier: Classifier,
    encoder: FeatureEncoder,
    encodings: TargetEncodings,
) -> pl.DataFrame:
    """Return each visitor's two most telling reasons, from their whole history and their `rows` of features."""
    facts, odds = list(_facts(history, points, encoder)), classifier.log_odds(rows)
    given, count = np.full((len(rows), len(_COLUMNS)), -1), np.zeros(len(rows), np.intp)
    for number, fact in enumerate(facts):
        own = np.flatnonzero(fact.holds & (count < len(_COLUMNS)))
        changes = {name: np.log1p(np.broadcast_to(value, len(rows))[own]) for name, value in fact.otherwise.items()}
        if fact.stop is not None:
            before = PredictionPoints.of(points.first[own], fact.stop[own], points.as_of[own])
            changes |= encodings.page_features(encoder.activities(history, before)[1])
        changed = rows[own]
        for name, values in changes.items():
            changed[:, PURCHASE_FEATURES.index(name)] = values
        own = own[odds[own] - classifier.log_odds(changed) >= _LEAST_GAIN]
        given[own, count[own]] = number
        count[own] += 1
    return pl.DataFrame(given, _COLUMNS, orient="row").select(
        pl.coalesce(pl.when(pl.col(name) == number).then(fact.text) for number, fact in enumerate(facts)).alias(name)
        for name in _COLUMNS
    )


def _facts(history: History, points: PredictionPoints, encoder: FeatureEncoder) -> Iterator[Fact]:
    """Yield facts from the most telling to the least."""
    counts, last = rfm_features(history, points, encoder.gap), points.stop - 1

    def latest(kind: int) -> np.ndarray:
        """Return each visitor's last event of a kind, or -1."""
        events = np.r_[-1, np.flatnonzero(history.kind == kind)]
        found = events[np.searchsorted(events, points.stop) - 1]
        return np.where(found >= points.first, found, -1)

    def days_since(events: np.ndarray) -> np.ndarray:
        return points.as_of // DAY - history.time[events] // DAY

    def when(events: np.ndarray) -> pl.Expr:
        days = pl.lit(pl.Series(days_since(events)))
        return days.replace_strict({0: "today", 1: "yesterday"}, default=pl.format("{} days ago", days))

    def number(name: str) -> pl.Expr:
        return pl.lit(pl.Series(counts[name].astype(np.int32)))

    cart, checkout, purchase = map(latest, (CART, CHECKOUT, PURCHASE))

    steps = np.r_[np.flatnonzero(np.isin(history.kind, [CART, CHECKOUT])), len(history.kind)]
    began = np.maximum(steps[np.searchsorted(steps, np.maximum(points.first, purchase))], points.first + 1)
    # A checkout has a cart, so it is set against having neither.
    no_cart = {"carts": 0, "carts_in_last_session": 0, "carts_since_purchase": 0, "hours_since_cart": NEVER_HOURS}
    neither = no_cart | {
        "checkouts_since_purchase": 0,
        "checkouts_in_last_session": 0,
        "events_since_checkout": MOST_EVENTS,
    }
    neither |= {"hours_since_checkout": NEVER_HOURS, "hours_since_cart_or_checkout": NEVER_HOURS}
    yield Fact(
        (checkout > purchase) & (days_since(checkout) <= LAPSED_DAYS),
        pl.format("began checkout {}", when(checkout)),
        neither,
        began,
    )
    carted = pl.lit(_categories(history, cart, encoder)).fill_null("an item")
    is_in_the_cart = (cart > np.maximum(purchase, checkout)) & (days_since(cart) <= LAPSED_DAYS)
    yield Fact(is_in_the_cart, pl.format("carted {} {}", carted, when(cart)), neither, began)
    lately, one_visit = counts["sessions_in_last_week"], _one_visit(counts)
    yield Fact(lately > 1, pl.format("{} visits in the last 7 days", number("sessions_in_last_week")), one_visit)
    yield Fact((lately <= 1) & (counts["sessions"] > 1), pl.format("{} visits in all", number("sessions")), one_visit)
    no_purchase = {"sessions_with_purchase": 0, "hours_since_purchase": NEVER_HOURS}
    yield Fact(purchase >= 0, pl.lit("placed an order before"), no_purchase)
    yield Fact(days_since(last) < _RECENT_DAYS, pl.format("visited {}", when(last)), _lapsed(counts))
    minutes, glance = counts["minutes_in_last_session"], {"minutes_in_last_session": 0, "events_in_last_session": 1}
    yield Fact(
        minutes >= _LONG_MINUTES, pl.format("last visit took {} minutes", number("minutes_in_last_session")), glance
    )
    yield Fact(counts["searches"] > 0, pl.lit("has searched the shop"), {"searches": 0})
    channel = pl.lit(CHANNELS.categories.gather(history.channel[last]))
    yield Fact(last >= 0, pl.format("last came through {}", channel), dict.fromkeys(CHANNEL_FEATURES, 0))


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


def _categories(history: History, events: np.ndarray, encoder: FeatureEncoder) -> pl.Series:
    """Return the category of each event's page, which is that of its last activity to have one."""
    category = np.append(encoder.category_of[history.activities], -1)
    entries = np.r_[-1, np.flatnonzero(category >= 0)]
    entry = entries[np.searchsorted(entries, history.activity_starts[events + 1]) - 1]
    found = pl.Series(category[np.where(entry >= history.activity_starts[events], entry, -1)])
    return encoder.categories.gather(found.replace(-1, None))
