"""Gradient-boosted trees for a binary outcome, from histograms of binned features (Ke and others, 2017).

scikit-learn's booster grows each node in Python, which for trees this small took a quarter of a small shop's run.
"""

import numpy as np
from scipy.special import logit

from topictrail.models.compiling import kernel
from topictrail.models.prediction.classifier import DEPTH, SPLITS, Classifier

TREES, RATE, RIDGE, LEAST_IN_A_LEAF = 80, 0.07, 5.0, 40
_BINS = 80
_GRADIENT, _HESSIAN, _COUNT = range(3)


def boost(
    rows: np.ndarray, columns: np.ndarray, outcome: np.ndarray, weight: np.ndarray, seed: int, share: float = 0.5
) -> Classifier:
    """Fit trees to some `columns` of the rows. Each split chooses among a random `share` of those."""
    edges, bins = _binned(rows[:, columns], outcome)
    draws = np.random.default_rng(seed).random((TREES, SPLITS, len(columns)))
    choices = np.ascontiguousarray(draws.argsort(axis=2)[:, :, : int(np.ceil(share * len(columns)))])
    start = float(logit(np.average(outcome, weights=weight)))
    features, cuts, leaves = _grow(bins, outcome.astype(np.float64), weight.astype(np.float64), start, choices)
    intercept = Classifier.linear(np.append(np.zeros(rows.shape[1]), start))
    return intercept._replace(
        features=columns[features].astype(np.int32), thresholds=edges[features, cuts], leaves=leaves
    )


def _binned(rows: np.ndarray, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (features, bins) upper edges, and each value's bin. A bin holds what is nearest to one quantile.

    Half are the positives' quantiles, since they are rare and lie in the tails.
    """
    samples = (part[:: 1 + len(part) // 20_000] for part in (rows, rows[outcome > 0]))
    quantiles = np.linspace(0, 1, _BINS // 2)
    levels = np.vstack([np.quantile(part, quantiles, axis=0, method="nearest") for part in samples])
    edges, bins = np.full((rows.shape[1], _BINS), np.inf, np.float32), np.empty(rows.shape, np.uint8)
    for feature, kept in enumerate(map(np.unique, levels.T)):
        edges[feature, : len(kept) - 1] = (kept[1:] + kept[:-1]) / 2
        bins[:, feature] = edges[feature, : len(kept) - 1].searchsorted(rows[:, feature])
    return edges, bins


@kernel
def _grow(
    bins: np.ndarray, outcome: np.ndarray, weight: np.ndarray, start: float, choices: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each split's feature and last bin on the left, and the leaves. Trees grow a level at a time."""
    features, cuts = np.zeros((TREES, SPLITS), np.int64), np.zeros((TREES, SPLITS), np.int64)
    leaves, odds = np.zeros((TREES, SPLITS + 1), np.float32), np.full(len(bins), np.exp(start))
    node, gradient, hessian = np.zeros(len(bins), np.uint8), np.empty(len(bins)), np.empty(len(bins))
    sums, totals = np.zeros((SPLITS, bins.shape[1], _BINS, 4)), np.zeros((2 * SPLITS + 1, 3))
    is_summed, factors = np.full(2 * SPLITS + 1, True), np.ones(2 * SPLITS + 1)
    for tree in range(TREES):
        for row in range(len(bins)):
            odds[row] *= factors[node[row]]
            chance, node[row] = odds[row] / (1 + odds[row]), 0
            gradient[row], hessian[row] = weight[row] * (chance - outcome[row]), weight[row] * chance * (1 - chance)
        sums.fill(0)
        for level in range(DEPTH):
            _add_rows(bins, node, is_summed, gradient, hessian, sums)
            for at in range(2**level - 1, 2 ** (level + 1) - 1):
                if not is_summed[at]:  # The larger of two siblings is its parent less the smaller.
                    np.subtract(sums[(at - 1) // 2], sums[at + 1 if at % 2 else at - 1], sums[at])
                left, right = totals[2 * at + 1], totals[2 * at + 2]
                features[tree, at], cuts[tree, at] = _best_split(sums[at], choices[tree, at], left, right)
                is_summed[2 * at + 1], is_summed[2 * at + 2] = (
                    left[_COUNT] < right[_COUNT],
                    left[_COUNT] >= right[_COUNT],
                )
            for row in range(len(bins)):
                own = node[row]
                node[row] = 2 * own + 1 + (bins[row, features[tree, own]] > cuts[tree, own])
        for leaf in range(SPLITS + 1):
            leaves[tree, leaf] = -RATE * totals[SPLITS + leaf, _GRADIENT] / (totals[SPLITS + leaf, _HESSIAN] + RIDGE)
            factors[SPLITS + leaf] = np.exp(leaves[tree, leaf])
    return features, cuts, leaves


@kernel
def _add_rows(
    bins: np.ndarray,
    node: np.ndarray,
    is_summed: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(bins)):
        own, slope, curvature = node[row], gradient[row], hessian[row]
        for feature in range(bins.shape[1] if is_summed[own] else 0):
            bin = bins[row, feature]
            sums[own, feature, bin, _GRADIENT] += slope
            sums[own, feature, bin, _HESSIAN] += curvature
            sums[own, feature, bin, _COUNT] += 1


@kernel
def _best_split(sums: np.ndarray, choices: np.ndarray, left: np.ndarray, right: np.ndarray) -> tuple[int, int]:
    """Return the feature and cut that gain most, and fill in each side's sums. With no gain, all goes left."""
    slope, curvature, count = sums[0, :, _GRADIENT].sum(), sums[0, :, _HESSIAN].sum(), sums[0, :, _COUNT].sum()
    best, most, chosen = (0, _BINS - 1), slope**2 / (curvature + RIDGE), (slope, curvature, count)
    for feature in choices:
        below = bent = rows = 0.0
        for cut in range(_BINS - 1):
            below += sums[feature, cut, _GRADIENT]
            bent += sums[feature, cut, _HESSIAN]
            rows += sums[feature, cut, _COUNT]
            if sums[feature, cut, _COUNT] and LEAST_IN_A_LEAF <= rows <= count - LEAST_IN_A_LEAF:
                gain = below**2 / (bent + RIDGE) + (slope - below) ** 2 / (curvature - bent + RIDGE)
                if gain > most:
                    best, most, chosen = (feature, cut), gain, (below, bent, rows)
    left[_GRADIENT], left[_HESSIAN], left[_COUNT] = chosen
    right[_GRADIENT], right[_HESSIAN], right[_COUNT] = slope - chosen[0], curvature - chosen[1], count - chosen[2]
    return best
