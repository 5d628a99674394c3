"""One partition's events as arrays, sorted by visitor and time, and the ways that later steps slice them."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.recall import History
from topictrail.models.tallies import parts_of, tally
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

    @classmethod
    def joined(cls, parts: list["Visits"]) -> "Visits":
        offsets = np.cumsum([0, *(len(part.time) for part in parts)])
        fields = list(zip(*parts, strict=True))
        starts = (
            np.concatenate([[0], *(own[1:] + offset for own, offset in zip(field, offsets, strict=False))])
            for field in fields[4:]
        )
        return cls(*map(np.concatenate, fields[:4]), *starts)

    def of(self, visitors: np.ndarray) -> "Visits":
        """Only these visitors, in this order."""
        starts, stops = self.visitor_starts[visitors], self.visitor_starts[visitors + 1]
        sessions = expand(*np.searchsorted(self.session_starts, [starts, stops]))
        lengths = self.session_starts[sessions + 1] - self.session_starts[sessions]
        events = expand(starts, stops)
        return Visits(
            *(field[events] for field in self[:4]), *(np.r_[0, run.cumsum()] for run in (lengths, stops - starts))
        )

    def history(self, pages: csr_array) -> History:
        return History(self.time, self.kind, self.page, *parts_of(self.page, pages.indptr, pages.indices))

    def owners(self) -> np.ndarray:
        """Each session's visitor."""
        return self.owners_of(self.session_starts[:-1])

    def owners_of(self, events: np.ndarray) -> np.ndarray:
        """The visitor of each of these events, which are given in order."""
        each = np.diff(np.searchsorted(events, self.visitor_starts))
        return np.repeat(np.arange(len(each)), each)

    def activity_counts(self, starts: np.ndarray, stops: np.ndarray, pages: csr_array) -> csr_array:
        """One row of activity counts for each run of events."""
        return tally(np.where(self.evidence, self.page, -1), starts, stops, pages)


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


def mixed(numbers: np.ndarray) -> np.ndarray:
    """A fixed hash of each integer."""
    hashes = numbers.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes ^= hashes >> 31
        hashes *= np.uint64(multiplier)
    return hashes


def scatter(numbers: np.ndarray) -> np.ndarray:
    """A fixed, well-mixed number from 0 to 1 for each integer: samples that need no seed and no order."""
    return (mixed(numbers) >> 11) / 2**53


def microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6)
