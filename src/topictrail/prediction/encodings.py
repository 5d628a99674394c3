"""Fit the target encodings: what activities and intents say of outcomes, by ridge regression and by counting."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from topictrail.models.prediction.history import History
from topictrail.models.sparse import commonest, document_frequencies
from topictrail.prediction.examples import Examples
from topictrail.prediction.features import FeatureEncoder, TargetEncodings

FOLDS = 4
_MOST_ACTIVITIES = 1000
_MOST_TOP_CATEGORIES = 24
_PURCHASE_RIDGE = 0.005
"""As a share of the examples' total weight."""
_CATEGORY_RIDGE = 4.0


class Labelled(NamedTuple):
    """Examples with the intent mix at each, and its outcome: 0 or 1, or a row of the categories bought."""

    examples: Examples
    mixes: np.ndarray
    outcome: np.ndarray | csr_array

    @property
    def folds(self) -> np.ndarray:
        return self.examples.visitor % FOLDS


def fit_encodings(
    encoder: FeatureEncoder, history: History, buying: Labelled, choosing: Labelled, loadings: np.ndarray
) -> list[TargetEncodings]:
    """Return one fit without each fold of visitors, then one with all. `loadings` are (activities, themes) weights.

    Classifiers are trained on the former: encodings fitted to the very examples that they describe would look
    better than they are.
    """
    activities = len(encoder.category_of)
    _, presence = encoder.activities(history, buying.examples.points)
    attention, _ = encoder.activities(history, choosing.examples.points)
    # Only the ends of sessions, since activities say nothing of the silence after them.
    weights = buying.examples.weight * (buying.examples.as_of == history.time[buying.examples.stop - 1])
    # Buyers are rare. Weighted up to a third, they shape the fit as much as they can.
    buyers = max(float(weights @ buying.outcome), 1e-9)
    weights = weights * np.where(buying.outcome, max((weights.sum() - buyers) / buyers / 2, 1), 1)
    weights = weights / max(weights.sum(), 1e-9)

    def of_purchase(features: csr_array | np.ndarray, penalty: float) -> list[np.ndarray]:
        return [fit[:-1, 0] for fit in _ridges(features, buying.outcome[:, None], weights, buying.folds, penalty)]

    seen = commonest(document_frequencies(presence), _MOST_ACTIVITIES)
    by_activity = of_purchase(presence[:, seen], _PURCHASE_RIDGE)
    by_theme = of_purchase(presence @ loadings, _PURCHASE_RIDGE)
    by_intent = of_purchase(buying.mixes, _PURCHASE_RIDGE / 2)

    choice_weights = choosing.examples.weight / max(choosing.examples.weight.max(initial=0), 1e-9)
    orders = choice_weights @ choosing.outcome
    top = np.argsort(-orders, kind="stable")[: min(_MOST_TOP_CATEGORIES, np.count_nonzero(orders))].astype(np.int32)
    noticed = commonest(document_frequencies(attention), _MOST_ACTIVITIES)
    is_top = csr_array(choosing.outcome)[:, top].toarray()
    by_top = _ridges(attention[:, noticed], is_top, choice_weights, choosing.folds, _CATEGORY_RIDGE)

    fits = []
    for fold in range(FOLDS + 1):
        purchase, category = np.zeros((activities, 2), np.float32), np.zeros((activities, len(top)), np.float32)
        purchase[seen, 0], purchase[:, 1] = by_activity[fold], loadings @ by_theme[fold]
        category[noticed] = by_top[fold][:-1]
        counted = choice_weights * (choosing.folds != fold)
        popularity = counted @ choosing.outcome / max(counted.sum(), 1e-9)
        mixes = counted[:, None] * choosing.mixes
        smoothed = (choosing.outcome.T @ mixes + 2 * popularity[:, None]) / (mixes.sum(axis=0) + 2)
        fits.append(
            TargetEncodings(
                purchase_by_activity=purchase,
                purchase_by_intent=by_intent[fold].astype(np.float32),
                top_categories=top,
                category_by_activity=category,
                category_intercepts=by_top[fold][-1].astype(np.float32),
                popularity=popularity.astype(np.float32),
                category_by_intent=smoothed.astype(np.float32),
            )
        )
    return fits


def _ridges(
    features: csr_array | np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray, penalty: float
) -> list[np.ndarray]:
    """Fit ridge regressions without each fold, then with all. Each has one row a feature, then the intercepts."""
    width, grams, moments = features.shape[1], [], []
    for fold in range(FOLDS):
        rows = np.flatnonzero(folds == fold)
        part, weight = features[rows], weights[rows, None]
        weighted = part * weight.astype(np.float32)
        gram = weighted.T @ part
        sums = np.asarray(weighted.sum(axis=0))[:, None]
        dense = gram if isinstance(gram, np.ndarray) else gram.toarray()
        grams.append(np.block([[dense, sums], [sums.T, weight.sum()]]))
        moments.append(np.vstack([weighted.T @ targets[rows].astype(np.float32), weight.T @ targets[rows]]))
    gram, moment = sum(grams) + np.diag([*[penalty] * width, 1e-4 * penalty]), sum(moments)
    systems = [*((gram - left, moment - right) for left, right in zip(grams, moments, strict=True)), (gram, moment)]
    return [solve(left, right, assume_a="sym", check_finite=False) for left, right in systems]
