"""Bring purchase probabilities into line with the latest outcomes that were fully observed."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from topictrail.models.prediction.classifier import Classifier
from topictrail.prediction.datasets import Dataset
from topictrail.prediction.examples import DAY, Examples
from topictrail.prediction.features import ABSENCE_FEATURES
from topictrail.workspace.clock import missing_days

_RECENT_DAYS = 14
_PRIOR_STRENGTH = np.array([15.0, 15.0, 1.0, 1.0])
"""The precision of a Gaussian prior that keeps the slope at 1, and the shift and the terms for absence at 0."""


def whole_windows(examples: Examples, event_times: np.ndarray) -> np.ndarray:
    """Mark the examples whose outcome windows have no missing day, which would pass for a quiet one."""
    missing = missing_days(*np.unique(event_times // DAY, return_counts=True))
    return np.searchsorted(missing, examples.known_at / DAY) == np.searchsorted(missing, examples.as_of // DAY)


def calibration_rows(examples: Examples, event_times: np.ndarray) -> np.ndarray:
    """Mark the last days' examples whose windows are whole. Older ones are of another season."""
    days = examples.as_of // DAY
    return whole_windows(examples, event_times) & (days > days.max() - _RECENT_DAYS)


def calibrate(classifier: Classifier, data: Dataset, rows: np.ndarray) -> Classifier:
    """Apply Platt's scaling about the log odds of a typical buyer, with further terms for the length of absence.

    Both are fitted to the marked `rows`. Those terms can only lower a score, since they reach past the absences seen.
    """
    odds, idle = classifier.log_odds(data.rows).astype(np.float64), data.columns(list(ABSENCE_FEATURES))
    centre, odds = odds[data.outcome > 0].mean(), odds[rows]
    weight, bought = data.relative_weight[rows], data.outcome[rows]
    inputs = np.column_stack([odds - centre, np.ones(len(weight)), data.rows[rows][:, idle]])

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        moved = odds + inputs @ change
        value = weight @ (np.logaddexp(0, moved) - bought * moved) + _PRIOR_STRENGTH @ change**2 / 2
        return value, inputs.T @ (weight * (expit(moved) - bought)) + _PRIOR_STRENGTH * change

    steeper, shift, *fading = minimize(loss, np.zeros(4), jac=True, bounds=[(-0.5, 1), (-5, 5), (-5, 0), (-5, 0)]).x
    scaled = classifier.rescaled(1 + steeper, shift - steeper * centre)
    scaled.weights[idle] += fading
    return scaled
