"""One partition's events as arrays, sorted by visitor and time, and the ways that later steps slice them."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topictrail.workspace.batches import load_arrays


class Visits(NamedTuple):
    time: np.ndarray  # microseconds
    kind: np.ndarray
    page: np.ndarray
    evidence: np.ndarray  # false for a purchase and its own page
    session_starts: np.ndarray  # positions of events, and one past the last
    visitor_starts: np.ndarray

    @classmethod
    def load(cls, folder: Path) -> "Visits":
        return cls(*load_arrays(folder, cls._fields))

    def activity_counts(self, starts: np.ndarray, stops: np.ndarray, pages: csr_array) -> csr_array:
        """One row of activity counts for each run of events."""
        events = expand(starts, stops)
        hits = csr_array(
            (
                self.evidence[events].astype(np.float32),
                self.page[events],
                np.r_[0, np.cumsum(stops - starts)].astype(np.int32),
            ),
            shape=(len(starts), pages.shape[0]),
        )
        counts = hits @ pages
        counts.sort_indices()
        return counts


def expand(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Every position from each start up to its stop."""
    lengths = stops - starts
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def first_after(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Within each sorted run of `times`, the position of the first that is later than its moment."""
    low, high = starts.astype(np.int64), stops.astype(np.int64)
    while len(searching := np.flatnonzero(low < high)):
        middle = (low[searching] + high[searching]) // 2
        later = times[middle] > moments[searching]
        high[searching[later]] = middle[later]
        low[searching[~later]] = middle[~later] + 1
    return low


def scatter(numbers: np.ndarray) -> np.ndarray:
    """A fixed, well-mixed number from 0 to 1 for each integer: samples that need no seed and no order."""
    mixed = numbers.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> 31) * np.uint64(multiplier)
    return (mixed >> 11) / 2**53


def microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6)
