"""Every way of predicting that the backtest compares. Each yields a Scorer, so whichever wins can be served."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from topictrail.models.compiling import one_openmp_thread
from topictrail.models.recall import HABITS
from topictrail.models.scorer import DEPTH, Scorer
from topictrail.prediction.predictor import CATEGORY_FEATURES, PURCHASE_FEATURES, REASONS

FULL, NO_INTENTS, LDA = "topictrail", "topictrail without intents", "LDA"
_LEAST_OF_EACH = 10
_TREES = 80
_LEVELS = 80


class Lesson(NamedTuple):
    """Rows of features to learn from."""

    names: Sequence[str]
    rows: np.ndarray
    outcome: np.ndarray
    weight: np.ndarray
    seed: int

    def columns(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self.names.index(name) for name in names])

    @property
    def relative_weight(self) -> np.ndarray:
        """With a positive example at about one, so that penalties mean the same whatever was sampled."""
        return self.weight / self.weight[self.outcome > 0].mean()

    @property
    def too_small(self) -> bool:
        return not _LEAST_OF_EACH <= np.count_nonzero(self.outcome) <= len(self.outcome) - _LEAST_OF_EACH


def base_rate(lesson: Lesson) -> Scorer:
    rate = (lesson.weight @ lesson.outcome + 0.5) / (lesson.weight.sum() + 1)
    return Scorer.linear(np.append(np.zeros(len(lesson.names)), logit(rate)))


def logistic(lesson: Lesson, names: Sequence[str]) -> Scorer:
    columns = lesson.columns(names)
    return _logistic(lesson, np.eye(len(lesson.names))[:, columns])


def boosted(lesson: Lesson, names: Sequence[str]) -> Scorer:
    if lesson.too_small:
        return base_rate(lesson)
    columns = lesson.columns(names)
    model = HistGradientBoostingClassifier(
        learning_rate=0.07,
        max_iter=_TREES,
        max_depth=DEPTH,
        min_samples_leaf=40,
        l2_regularization=5,
        max_features=0.5,
        max_bins=_LEVELS,
        early_stopping=False,
        random_state=lesson.seed,
    )
    with one_openmp_thread():
        model.fit(_coarse(lesson.rows[:, columns], lesson.outcome), lesson.outcome, lesson.relative_weight)
    return Scorer.boosted(model, columns, len(lesson.names))


def blend(lesson: Lesson, names: Sequence[str]) -> Scorer:
    """Trees find interactions; the logistic half steadies them where orders are few."""
    return boosted(lesson, names).blended(logistic(lesson, names), 0.5)


def purchase_blend(lesson: Lesson, names: Sequence[str]) -> Scorer:
    """The pages seen get a vote of their own: cart and visit counts shift with the season and with tracking."""
    return blend(lesson, names).blended(logistic(lesson, ["pages seen", "hours idle"]), 0.4)


def rule(lesson: Lesson, name: str) -> Scorer:
    """Rank by one feature, and ties by popularity. Only the probabilities are learned, so the order stands."""
    direction = np.zeros((len(lesson.names), 1))
    direction[lesson.names.index("popularity")] = 1e-3 if name == "intent" else 0.25
    direction[lesson.names.index(name)] = 1
    scorer = _logistic(lesson, direction)
    if scorer.weights[lesson.names.index(name)] > 0:
        return scorer
    return Scorer.linear(np.append(direction, base_rate(lesson).weights[-1]))


def explanation(lesson: Lesson) -> np.ndarray:
    """See `Predictor.explanation`."""
    weights = logistic(lesson, lesson.names).weights[:-1]
    parts = weights[:, None] * np.array([[name in group for group in REASONS.values()] for name in lesson.names])
    average = lesson.weight @ lesson.rows / max(lesson.weight.sum(), 1e-9)
    return np.vstack([parts, -average @ parts]).astype(np.float32)


def _coarse(rows: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Each value at the nearest of a few quantiles. Left to find weighted ones, the booster spends most of its time so.

    Half are the positives' quantiles, since they are rare and lie in the tails.
    """
    samples = (part[:: 1 + len(part) // 20_000] for part in (rows, rows[outcome > 0]))
    levels = np.vstack(
        [np.quantile(part, np.linspace(0, 1, _LEVELS // 2), axis=0, method="nearest") for part in samples]
    )
    columns = zip(rows.T, map(np.unique, levels.T), strict=True)
    return np.column_stack([kept[np.searchsorted((kept[1:] + kept[:-1]) / 2, values)] for values, kept in columns])


def _logistic(lesson: Lesson, directions: np.ndarray) -> Scorer:
    if lesson.too_small:
        return base_rate(lesson)
    inputs = lesson.rows @ directions
    centre, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    model = LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-6)
    model.fit((inputs - centre) / scale, lesson.outcome, lesson.relative_weight)
    slopes = model.coef_[0] / scale
    return Scorer.linear(np.append(directions @ slopes, model.intercept_[0] - slopes @ centre), lesson.rows)


def _without_intents(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.startswith("intent")]


Contender = Callable[[Lesson], Scorer]
PURCHASE: dict[str, Contender] = {
    FULL: partial(purchase_blend, names=PURCHASE_FEATURES),
    NO_INTENTS: partial(purchase_blend, names=_without_intents(PURCHASE_FEATURES)),
    "recency and frequency, logistic": partial(logistic, names=HABITS),
    "recency and frequency, boosted": partial(boosted, names=HABITS),
}
CATEGORY: dict[str, Contender] = {
    FULL: partial(blend, names=CATEGORY_FEATURES),
    NO_INTENTS: partial(blend, names=_without_intents(CATEGORY_FEATURES)),
    "commonest category": partial(rule, name="popularity"),
    "last viewed": partial(rule, name="last viewed"),
    "most viewed": partial(rule, name="most viewed"),
    "last carted": partial(rule, name="last carted"),
    LDA: partial(rule, name="intent"),
}
