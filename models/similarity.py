"""Compare topics, which are rows of weights over the same terms."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the cosine of each row of `left` with each row of `right`."""
    left, right = (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30) for rows in (left, right))
    return left @ right.T


def best_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair rows one to one, for the greatest sum of cosines. Returns the left rows, right rows and their cosines."""
    table = cosines(left, right)
    rows, columns = linear_sum_assignment(table, maximize=True)
    return rows, columns, table[rows, columns]
