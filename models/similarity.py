"""Compare topics, which are rows of weights over the same terms or sessions."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def best_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair rows one to one, for the greatest sum of cosines. Returns the left rows, right rows and their cosines."""
    left, right = (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30) for rows in (left, right))
    cosines = left @ right.T
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    return rows, columns, cosines[rows, columns]
