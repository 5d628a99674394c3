"""A fitted binary classifier as plain arrays, so that it is saved without pickle: a linear term plus boosted trees."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from topictrail.models.compiling import kernel

DEPTH = 4
SPLITS = 2**DEPTH - 1
_ROWS_AT_ONCE = 128


class Classifier(NamedTuple):
    """Each tree is complete. Node n's children are 2n + 1, for values up to its threshold, and 2n + 2."""

    weights: np.ndarray  # one a feature, then the intercept
    bounds: np.ndarray  # (2, features): the linear term's inputs are clipped to the range that it was fitted on
    features: np.ndarray  # (trees, splits)
    thresholds: np.ndarray  # (trees, splits)
    leaves: np.ndarray  # (trees, splits + 1)

    @classmethod
    def linear(cls, weights: np.ndarray, rows: np.ndarray | None = None) -> Classifier:
        """Make one without trees. With `rows`, inputs are clipped to their range."""
        bounds = np.outer([-np.inf, np.inf], np.ones(len(weights) - 1))
        bounds = bounds if rows is None else np.stack([rows.min(axis=0), rows.max(axis=0)])
        trees = (
            np.zeros((0, SPLITS), np.int32),
            np.zeros((0, SPLITS), np.float32),
            np.zeros((0, SPLITS + 1), np.float32),
        )
        return cls(weights.astype(np.float32), bounds.astype(np.float32), *trees)

    def blended(self, linear: Classifier, share: float) -> Classifier:
        """Return one whose log odds are `share` those of a linear classifier, and the rest this one's."""
        weights = ((1 - share) * self.weights + share * linear.weights).astype(np.float32)
        return self._replace(weights=weights, bounds=linear.bounds, leaves=self.leaves * np.float32(1 - share))

    def rescaled(self, slope: float, shift: float) -> Classifier:
        """Return one whose log odds are `slope` times these, plus `shift`."""
        weights = np.append(slope * self.weights[:-1], slope * self.weights[-1] + shift)
        return self._replace(weights=weights.astype(np.float32), leaves=self.leaves * np.float32(slope))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the probability for each of the (rows, features) float32 `rows`."""
        return expit(self.log_odds(rows))

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        return _log_odds(rows, *self)


@kernel
def _log_odds(
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """Take a block of rows through every node of every tree, from the leaves up: unlike a descent, that vectorises."""
    result = np.empty(len(rows), np.float32)
    block, odds = np.zeros((rows.shape[1], _ROWS_AT_ONCE), np.float32), np.empty(_ROWS_AT_ONCE, np.float32)
    values = np.empty((SPLITS, _ROWS_AT_ONCE), np.float32)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, len(rows) - first)
        for row in range(size):
            odds[row] = weights[-1]
            for feature in range(rows.shape[1]):
                block[feature, row] = rows[np.uint64(first + row), feature]
        for feature in range(rows.shape[1]):
            weight, low, high = weights[feature], bounds[0, feature], bounds[1, feature]
            for row in range(size):
                odds[row] += weight * min(max(block[feature, row], low), high)
        for tree in range(len(leaves)):
            for node in range(SPLITS - 1, -1, -1):
                inputs, threshold, child = block[features[tree, node]], thresholds[tree, node], 2 * node + 1
                if child >= SPLITS:
                    left, right = leaves[tree, child - SPLITS], leaves[tree, child + 1 - SPLITS]
                    for row in range(_ROWS_AT_ONCE):
                        values[node, row] = left if inputs[row] <= threshold else right
                else:
                    for row in range(_ROWS_AT_ONCE):
                        left, right = values[child, row], values[child + 1, row]
                        values[node, row] = left if inputs[row] <= threshold else right
            for row in range(size):
                odds[row] += values[0, row]
        for row in range(size):
            result[first + row] = odds[row]
    return result
