"""A probability from dense features: a linear term plus boosted trees, in plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from topictrail.models.compiling import kernel
from topictrail.models.lanes import LANES, choose, larger, load, spread, store

DEPTH = 4
_SPLITS = 2**DEPTH - 1


class Scorer(NamedTuple):
    """Each tree is complete, with node n's children at 2n + 1 and 2n + 2."""

    weights: np.ndarray  # one a feature, then the intercept
    bounds: np.ndarray  # (2, features): the range that was learned from, past which a line would run away
    features: np.ndarray  # (trees, splits)
    thresholds: np.ndarray  # (trees, splits)
    leaves: np.ndarray  # (trees, splits + 1)

    @classmethod
    def linear(cls, weights: np.ndarray, rows: np.ndarray | None = None) -> "Scorer":
        none = np.zeros((0, _SPLITS), np.float32)
        bounds = _unbounded(len(weights) - 1) if rows is None else np.stack([rows.min(axis=0), rows.max(axis=0)])
        return cls(
            weights.astype(np.float32), bounds, none.astype(np.int32), none, np.zeros((0, _SPLITS + 1), np.float32)
        )

    @classmethod
    def boosted(cls, fitted: Any, columns: np.ndarray, width: int) -> "Scorer":
        """From a HistGradientBoostingClassifier of `max_depth` up to DEPTH, which was fitted to `columns`."""
        trees = [predictor.nodes for (predictor,) in fitted._predictors]
        features = np.zeros((len(trees), _SPLITS), np.int32)
        thresholds = np.full((len(trees), _SPLITS), np.inf, np.float32)
        leaves = np.zeros((len(trees), _SPLITS + 1), np.float32)
        for tree, nodes in enumerate(trees):
            waiting = [(0, nodes[0])]
            for place, node in waiting:
                if place >= _SPLITS:
                    leaves[tree, place - _SPLITS] = node["value"]
                elif node["is_leaf"]:
                    waiting.append((2 * place + 1, node))
                else:
                    features[tree, place], thresholds[tree, place] = (
                        columns[node["feature_idx"]],
                        node["num_threshold"],
                    )
                    waiting += [(2 * place + 1, nodes[node["left"]]), (2 * place + 2, nodes[node["right"]])]
        weights = np.append(np.zeros(width), fitted._baseline_prediction).astype(np.float32)
        return cls(weights, _unbounded(width), features, thresholds, leaves)

    def blended(self, linear: "Scorer", share: float) -> "Scorer":
        """Log odds that are `share` those of a linear scorer, and the rest this one's."""
        weights = (1 - share) * self.weights + share * linear.weights
        return self._replace(
            weights=weights.astype(np.float32), bounds=linear.bounds, leaves=self.leaves * np.float32(1 - share)
        )

    def rescaled(self, slope: float, shift: float) -> "Scorer":
        """With log odds of `slope` times these, plus `shift`."""
        weights = slope * self.weights + shift * np.eye(1, len(self.weights), len(self.weights) - 1)[0]
        return self._replace(weights=weights.astype(np.float32), leaves=self.leaves * np.float32(slope))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return _probabilities(rows, *self)


def _unbounded(width: int) -> np.ndarray:
    return np.array([[-np.inf] * width, [np.inf] * width], np.float32)


@kernel
def _probabilities(
    rows: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """Eight rows at a time, through every branch of every tree: cheaper than one row guessing its way down."""
    result = np.empty(len(rows), np.float32)
    block = np.empty((rows.shape[1], LANES), np.float32)
    nodes = np.empty((_SPLITS, LANES), np.float32)
    for first in range(0, len(rows), LANES):
        size = min(LANES, len(rows) - first)
        for lane in range(LANES):
            for feature in range(rows.shape[1]):
                block[feature, lane] = rows[first + min(lane, size - 1), feature]
        odds = spread(weights[-1])
        for feature in range(rows.shape[1]):
            value, high = larger(load(block, feature, 0), spread(bounds[0, feature])), spread(bounds[1, feature])
            odds = odds + spread(weights[feature]) * choose(value, high, value, high)
        for tree in range(len(leaves)):
            for node in range(_SPLITS // 2, _SPLITS):
                left, right = (
                    spread(leaves[tree, 2 * node + 1 - _SPLITS]),
                    spread(leaves[tree, 2 * node + 2 - _SPLITS]),
                )
                store(
                    nodes,
                    node,
                    0,
                    choose(load(block, features[tree, node], 0), spread(thresholds[tree, node]), left, right),
                )
            for node in range(_SPLITS // 2 - 1, -1, -1):
                left, right = load(nodes, 2 * node + 1, 0), load(nodes, 2 * node + 2, 0)
                store(
                    nodes,
                    node,
                    0,
                    choose(load(block, features[tree, node], 0), spread(thresholds[tree, node]), left, right),
                )
            odds = odds + load(nodes, 0, 0)
        store(nodes, 0, 0, odds)
        for lane in range(size):
            result[first + lane] = 1 / (1 + np.exp(-nodes[0, lane]))
    return result
