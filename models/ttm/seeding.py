"""One session to start each topic from, picked far from those before it, as k-means++ does."""

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import kernel


def seed_sessions(sessions: csr_array, topics: int, random: np.random.Generator, apart_from: np.ndarray) -> csr_array:
    """(topics, activities) counts, which also keep away from the rows of `apart_from`."""
    pool = sessions[random.permutation(sessions.shape[0])[: min(20 * topics, 1000 + topics)]]
    lengths = np.sqrt(np.add.reduceat(pool.data**2, pool.indptr[:-1])).astype(np.float64)
    overlaps = pool @ apart_from.T / np.maximum(np.linalg.norm(apart_from, axis=1), 1e-30)
    nearness = overlaps.max(axis=1, initial=0) / lengths
    by_row, by_column = ((part.indptr, part.indices, part.data) for part in (pool, pool.tocsc()))
    return pool[_pick(by_row, by_column, lengths, nearness, random.random(topics))]


@kernel
def _pick(
    by_row: tuple[np.ndarray, ...],
    by_column: tuple[np.ndarray, ...],
    lengths: np.ndarray,
    nearness: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    """`nearness` is each session's highest cosine with a seed so far."""
    (row_starts, activities, counts), (column_starts, holders, held) = by_row, by_column
    picked, odds = np.empty(len(draws), np.int64), np.empty(len(lengths))
    for topic in range(len(draws)):
        so_far = 0.0
        for row in range(len(lengths)):
            so_far += max(1 - nearness[row], 1e-3) ** 4
            odds[row] = so_far
        seed = 0
        while odds[seed] < draws[topic] * so_far:
            seed += 1
        picked[topic], overlaps = seed, np.zeros(len(lengths))
        for pair in range(row_starts[seed], row_starts[seed + 1]):
            for entry in range(column_starts[activities[pair]], column_starts[activities[pair] + 1]):
                overlaps[holders[entry]] += counts[pair] * held[entry]
        for row in range(len(lengths)):
            nearness[row] = max(nearness[row], overlaps[row] / (lengths[row] * lengths[seed]))
    return picked
