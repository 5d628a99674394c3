"""Reasons: facts about a visitor, without which the served model would give them a clearly lower score."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.events.schema import CHANNELS
from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.features import NEVER_HOURS, rfm_features
from topictrail.models.prediction.history import CART, CHECKOUT, MOST_EVENTS, PURCHASE, History, PredictionPoints
from topictrail.prediction.examples import DAY, LAPSED_DAYS
from topictrail.prediction.features import ABSENCE_FEATURES, CHANNEL_FEATURES, PURCHASE_FEATURES, FeatureEncoder

REASONS = 2
_LEAST_GAIN = 0.15
"""In log odds."""
_RECENT_DAYS, _LAPSED_HOURS, _LONG_MINUTES = 7, LAPSED_DAYS * 24, 3


class Fact(NamedTuple):
    holds: np.ndarray
    text: pl.Expr
    otherwise: Mapping[str, float | np.ndarray]
    """The features of a visitor who is the same but for this fact, before their logarithms are taken."""


def find_reasons(
    history: History, points: PredictionPoints, rows: np.ndarray, classifier: Classifier, encoder: FeatureEncoder
) -> pl.DataFrame:
    """Return each visitor's strongest reasons, from their whole history and their `rows` of features."""
    facts, odds = list(_facts(history, points, encoder)), classifier.log_odds(rows)
    gains = np.zeros((len(rows), len(facts)), np.float32)
    for column, fact in enumerate(facts):
        changed = rows[fact.holds]
        for name, value in fact.otherwise.items():
            changed[:, PURCHASE_FEATURES.index(name)] = np.log1p(np.broadcast_to(value, len(rows))[fact.holds])
        gains[fact.holds, column] = odds[fact.holds] - classifier.log_odds(changed)
    best = np.argsort(-gains, axis=1, kind="stable")[:, :REASONS]
    best[np.take_along_axis(gains, best, 1) < _LEAST_GAIN] = -1
    ranks = pl.DataFrame(best, ["reason", "reason_2"], orient="row")
    return ranks.select(
        pl.coalesce(pl.when(pl.col(rank) == column).then(fact.text) for column, fact in enumerate(facts)).alias(rank)
        for rank in ranks.columns
    )


def _facts(history: History, points: PredictionPoints, encoder: FeatureEncoder) -> Iterator[Fact]:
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
    has_cart, has_checkout = cart > purchase, checkout > purchase

    def hours_since(events: np.ndarray, holds: np.ndarray) -> np.ndarray:
        return np.where(holds, (points.as_of - history.time[events]) * 24 / DAY, NEVER_HOURS)

    no_checkout = {"checkouts_since_purchase": 0, "checkouts_in_last_session": 0, "hours_since_checkout": NEVER_HOURS}
    no_checkout |= {"events_since_checkout": MOST_EVENTS}
    yield Fact(
        has_checkout,
        pl.format("began checkout {}", when(checkout)),
        {**no_checkout, "hours_since_cart_or_checkout": hours_since(cart, has_cart)},
    )
    no_cart = {"carts": 0, "carts_in_last_session": 0, "carts_since_purchase": 0, "hours_since_cart": NEVER_HOURS}
    carted = pl.lit(_categories(history, cart, encoder)).fill_null("an item")
    yield Fact(
        has_cart,
        pl.format("carted {} {}", carted, when(cart)),
        {**no_cart, "hours_since_cart_or_checkout": hours_since(checkout, has_checkout)},
    )
    lately, one_visit = counts["sessions_in_last_week"], _one_visit(counts)
    yield Fact(lately > 1, pl.format("{} visits in the last 7 days", number("sessions_in_last_week")), one_visit)
    yield Fact((lately <= 1) & (counts["sessions"] > 1), pl.format("{} visits in all", number("sessions")), one_visit)
    yield Fact(days_since(last) < _RECENT_DAYS, pl.format("visited {}", when(last)), _lapsed(counts))
    minutes, glance = counts["minutes_in_last_session"], {"minutes_in_last_session": 0, "events_in_last_session": 1}
    yield Fact(
        minutes >= _LONG_MINUTES, pl.format("last visit took {} minutes", number("minutes_in_last_session")), glance
    )
    no_purchase = {"sessions_with_purchase": 0, "hours_since_purchase": NEVER_HOURS}
    yield Fact(purchase >= 0, pl.lit("has ordered before"), no_purchase)
    yield Fact(counts["searches"] > 0, pl.lit("has searched the shop"), {"searches": 0})
    channel = pl.lit(CHANNELS.categories.gather(history.channel[last]))
    yield Fact(last >= 0, pl.format("last came through {}", channel), dict.fromkeys(CHANNEL_FEATURES, 0))


def _one_visit(counts: np.ndarray) -> dict[str, float | np.ndarray]:
    return {
        "sessions": 1,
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
