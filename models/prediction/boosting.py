"""Gradient-boosted trees for a binary outcome, from histograms of binned features (Ke and others, 2017).

scikit-learn's booster grows each node in Python, which for trees this small took a quarter of a small shop's run.
A gradient and its Hessian are kept as one complex number, so that one instruction adds both.
"""

import numpy as np
from scipy.special import logit

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.models.prediction.classifier import DEPTH, SPLITS, Classifier

TREES, RATE, RIDGE, LEAST_IN_A_LEAF = 80, 0.07, 5.0, 40
_BINS = 80
_NODES = 2 * SPLITS + 1


def boost(
    rows: np.ndarray, columns: np.ndarray, outcome: np.ndarray, weight: np.ndarray, seed: int, share: float = 0.5
) -> Classifier:
    """Fit trees to some `columns` of the rows. Each split chooses among a random `share` of those."""
    edges, bins = _binned(rows[:, columns], outcome)
    draws = np.random.default_rng(seed).random((TREES, SPLITS, len(columns)))
    choices = np.ascontiguousarray(draws.argsort(axis=2)[:, :, : int(np.ceil(share * len(columns)))])
    start = float(logit(np.average(outcome, weights=weight)))
    usual = np.array([np.bincount(own).argmax() for own in bins.T])
    features, cuts, leaves = _grow(bins, usual, outcome.astype(np.float64), weight.astype(np.float64), start, choices)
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
    bins: np.ndarray, usual: np.ndarray, outcome: np.ndarray, weight: np.ndarray, start: float, choices: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each split's feature and last bin on the left, and the leaves. Trees grow a level at a time.

    Most values are in their feature's `usual` bin, whose sums are what the other bins leave of the totals.
    """
    features, cuts = np.zeros((TREES, SPLITS), np.int64), np.zeros((TREES, SPLITS), np.int64)
    leaves, odds = np.zeros((TREES, SPLITS + 1), np.float32), np.full(len(bins), np.exp(start))
    node, slopes = np.zeros(len(bins), np.uint8), np.empty(len(bins), np.complex128)
    sums, counts = (
        np.empty((SPLITS, len(usual) * _BINS), np.complex128),
        np.empty((SPLITS, len(usual) * _BINS), np.int32),
    )
    totals, sizes = np.zeros(_NODES, np.complex128), np.full(_NODES, len(bins))
    is_summed, factors, (starts, slots) = np.full(_NODES, True), np.ones(_NODES), _unusual(bins, usual)
    for tree in range(TREES):
        for row in range(len(bins)):
            odds[row] *= factors[node[row]]
            chance, node[row] = odds[row] / (1 + odds[row]), 0
            slopes[row] = complex(weight[row] * (chance - outcome[row]), weight[row] * chance * (1 - chance))
        totals[0] = slopes.sum()
        sums.fill(0)
        counts.fill(0)
        for level in range(DEPTH):
            for row in range(len(bins)):
                own, slope = node[row], slopes[row]
                for place in range(starts[row], starts[row + 1] if is_summed[own] else starts[row]):
                    sums[own, slots[place]] += slope
                    counts[own, slots[place]] += 1
            for at in range(2**level - 1, 2 ** (level + 1) - 1):
                if not is_summed[at]:  # The larger of two siblings is its parent less the smaller.
                    parent, sibling = (at - 1) // 2, at + 1 if at % 2 else at - 1
                    for slot in range(sums.shape[1]):
                        sums[at, slot] = sums[parent, slot] - sums[sibling, slot]
                        counts[at, slot] = counts[parent, slot] - counts[sibling, slot]
                left, right = 2 * at + 1, 2 * at + 2
                split = _best_split(sums[at], counts[at], totals[at], sizes[at], usual, choices[tree, at])
                features[tree, at], cuts[tree, at], totals[left], sizes[left] = split
                totals[right], sizes[right] = totals[at] - totals[left], sizes[at] - sizes[left]
                is_summed[left], is_summed[right] = sizes[left] < sizes[right], sizes[left] >= sizes[right]
            for row in range(len(bins)):
                own = node[row]
                node[row] = 2 * own + 1 + (bins[row, np.uint64(features[tree, own])] > cuts[tree, own])
        for leaf in range(SPLITS + 1):
            leaves[tree, leaf] = -RATE * totals[SPLITS + leaf].real / (totals[SPLITS + leaf].imag + RIDGE)
            factors[SPLITS + leaf] = np.exp(leaves[tree, leaf])
    return features, cuts, leaves


@kernel
def _unusual(bins: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sparse rows, as starts and places in a histogram, of the values that are not in their usual bin."""
    starts, slots, filled = np.zeros(len(bins) + 1, np.uint64), np.empty(bins.size + 1, np.uint16), 0
    for row in range(len(bins)):
        for feature in range(len(usual)):
            slots[filled] = feature * _BINS + bins[row, feature]
            filled += bins[row, feature] != usual[feature]
        starts[row + 1] = filled
    return starts, slots


@in_place_kernel
def _best_split(
    sums: np.ndarray, counts: np.ndarray, total: complex, size: int, usual: np.ndarray, choices: np.ndarray
) -> tuple[int, int, complex, int]:
    """Return the feature and cut that gain most, and the left side's sum and size. With no gain, all goes left."""
    best, most = (0, _BINS - 1, total, size), _gain(total)
    for feature in choices:
        first, left, rows = feature * _BINS, 0j, 0
        for cut in range(_BINS - 1):
            added, count = sums[np.uint64(first + cut)], counts[np.uint64(first + cut)]
            if cut == usual[feature]:
                added, count = total - sums[first : first + _BINS].sum(), size - counts[first : first + _BINS].sum()
            left, rows = left + added, rows + count
            if count and LEAST_IN_A_LEAF <= rows <= size - LEAST_IN_A_LEAF:
                gain = _gain(left) + _gain(total - left)
                if gain > most:
                    best, most = (feature, cut, left, rows), gain
    return best


@in_place_kernel
def _gain(slope: complex) -> float:
    return slope.real**2 / (slope.imag + RIDGE)
