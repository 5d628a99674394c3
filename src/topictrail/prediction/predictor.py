"""Scores as of a moment, from the visitor's past alone. Training, batch scoring and HTTP all come through here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topictrail.models import recall
from topictrail.models.mixes import carry_mixes
from topictrail.models.products import gather_rows
from topictrail.models.ranking import describe_candidates, suggest, top_candidates
from topictrail.models.recall import History, Moments
from topictrail.models.scorer import Scorer
from topictrail.workspace.batches import read

TOP = 3
PURCHASE_FEATURES = (
    *recall.HABITS,
    "pages seen",
    "themes",
    "distinct activities",
    "intent",
    "intent certainty",
)
_CONTEXT = ("hours idle", "events in last session", "carts since purchase", "hours since purchase")
_CONTEXT_COLUMNS = np.array([PURCHASE_FEATURES.index(name) for name in _CONTEXT])
_CLOCKS = np.flatnonzero([name.startswith("hours") for name in _CONTEXT])
CATEGORY_FEATURES = (*recall.INTEREST, "popularity", "activities", "intent", "orders a view", *_CONTEXT)
REASONS = {
    "visited recently": ("hours idle", "recent events", "sessions in last week"),
    "keeps coming back": ("hours known", "sessions", "hours before last session"),
    "long visits": (
        "events",
        "events in last session",
        "minutes in last session",
        "events since purchase",
        "distinct activities",
        "searches",
    ),
    "added to the cart": ("carts", "carts in last session", "carts since purchase", "hours since cart"),
    "has bought before": ("sessions with a purchase", "hours since purchase"),
    "pages that buyers see": ("pages seen", "themes"),
    "an intent that buys": ("intent", "intent certainty"),
}
_NO_PRIOR = np.zeros(len(REASONS), np.float32)
_FOREVER = 2**62
_BANDS = np.float32(3) ** np.arange(9, dtype=np.float32) - 1


class Lens(NamedTuple):
    """How events are seen, before any outcome is known. Activities that the intents model come first."""

    gap: int
    category_of: np.ndarray  # of each activity, or -1
    exposure: np.ndarray  # each category's share of views
    profiles: np.ndarray  # (modelled activities, intents), padded
    prior: np.ndarray  # (1, intents), padded
    persistence: float
    intent_ids: np.ndarray
    banded: bool = True

    def mixes(self, history: History, moments: Moments, as_lda: bool = False) -> np.ndarray:
        """The intent mix carried across sessions; zeros where nothing is known. LDA takes them all as one."""
        mixes = np.zeros((len(moments.first), self.prior.shape[1]), np.float32)
        gap = _FOREVER if as_lda else self.gap
        visits = recall.sessions(history, moments, gap, len(self.profiles), self.persistence)
        carry_mixes(*visits, self.profiles, self.prior, mixes)
        return mixes


class Associations(NamedTuple):
    """What activities and intents say of outcomes, boiled down to a few features for the scorers."""

    purchase_by_activity: np.ndarray  # (activities, 8): directly, and by way of the themes
    purchase_by_intent: np.ndarray
    heads: np.ndarray  # the commonest categories, which each get a column below
    head_of: np.ndarray
    head_by_activity: np.ndarray  # (activities, heads), padded
    head_intercepts: np.ndarray  # (1, heads), padded
    popularity: np.ndarray
    affinity: np.ndarray  # (categories, intents), padded: the chance of a category, given an intent


class Evidence(NamedTuple):
    purchase: np.ndarray  # (moments, PURCHASE_FEATURES)
    starts: np.ndarray  # of each moment's candidates
    candidates: np.ndarray
    category: np.ndarray  # (candidates, CATEGORY_FEATURES)


class Outlook(NamedTuple):
    """The costly part of a score. It changes only with a visitor's events, and with hours `in_bands`."""

    seen: np.ndarray  # the PURCHASE_FEATURES that are not habits
    categories: np.ndarray
    category_probabilities: np.ndarray
    intent: np.ndarray


class Scores(NamedTuple):
    purchase_probability: np.ndarray
    categories: np.ndarray  # (moments, TOP), -1 where there is none
    category_probabilities: np.ndarray
    intent: np.ndarray  # -1 where nothing is known
    reasons: np.ndarray  # (moments, 2) positions in REASONS, -1 where there is none


def in_bands(hours: np.ndarray) -> np.ndarray:
    """Rounded down to 0, 2, 8, 26, 80, 242 and so on, which is how the category's scorer sees the time that passes."""
    return _BANDS[_BANDS.searchsorted(hours.astype(np.float32), "right") - 1]


def gather_evidence(lens: Lens, known: Associations, history: History, moments: Moments, mixes: np.ndarray) -> Evidence:
    count, habits = len(moments.first), len(recall.HABITS)
    past = (history, moments, lens.gap)
    starts, activities, attention, presence = recall.activities(*past, len(lens.category_of))

    purchase = np.empty((count, len(PURCHASE_FEATURES)), np.float32)
    counted = recall.habits(history.time, history.kind, moments, lens.gap)
    context = counted.take(_CONTEXT_COLUMNS, axis=1)
    if lens.banded:
        context[:, _CLOCKS] = in_bands(context[:, _CLOCKS])
    purchase[:, :habits] = _log1p(counted)
    by_activity = np.zeros((count, known.purchase_by_activity.shape[1]), np.float32)
    gather_rows(starts, activities, presence, known.purchase_by_activity, by_activity)
    purchase[:, habits : habits + 2] = by_activity[:, :2]
    purchase[:, -3] = np.log1p(starts[1:] - starts[:-1])
    # Not a matrix product, whose rounding depends on how many moments are scored together.
    purchase[:, -2] = (mixes * known.purchase_by_intent).sum(axis=1)
    purchase[:, -1] = mixes.max(axis=1)

    head_scores = known.head_intercepts.repeat(count, axis=0)
    gather_rows(starts, activities, attention, known.head_by_activity, head_scores)
    starts, candidates, interest = recall.interests(*past, lens.category_of, suggest(head_scores, known.heads, TOP))
    category = np.empty((len(candidates), len(CATEGORY_FEATURES)), np.float32)
    category[:, : len(recall.INTEREST)] = _log1p(interest)
    learned = category[:, len(recall.INTEREST) :]
    describe_candidates(
        starts,
        candidates,
        head_scores,
        known.head_of,
        known.popularity,
        lens.exposure,
        mixes,
        known.affinity,
        learned,
    )
    category[:, -len(_CONTEXT) :] = _log1p(context).repeat(starts[1:] - starts[:-1], axis=0)
    return Evidence(purchase, starts, candidates, category)


@dataclass(frozen=True)
class Predictor:
    terms: pl.Series
    categories: pl.Series
    lens: Lens
    associations: Associations
    purchase: Scorer
    category: Scorer
    explanation: np.ndarray
    """(features + 1, reasons): each reason's part in a logistic model's log odds, against the average visitor."""
    as_lda: bool

    def outlook(self, history: History, moments: Moments) -> Outlook:
        mixes = self.lens.mixes(history, moments)
        evidence = gather_evidence(self.lens, self.associations, history, moments, mixes)
        seen = evidence.purchase[:, len(recall.HABITS) :]
        if self.as_lda:
            evidence = gather_evidence(
                self.lens, self.associations, history, moments, self.lens.mixes(history, moments, True)
            )
        categories, chances = top_candidates(
            evidence.starts, evidence.candidates, self.category(evidence.category), self.associations.popularity, TOP
        )
        intent = np.where(seen[:, -1] > 0, self.lens.intent_ids[mixes.argmax(axis=1)], -1)
        return Outlook(seen.copy(), categories, chances, intent)

    def score(self, time: np.ndarray, kind: np.ndarray, moments: Moments, outlook: Outlook) -> Scores:
        purchase = np.concatenate([_log1p(recall.habits(time, kind, moments, self.lens.gap)), outlook.seen], axis=1)
        low, high = self.purchase.bounds
        parts = np.minimum(np.maximum(purchase, low), high) @ self.explanation[:-1] + self.explanation[-1]
        reasons, lifts = top_candidates(*_as_candidates(parts), _NO_PRIOR, 2)
        return Scores(self.purchase(purchase), *outlook[1:], np.where(lifts > 0, reasons, -1))

    def save(self, folder: Path) -> None:
        self.terms.to_frame("term").write_parquet(folder / "terms.parquet")
        self.categories.to_frame("category").write_parquet(folder / "categories.parquet")
        arrays = {f"{part}.{name}": value for part in _PARTS for name, value in getattr(self, part)._asdict().items()}
        np.savez(
            folder / "predictor.npz",
            allow_pickle=False,
            explanation=self.explanation,
            as_lda=self.as_lda,
            **arrays,
        )

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        with np.load(folder / "predictor.npz", allow_pickle=False) as archive:
            arrays = {name: value if value.ndim else value.item() for name, value in archive.items()}
        arrays.setdefault("lens.banded", False)  # A stored predictor must see what it was trained on.
        parts = {part: kind(*(arrays[f"{part}.{name}"] for name in kind._fields)) for part, kind in _PARTS.items()}
        terms, categories = (
            read(folder / "terms.parquet")["term"],
            read(folder / "categories.parquet")["category"],
        )
        return cls(terms, categories, **parts, explanation=arrays["explanation"], as_lda=arrays["as_lda"])


_PARTS: dict[str, Any] = {"lens": Lens, "associations": Associations, "purchase": Scorer, "category": Scorer}


def _log1p(table: np.ndarray) -> np.ndarray:
    """In place. NumPy's own is several times slower, having no vector form on most machines."""
    table += 1
    return np.log(table, out=table)


def _as_candidates(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's reasons, to be ranked as candidates are. A part under a fifth of a log odd is no reason."""
    reasons = parts.shape[1]
    starts = np.arange(0, parts.size + 1, reasons, dtype=np.int32)
    return (
        starts,
        np.arange(parts.size, dtype=np.int32) % reasons,
        np.maximum(parts - np.float32(0.2), 0).ravel(),
    )
