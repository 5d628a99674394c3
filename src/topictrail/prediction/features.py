"""Turn visitors' events into named features. Training, the backtest, batch scoring and HTTP all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.events.activities import category_activity
from topictrail.events.schema import CHANNELS
from topictrail.models.prediction.features import (
    CHECKOUT_FEATURES,
    INTEREST_FEATURES,
    RFM_FEATURES,
    candidate_features,
    checkout_features,
    rfm_features,
)
from topictrail.models.prediction.history import HOUR, History, PredictionPoints, decayed_activities, recent_sessions
from topictrail.models.ttm.inference import MixTracker
from topictrail.readers.distinct import map_distinct, positions

CHANNEL_FEATURES = {
    "from_an_ad": "^Paid|^Display|^Cross",
    "from_a_message": "^Email|^SMS|^Mobile",
    "from_a_search": "^Organic (?:Search|Shopping)",
    "from_social_media": "^Organic (?:Social|Video)",
    "from_another_site": "^Referral|^Affiliates|^Audio",
}
"""The last session's channel, in a few groups, since most channels bring too few orders to learn from."""
_IN_GROUP = {name: CHANNELS.categories.str.contains(group).to_numpy() for name, group in CHANNEL_FEATURES.items()}
ABSENCE_FEATURES = {"weeks_idle": 7 * 24, "months_idle": 30 * 24}
"""With their units in hours. Interest fades faster in a long absence than the logarithm of the hours says."""
PURCHASE_FEATURES = (
    *RFM_FEATURES,
    "pages_seen",  # what their activities say of a purchase
    "themes",  # the same, by way of the activities' themes
    "distinct_activities",
    "intent",  # what their intent mix says of a purchase
    "intent_certainty",  # the largest share in that mix
    *ABSENCE_FEATURES,
    "morning",  # this and the next place the last event on the clock, which differs between a shop's markets
    "night",
    "weekend",
    *CHECKOUT_FEATURES,
    *CHANNEL_FEATURES,
)
_CONTEXT = ("hours_idle", "events_in_last_session", "carts_since_purchase", "hours_since_purchase")
CATEGORY_FEATURES = (
    *INTEREST_FEATURES,
    "popularity",  # the category's share of orders
    "activities",  # its chance, given the visitor's activities
    "intent",  # its chance, given their intent mix
    "orders_per_view",
    *_CONTEXT,
)
SUGGESTIONS = 3
_FOREVER = 2**62
_RARE = 0.002


class TargetEncodings(NamedTuple):
    """What activities and intents say of outcomes. They reduce thousands of sparse columns to a few dense features."""

    purchase_by_activity: np.ndarray  # (activities, 2): directly, and by way of the themes
    purchase_by_intent: np.ndarray  # (intents,)
    top_categories: np.ndarray  # the commonest, which each get a column in the next two
    category_by_activity: np.ndarray  # (activities, top categories)
    category_intercepts: np.ndarray
    popularity: np.ndarray  # (categories,)
    category_by_intent: np.ndarray  # (categories, intents)

    def page_features(self, presence: csr_array) -> dict[str, np.ndarray]:
        pages_seen, themes = (presence @ self.purchase_by_activity).T
        return {"pages_seen": pages_seen, "themes": themes, "distinct_activities": np.log1p(np.diff(presence.indptr))}

    def widened(self, encoder: FeatureEncoder) -> TargetEncodings:
        """Return the encodings with zeros for the activities and categories that the `encoder` has learned since."""
        if not (categories := len(encoder.categories) - len(self.popularity)):
            return self
        terms = len(encoder.terms) - len(self.purchase_by_activity)
        return self._replace(
            purchase_by_activity=np.pad(self.purchase_by_activity, ((0, terms), (0, 0))),
            category_by_activity=np.pad(self.category_by_activity, ((0, terms), (0, 0))),
            popularity=np.pad(self.popularity, (0, categories)),
            category_by_intent=np.pad(self.category_by_intent, ((0, categories), (0, 0))),
        )


class Features(NamedTuple):
    purchase: np.ndarray  # (points, PURCHASE_FEATURES)
    candidates: np.ndarray  # (points, slots): the categories to rank, padded with -1
    category: np.ndarray  # (candidates, CATEGORY_FEATURES), for each point's candidates in turn


@dataclass(frozen=True)
class FeatureEncoder:
    """The part of a predictor that is fitted without outcomes. The activities that the intents model come first."""

    terms: pl.Series
    categories: pl.Series
    gap: int
    category_of: np.ndarray  # each activity's category, or -1
    exposure: np.ndarray  # each category's share of views
    components: np.ndarray  # (intents, modelled activities)
    prior: np.ndarray  # (intents,)
    persistence: float
    intent_ids: np.ndarray

    @cached_property
    def _tracker(self) -> MixTracker:
        return MixTracker(self.components, self.prior)

    def with_categories(self, categories: pl.Series) -> FeatureEncoder:
        """Return an encoder that also knows these categories, each by the activity that names it."""
        new = categories.filter(~categories.is_in(self.categories.implode())).unique(maintain_order=True)
        if new.is_empty():
            return self
        names = map_distinct(new, category_activity, pl.String)
        terms = pl.concat([self.terms, names]).unique(maintain_order=True)
        category_of = np.pad(self.category_of, (0, len(terms) - len(self.terms)), constant_values=-1)
        firsts = names.arg_unique().to_numpy()
        places = positions(names.gather(firsts), terms)
        category_of[places] = np.where(category_of[places] < 0, len(self.categories) + firsts, category_of[places])
        categories, exposure = pl.concat([self.categories, new]), np.pad(self.exposure, (0, len(new)))
        return replace(self, terms=terms, categories=categories, category_of=category_of, exposure=exposure)

    def mixes(self, history: History, points: PredictionPoints, as_lda: bool = False) -> np.ndarray:
        """Return (points, intents) mixes, tracked across sessions, or zeros. LDA takes all the sessions as one."""
        gap = _FOREVER if as_lda else self.gap
        sessions = recent_sessions(history, points, gap, self.components.shape[1], self.persistence)
        return self._tracker.last_mixes(sessions, len(points.first))

    def activities(self, history: History, points: PredictionPoints) -> tuple[csr_array, csr_array]:
        """Return (points, activities) attention and presence, as `decayed_activities` defines them."""
        shape = len(points.first), len(self.category_of)
        starts, columns, attention, presence = decayed_activities(history, points, self.gap, shape[1])
        return csr_array((attention, columns, starts), shape), csr_array((presence, columns, starts), shape)

    def encode(self, history: History, points: PredictionPoints, mixes: np.ndarray, known: TargetEncodings) -> Features:
        attention, presence = self.activities(history, points)
        rfm = _logarithms(rfm_features(history, points, self.gap))
        purchase = rfm | known.page_features(presence)
        purchase |= {
            # Not a matrix product, whose rounding depends on how many points are scored together.
            "intent": (mixes * known.purchase_by_intent).sum(axis=1),
            "intent_certainty": mixes.max(axis=1),
        }
        last = history.time[points.stop - 1] / HOUR
        idle, clock = points.as_of / HOUR - last, last % 24 * np.pi / 12
        purchase |= {name: np.log1p(idle / unit) for name, unit in ABSENCE_FEATURES.items()}
        purchase |= {"morning": np.sin(clock), "night": np.cos(clock), "weekend": (last // 24 + 3) % 7 >= 5}
        purchase |= _logarithms(checkout_features(history, points, self.gap))
        purchase |= {name: marks[history.channel[points.stop - 1]] for name, marks in _IN_GROUP.items()}

        top, top_scores = known.top_categories, attention @ known.category_by_activity + known.category_intercepts
        likeliest = top[np.argsort(-top_scores, axis=1, kind="stable")[:, :SUGGESTIONS]]
        suggested = np.hstack([likeliest, np.broadcast_to(top[:SUGGESTIONS], likeliest.shape)])
        candidates, interest = candidate_features(history, points, self.gap, self.category_of, suggested)
        point, chosen = np.nonzero(candidates >= 0)[0], candidates[candidates >= 0]
        column_of = np.full(len(known.popularity), -1)
        column_of[top] = np.arange(len(top))
        popularity, is_top = known.popularity[chosen], column_of[chosen] >= 0
        # Of a category that is newer than the encodings, nothing is known but the visitor's own attention.
        by_activities = np.where(popularity + self.exposure[chosen] > 0, popularity, interest["share_of_attention"])
        by_activities[is_top] = top_scores[point[is_top], column_of[chosen[is_top]]]
        category = _logarithms(interest) | {name: rfm[name][point] for name in _CONTEXT}
        category |= {
            "popularity": popularity,
            "activities": by_activities,
            "intent": np.einsum("ij,ij->i", mixes[point], known.category_by_intent[chosen]),
            "orders_per_view": np.log((popularity + _RARE) / (self.exposure[chosen] + _RARE)),
        }
        return Features(_matrix(purchase, PURCHASE_FEATURES), candidates, _matrix(category, CATEGORY_FEATURES))


def _logarithms(records: np.ndarray) -> dict[str, np.ndarray]:
    """Return log(1 + x) of each field of a record array. NumPy's `log1p` is several times slower than its `log`."""
    names = records.dtype.names or ()
    return dict(zip(names, np.log(records.view(np.float32).reshape(-1, len(names)) + 1).T, strict=True))


def _matrix(columns: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    return np.stack([columns[name] for name in names], axis=1, dtype=np.float32)
