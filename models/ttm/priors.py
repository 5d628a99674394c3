"""The priors of one step: shared ones for a first fit (LDA), and ones centred on the step before (TTM)."""

import numpy as np

from topictrail.models.ttm.hyperparameters import own_strengths, shared_strength
from topictrail.models.ttm.step import SufficientStatistics

MIX_FLOOR = 0.1
"""The share of a sequence's prior that is everyone's mix: a zero in a prior would stay zero for ever."""
PROFILE_FLOOR = 0.05
"""The share of a topic's prior that is its profile over all steps, for the same reason."""
SHRINKAGE = 10.0
"""One session cannot fix its own persistence, so the shared value counts as this many tables."""


class SharedPriors:
    """Symmetric priors, with one alpha for all sessions and one beta for all topics."""

    def __init__(self, topics: int, activities: int) -> None:
        self.mix_centre = np.full((1, topics), 1 / topics, np.float32)
        self.profile_centre = np.full((1, topics), 1 / activities, np.float32)
        self.alpha = np.array([min(0.1 * topics, 10.0)])
        self.beta = np.full(topics, 0.01 * activities)

    def update(self, statistics: SufficientStatistics) -> None:
        self.alpha[:] = shared_strength(statistics.session_tables, statistics.session_sizes, self.alpha[0])
        self.beta[:] = shared_strength(statistics.topic_tables, statistics.topic_sizes, self.beta[0])


class TrackedPriors:
    """Equations 5 and 7: each prior is centred on the last estimate, with a persistence of its own."""

    def __init__(
        self,
        mix_centre: np.ndarray,
        returning: np.ndarray,
        shared_alpha: np.ndarray,
        profile_centre: np.ndarray,
        least_beta: np.ndarray,
    ) -> None:
        self.mix_centre, self.profile_centre = mix_centre, profile_centre
        self.shared_alpha = shared_alpha.copy()
        """For first sessions, then for later ones, which have far more to go on."""
        self._group = returning.astype(np.intp)
        self.alpha = self.shared_alpha[self._group]
        self._least_beta = least_beta
        self.beta = 2 * least_beta

    def update(self, statistics: SufficientStatistics) -> None:
        tables, sizes = statistics.session_tables, statistics.session_sizes
        for group in np.unique(self._group):
            members = self._group == group
            self.shared_alpha[group] = shared_strength(tables[members], sizes[members], self.shared_alpha[group])
        self.alpha = own_strengths(tables, sizes, self.alpha, self.shared_alpha[self._group], SHRINKAGE)
        tables, sizes = statistics.topic_tables, statistics.topic_sizes
        shared_beta = shared_strength(tables, sizes, float(np.median(self.beta)))
        self.beta = np.maximum(own_strengths(tables, sizes, self.beta, shared_beta, SHRINKAGE), self._least_beta)
