"""Bring purchase probabilities into line with the latest outcomes that were fully observed."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from topictrail.models.scorer import Scorer
from topictrail.prediction.contenders import Lesson
from topictrail.prediction.examples import DAY, Examples

_RECENT_DAYS = 14
_FIRMNESS = np.array([15.0, 15.0])
"""In purchases: how firmly the slope and the level of the whole history hold against the recent days'."""
_BUSY = 50
"""With this many events on a usual day, a day with almost none is missing from the input."""


def calibration_rows(examples: Examples, event_times: np.ndarray) -> np.ndarray:
    """Shops have seasons, so only recent days count. A window with a missing day would pass for a quiet one."""
    days, events = np.unique(event_times // DAY, return_counts=True)
    first, last = examples.as_of // DAY, examples.known_at // DAY
    whole = np.ones(len(first), bool)
    if len(days) and (usual := np.median(events)) >= _BUSY:
        present = days[events > usual / 20]
        whole = np.searchsorted(present, last) - np.searchsorted(present, first) == last - first
    return whole & np.isin(first, np.unique(first[whole])[-_RECENT_DAYS:])


def calibrate(scorer: Scorer, lesson: Lesson, rows: np.ndarray) -> Scorer:
    """Platt's scaling, about the log odds of a typical buyer."""
    odds = logit(np.clip(scorer(lesson.rows).astype(np.float64), 1e-9, 1 - 1e-6))
    centre = odds[lesson.outcome > 0].mean()
    weight, bought = lesson.relative_weight[rows], lesson.outcome[rows]
    inputs = np.column_stack([odds[rows] - centre, np.ones(len(weight))])

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        moved = odds[rows] + inputs @ change
        value = weight @ (np.logaddexp(0, moved) - bought * moved) + _FIRMNESS @ change**2 / 2
        return value, inputs.T @ (weight * (expit(moved) - bought)) + _FIRMNESS * change

    steeper, shift = minimize(loss, np.zeros(2), jac=True, bounds=[(-0.5, 1), (-5, 5)]).x
    return scorer.rescaled(1 + steeper, shift - steeper * centre)
