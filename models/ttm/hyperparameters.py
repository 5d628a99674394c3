"""The persistence updates: equations 13 to 16 of the Topic Tracking Model.

Multiplied through, both read `strength <- tables / (digamma(n + strength) - digamma(strength))`, where `tables`
sums `prior * (digamma(count + prior) - digamma(prior))` over a sequence's topics or a topic's activities.
It is the expected number of tables in a Chinese restaurant process.
"""

import numpy as np
from scipy.special import digamma

from topictrail.models.compiling import kernel

_ITERATIONS = 4


@kernel
def _digamma_gap(count: float, prior: float) -> float:
    """digamma(count + prior) - digamma(prior): two steps of the recurrence, then the asymptotic series."""
    low, high = prior + 2, prior + count + 2
    steps = (2 * low - 3) / (prior * (low - 1)) - (2 * high - 3) / ((high - 2) * (high - 1))
    series = (1 / low - 1 / high) / 2 + (1 / low**2 - 1 / high**2) / 12 - (1 / low**4 - 1 / high**4) / 120
    return steps + np.log1p(count / low) + series


@kernel
def count_tables(smoothed: np.ndarray, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of `tables` for each row and each column of `smoothed`, which holds counts plus priors.

    One row of `priors` serves every row. An expected count below one is read as the chance of a single token.
    """
    rows, width = smoothed.shape
    by_row, by_column = np.zeros(rows), np.zeros(width)
    for row in range(rows):
        prior_row, row_tables = min(row, len(priors) - 1), 0.0
        for column in range(width):
            prior = priors[prior_row, column]
            tables = max(smoothed[row, column] - prior, 0.0)
            if tables > 1:
                tables = prior * _digamma_gap(tables, max(prior, 1e-30))
            row_tables += tables
            by_column[column] += tables
        by_row[row] = row_tables
    return by_row, by_column


def shared_strength(tables: np.ndarray, sizes: np.ndarray, strength: float) -> float:
    """One fixed-point update of a strength that every sequence, or every topic, has in common."""
    for _ in range(_ITERATIONS):
        exposure = (digamma(sizes + strength) - digamma(strength)).sum()
        strength = float(np.clip((tables.sum() + 1e-3) / (exposure + 1e-3 / strength), 1e-2, 1e7))
    return strength


def own_strengths(
    tables: np.ndarray, sizes: np.ndarray, strengths: np.ndarray, shared: float | np.ndarray, shrinkage: float
) -> np.ndarray:
    """One update of each strength, drawn toward `shared` as if by `shrinkage` more tables. 0 is the paper's."""
    return (tables + shrinkage) / (digamma(sizes + strengths) - digamma(strengths) + shrinkage / shared)
