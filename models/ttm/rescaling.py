"""What a step's fit does to its counts between sweeps. A prior or a centre of one row serves every row."""

import numpy as np

from topictrail.models.compiling import kernel
from topictrail.models.vectors import LANES, load, store


@kernel
def move_prior(smoothed: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    for row in range(len(smoothed)):
        for topic in range(0, smoothed.shape[1], LANES):
            change = load(new, min(row, len(new) - 1), topic) - load(old, min(row, len(old) - 1), topic)
            store(smoothed, row, topic, load(smoothed, row, topic) + change)


@kernel
def add_rows(target: np.ndarray, source: np.ndarray, rows: np.ndarray, sign: int) -> np.ndarray:
    """`target += sign * source[rows]`. Returns what that added to each column."""
    sums = np.zeros(source.shape[1])
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        for topic in range(source.shape[1]):
            added = np.float32(sign) * source[row, topic]
            target[place, topic] += added
            sums[topic] += added
    return sums


@kernel
def smoothed_rows(
    profiles: np.ndarray, places: np.ndarray, centre: np.ndarray, beta: np.ndarray, result: np.ndarray
) -> np.ndarray:
    """Fill `result` from the `places` in `profiles`, or with the prior alone for -1. Returns its columns' sums."""
    sums = np.zeros(result.shape[1])
    for row in range(len(result)):
        own, place, seen = min(row, len(centre) - 1), max(places[row], 0), np.float32(places[row] >= 0)
        for topic in range(result.shape[1]):
            result[row, topic] = max(seen * profiles[place, topic], centre[own, topic] * beta[0, topic])
            sums[topic] += result[row, topic]
    return sums
