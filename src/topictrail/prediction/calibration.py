"""Bring purchase probabilities into line with the latest outcomes that were fully observed."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from topictrail.models.prediction.classifier import Classifier
from topictrail.prediction.datasets import Dataset
from topictrail.prediction.examples import DAY, Examples

_RECENT_DAYS = 14
_PRIOR_STRENGTH = np.array([15.0, 15.0])
"""The precision of a Gaussian prior that keeps the slope at 1 and the shift at 0. It is worth about 15 purchases."""
_BUSY = 50
"""With this many events on a usual day, a day with almost none is missing from the input."""


def calibration_rows(examples: Examples, event_times: np.ndarray) -> np.ndarray:
    """Mark the last days' examples whose outcome windows have no missing day, which would pass for a quiet one."""
    days, events = np.unique(event_times // DAY, return_counts=True)
    first, last = examples.as_of // DAY, examples.known_at // DAY
    whole = np.ones(len(first), bool)
    if len(days) and (usual := np.median(events)) >= _BUSY:
        present = days[events > usual / 20]
        whole = np.searchsorted(present, last) - np.searchsorted(present, first) == last - first
    return whole & np.isin(first, np.unique(first[whole])[-_RECENT_DAYS:])


def calibrate(classifier: Classifier, data: Dataset, rows: np.ndarray) -> Classifier:
    """Apply Platt's scaling, fitted to the marked `rows`, about the log odds of a typical buyer."""
    odds = logit(np.clip(classifier.predict(data.rows).astype(np.float64), 1e-9, 1 - 1e-6))
    centre = odds[data.outcome > 0].mean()
    weight, bought = data.relative_weight[rows], data.outcome[rows]
    inputs = np.column_stack([odds[rows] - centre, np.ones(len(weight))])

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        moved = odds[rows] + inputs @ change
        value = weight @ (np.logaddexp(0, moved) - bought * moved) + _PRIOR_STRENGTH @ change**2 / 2
        return value, inputs.T @ (weight * (expit(moved) - bought)) + _PRIOR_STRENGTH * change

    steeper, shift = minimize(loss, np.zeros(2), jac=True, bounds=[(-0.5, 1), (-5, 5)]).x
    return classifier.rescaled(1 + steeper, shift - steeper * centre)
