"""Cut a count matrix into a fixed grid of blocks that threads can sweep without sharing a write.

Blocks on one diagonal of the grid have no session and no activity in common. The grid depends on the data
alone, so the result is the same for any number of threads.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import kernel
from topictrail.models.threads import in_parallel

PAIRS_IN_A_BLOCK = 12_000
MOST_STRIPES = 32


class Block(NamedTuple):
    """Distinct (session, activity) pairs, session by session."""

    sessions: np.ndarray
    activities: np.ndarray
    counts: np.ndarray


class Grid(NamedTuple):
    diagonals: list[list[Block]]
    columns: np.ndarray
    """The matrix column behind each activity number. Unused columns have no number."""


def cut(counts: csr_array, n_jobs: int | None) -> Grid:
    stripes = 1
    while stripes < MOST_STRIPES and counts.nnz >= PAIRS_IN_A_BLOCK * (2 * stripes) ** 2:
        stripes *= 2

    # Dealt out by frequency, so that stripes weigh the same and each has its busy rows together in memory.
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    ranked = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)]
    turn = np.arange(len(ranked)) % (2 * stripes)
    stripe_of = np.zeros(counts.shape[1], np.int32)
    stripe_of[ranked] = np.minimum(turn, 2 * stripes - 1 - turn)
    columns = ranked[np.argsort(stripe_of[ranked], kind="stable")]
    number_of = np.zeros(counts.shape[1], np.int32)
    number_of[columns] = np.arange(len(columns))
    edges = np.searchsorted(counts.indptr, np.linspace(0, counts.nnz, stripes + 1))

    def cut_stripe(stripe: int) -> list[Block]:
        rows = counts.indptr[edges[stripe] : edges[stripe + 1] + 1]
        ends, *fields = _deal(edges[stripe], rows, counts.indices, counts.data, stripe_of, number_of, stripes)
        return [Block(*parts) for parts in zip(*(np.split(field, ends[:-1]) for field in fields), strict=True)]

    grid = in_parallel(cut_stripe, range(stripes), n_jobs)
    # In this order, neighbouring stripes of sessions swap activities among themselves for as long as they can,
    # so what a thread has in its cache is seldom another's next.
    return Grid([[grid[row][row ^ shift] for row in range(stripes)] for shift in range(stripes)], columns)


@kernel
def _deal(
    first_row: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    stripe_of: np.ndarray,
    number_of: np.ndarray,
    stripes: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort of some rows' pairs by their activity's stripe."""
    cursor = np.zeros(stripes + 1, np.int64)
    for pair in range(starts[0], starts[-1]):
        cursor[stripe_of[columns[pair]] + 1] += 1
    for stripe in range(stripes):
        cursor[stripe + 1] += cursor[stripe]
    sessions = np.empty(cursor[-1], np.int32)
    activities = np.empty(cursor[-1], np.int32)
    counts = np.empty(cursor[-1], np.float32)
    for row in range(len(starts) - 1):
        for pair in range(starts[row], starts[row + 1]):
            stripe = stripe_of[columns[pair]]
            place = cursor[stripe]
            sessions[place] = first_row + row
            activities[place] = number_of[columns[pair]]
            counts[place] = values[pair]
            cursor[stripe] += 1
    return cursor[:-1], sessions, activities, counts
