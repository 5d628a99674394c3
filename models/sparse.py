"""Small operations on SciPy's sparse matrices, and on ranges of positions."""

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import kernel


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, stop)` for each pair."""
    lengths = stops - starts
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` of some rows, spread evenly over them."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def move_columns(matrix: csr_array, targets: np.ndarray, width: int) -> csr_array:
    """Move each column to its position in `targets`, or drop it for -1. Entries keep their order within a row."""
    moved = _moved(matrix.indptr, matrix.indices, matrix.data, targets.astype(np.int32))
    return csr_array(moved, (matrix.shape[0], width))


@kernel
def _moved(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept_values, kept_columns = np.empty_like(values), np.empty(len(columns), np.int32)
    kept_starts, filled = np.zeros(len(starts), np.int32), 0
    for row in range(len(starts) - 1):
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = targets[np.uint64(columns[at])]
            kept_values[np.uint64(filled)], kept_columns[np.uint64(filled)] = values[at], column
            filled += column >= 0
        kept_starts[row + 1] = filled
    return kept_values[:filled], kept_columns[:filled], kept_starts


def non_empty(matrix: csr_array) -> np.ndarray:
    """Return the positions of the rows that hold anything."""
    return np.flatnonzero(np.diff(matrix.indptr))


def document_frequencies(matrix: csr_array) -> np.ndarray:
    """Return, for each column, how many rows have an entry in it."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of up to `most` of the largest positive counts, in ascending order of position."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
