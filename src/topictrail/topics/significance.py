"""Whether two shares of sessions differ by more than chance would, given that one visitor's sessions go together."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import gammaincinv, ndtr, xlogy

FALSE_ALARMS = 0.01
"""The chance that a table of tests finds anything where there is nothing."""
_LEAST_HITS = 10


class Counts(NamedTuple):
    """Sums over visitors, each of whom has some `trials` (sessions), of which some are `hits`. One entry a test."""

    trials: np.ndarray
    hits: np.ndarray
    trials_squared: np.ndarray
    hits_squared: np.ndarray
    products: np.ndarray

    @staticmethod
    def sums(trials: pl.Expr, hits: pl.Expr, alike: pl.Expr) -> list[pl.Expr]:
        """Return the aggregations that make these sums from a table in which a row stands for `alike` visitors."""
        trials, hits = trials.cast(pl.Float64), hits.cast(pl.Float64)
        terms = trials, hits, trials**2, hits**2, trials * hits
        return [(term * alike).sum().alias(name) for name, term in zip(Counts._fields, terms, strict=True)]

    @classmethod
    def of(cls, table: pl.DataFrame) -> Counts:
        return cls(*(table[name].to_numpy() for name in cls._fields))

    @classmethod
    def independent(cls, hits: np.ndarray, trials: np.ndarray) -> Counts:
        """Return the sums of trials that do not go together, such as documents."""
        return cls(trials, hits, trials, hits, hits)

    @property
    def share(self) -> np.ndarray:
        return self.hits / np.maximum(self.trials, 1)

    def without(self, part: Counts) -> Counts:
        return Counts(*np.subtract(self, part))

    def design_effect(self, share: np.ndarray) -> np.ndarray:
        """Return how many sessions are worth one independent one, if the true share is `share`."""
        by_session = self.hits * (1 - 2 * share) + share**2 * self.trials
        return np.maximum(self.squared_errors(share) / np.maximum(by_session, 1e-12), 1)

    def squared_errors(self, share: np.ndarray) -> np.ndarray:
        return self.hits_squared - 2 * share * self.products + share**2 * self.trials_squared


def p_values(first: Counts, second: Counts) -> np.ndarray:
    """Return two-sided p-values for equal shares, times the number of tests that had enough hits (Bonferroni).

    It is a G-test with Rao and Scott's correction for clusters.
    """
    hits, trials = first.hits + second.hits, first.trials + second.trials
    pooled = hits / np.maximum(trials, 1)
    effect = np.maximum(first.design_effect(pooled), second.design_effect(pooled))
    ratio = sum(_log_likelihood(group, group.share) - _log_likelihood(group, pooled) for group in (first, second))
    is_tested = np.minimum(hits, trials - hits) >= _LEAST_HITS
    corrected = 2 * ndtr(-np.sqrt(np.maximum(2 * ratio, 0) / effect)) * is_tested.sum()
    return np.where(is_tested, np.minimum(corrected, 1), 1)


def interval(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Return the 95% interval of hits per trial: Poisson's, widened by how unevenly the hits fall on visitors."""
    spread = np.maximum(
        counts.squared_errors(counts.share) / np.maximum(counts.hits, 1), np.maximum(1 - counts.share, 0.1)
    )
    events, scale = counts.hits / spread, spread / np.maximum(counts.trials, 1)
    return np.nan_to_num(gammaincinv(events, 0.025)) * scale, gammaincinv(events + 1, 0.975) * scale


def _log_likelihood(counts: Counts, share: np.ndarray) -> np.ndarray:
    return xlogy(counts.hits, share) + xlogy(counts.trials - counts.hits, 1 - share)
