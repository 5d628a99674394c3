"""Small operations on SciPy's sparse matrices, and on ranges of positions."""

import numpy as np
from scipy.sparse import csr_array


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, stop)` for each pair."""
    lengths = stops - starts
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` of some rows, spread evenly over them."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def move_columns(matrix: csr_array, targets: np.ndarray, width: int) -> csr_array:
    """Move each column to its position in `targets`, or drop it for -1. Entries keep their order within a row."""
    columns = targets.astype(np.int32)[matrix.indices]
    kept = columns >= 0
    starts = (matrix.indptr - np.flatnonzero(~kept).searchsorted(matrix.indptr)).astype(np.int32)
    return csr_array((matrix.data[kept], columns[kept], starts), (matrix.shape[0], width))


def non_empty(matrix: csr_array) -> np.ndarray:
    """Return the positions of the rows that hold anything."""
    return np.flatnonzero(np.diff(matrix.indptr))


def document_frequencies(matrix: csr_array) -> np.ndarray:
    """Return, for each column, how many rows have an entry in it."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of up to `most` of the largest positive counts, in ascending order of position."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
