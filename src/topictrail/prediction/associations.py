"""Learn what activities and intents say of outcomes, by ridge regression and by counting."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from topictrail.models import recall
from topictrail.models.lanes import padded_rows
from topictrail.models.recall import History
from topictrail.prediction.examples import Examples
from topictrail.prediction.predictor import Associations, Lens
from topictrail.themes import commonest

FOLDS = 4
_MOST_ACTIVITIES = 1000
_MOST_HEADS = 24
_PURCHASE_RIDGE = 0.02
"""As a share of the examples' total weight."""
_CATEGORY_RIDGE = 4.0


class Observed(NamedTuple):
    """Examples with what was seen at each, and what came of it: 0 or 1, or a category."""

    examples: Examples
    mixes: np.ndarray
    outcome: np.ndarray

    @property
    def folds(self) -> np.ndarray:
        return self.examples.owner % FOLDS


def fit_associations(
    lens: Lens, history: History, buying: Observed, choosing: Observed, loadings: np.ndarray, categories: int
) -> list[Associations]:
    """One fit without each fold of visitors, then one with all.

    The scorers learn from the former: features fitted to the very examples that they describe would look
    better than they are.
    """
    activities = len(lens.category_of)
    presence, attention = _activity_rows(lens, history, buying)[1], _activity_rows(lens, history, choosing)[0]
    # Buyers are rare. Weighted up to a third, they shape the fit as much as they can.
    weights = buying.examples.weight
    bought = max(float(weights @ buying.outcome), 1e-9)
    weights = weights * np.where(buying.outcome, max((weights.sum() - bought) / bought / 2, 1), 1)
    weights = weights / max(weights.sum(), 1e-9)

    def of_purchase(features: csr_array | np.ndarray, penalty: float) -> list[np.ndarray]:
        return [fit[:-1, 0] for fit in _ridges(features, buying.outcome[:, None], weights, buying.folds, penalty)]

    seen = commonest(np.bincount(presence.indices, minlength=activities), _MOST_ACTIVITIES)
    by_activity = of_purchase(presence[:, seen], _PURCHASE_RIDGE)
    by_theme = of_purchase(presence @ loadings, _PURCHASE_RIDGE)
    by_intent = of_purchase(buying.mixes, _PURCHASE_RIDGE / 10)

    choice_weights = choosing.examples.weight / max(choosing.examples.weight.max(initial=0), 1e-9)
    orders = np.bincount(choosing.outcome, choice_weights, categories)
    heads = np.argsort(-orders, kind="stable")[: min(_MOST_HEADS, np.count_nonzero(orders))].astype(np.int32)
    head_of = np.full(categories, -1, np.int32)
    head_of[heads] = np.arange(len(heads))
    noticed = commonest(np.bincount(attention.indices, minlength=activities), _MOST_ACTIVITIES)
    by_head = _ridges(
        attention[:, noticed],
        choosing.outcome[:, None] == heads,
        choice_weights,
        choosing.folds,
        _CATEGORY_RIDGE,
    )

    fits = []
    for fold in range(FOLDS + 1):
        purchase = np.zeros((activities, 2))
        purchase[seen, 0], purchase[:, 1] = by_activity[fold], loadings @ by_theme[fold]
        head_by_activity = np.zeros((activities, max(len(heads), 1)), np.float32)
        head_by_activity[noticed, : len(heads)] = by_head[fold][:-1]
        counted = choice_weights * (choosing.folds != fold)
        popularity = np.bincount(choosing.outcome, counted, categories) / max(counted.sum(), 1e-9)
        together = (
            csr_array((counted, (choosing.outcome, np.arange(len(counted)))), (categories, len(counted)))
            @ choosing.mixes
        )
        affinity = (together + 2 * popularity[:, None]) / (together.sum(axis=0) + 2)
        intercepts = padded_rows(np.append(by_head[fold][-1], 0)[None, : max(len(heads), 1)])
        fits.append(
            Associations(
                padded_rows(purchase),
                by_intent[fold].astype(np.float32),
                heads,
                head_of,
                padded_rows(head_by_activity),
                intercepts,
                popularity.astype(np.float32),
                padded_rows(affinity),
            )
        )
    return fits


def _activity_rows(lens: Lens, history: History, observed: Observed) -> tuple[csr_array, csr_array]:
    """Attention and presence."""
    moments = observed.examples.moments
    starts, activities, *weights = recall.activities(history, moments, lens.gap, len(lens.category_of))
    attention, presence = (
        csr_array((values, activities, starts), (len(moments.first), len(lens.category_of))) for values in weights
    )
    return attention, presence


def _ridges(
    features: csr_array | np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    penalty: float,
) -> list[np.ndarray]:
    """Coefficients, then intercepts: without each fold, then with all. The folds' normal equations just add up."""
    width, grams, moments = features.shape[1], [], []
    for fold in range(FOLDS):
        rows = np.flatnonzero(folds == fold)
        part, weight = features[rows], weights[rows, None]
        weighted = part * weight.astype(np.float32)
        gram = weighted.T @ part
        sums = np.asarray(weighted.sum(axis=0))[:, None]
        grams.append(
            np.block([[gram if isinstance(gram, np.ndarray) else gram.toarray(), sums], [sums.T, weight.sum()]])
        )
        moments.append(np.vstack([weighted.T @ targets[rows].astype(np.float32), weight.T @ targets[rows]]))
    gram, moment = sum(grams) + np.diag([*[penalty] * width, 1e-4 * penalty]), sum(moments)
    systems = [
        *((gram - left, moment - right) for left, right in zip(grams, moments, strict=True)),
        (gram, moment),
    ]
    return [solve(left, right, assume_a="sym", check_finite=False) for left, right in systems]
