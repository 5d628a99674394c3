"""Events as arrays, sorted by visitor and time, and the ways that tasks slice and sample them.

A sample depends on the sessions' content alone: not on partitions, pseudonyms or the order of files.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from topictrail.models.incidence import Incidence
from topictrail.models.prediction.history import PURCHASE, History
from topictrail.models.sparse import expand_ranges
from topictrail.models.threads import in_parallel
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays


class EventArrays(NamedTuple):
    time: np.ndarray  # microseconds
    kind: np.ndarray
    page: np.ndarray
    is_browsing: np.ndarray  # false for a purchase and its confirmation page
    channel: np.ndarray  # its session's, as a position in CHANNELS
    session_starts: np.ndarray  # the position of each session's first event, and one past the last event
    visitor_starts: np.ndarray

    @classmethod
    def load(cls, partition: TaskResult[Any]) -> EventArrays:
        return cls(*load_arrays(partition.path, cls._fields))

    @classmethod
    def concatenate(cls, parts: Sequence[EventArrays]) -> EventArrays:
        offsets = np.cumsum([0, *(len(part.time) for part in parts)])
        fields = list(zip(*parts, strict=True))
        starts = (
            np.concatenate([[0], *(own[1:] + offset for own, offset in zip(field, offsets, strict=False))])
            for field in fields[-2:]
        )
        return cls(*map(np.concatenate, fields[:-2]), *starts)

    def of(self, visitors: np.ndarray) -> EventArrays:
        """Return the events of these visitors, in this order."""
        starts, stops = self.visitor_starts[visitors], self.visitor_starts[visitors + 1]
        sessions = expand_ranges(*np.searchsorted(self.session_starts, [starts, stops]))
        lengths = self.session_starts[sessions + 1] - self.session_starts[sessions]
        events = expand_ranges(starts, stops)
        bounds = (np.r_[0, run.cumsum()] for run in (lengths, stops - starts))
        return EventArrays(*(field[events] for field in self[:-2]), *bounds)

    @property
    def sessions(self) -> tuple[np.ndarray, np.ndarray]:
        """The position of each session's first event, and one past its last."""
        return self.session_starts[:-1], self.session_starts[1:]

    def history(self, pages: Incidence) -> History:
        """Return the events with their activities, from a (pages, activities) matrix."""
        # Unsigned, so that the kernels need not check for negative indices.
        starts, activities = (part.view(np.uint32) for part in pages.rows(self.page))
        return History(self.time, self.kind, self.page, self.channel, starts, activities)

    def visitors_of(self, events: np.ndarray) -> np.ndarray:
        """Return the visitor of each of these events, which are given in ascending order."""
        each = np.diff(np.searchsorted(events, self.visitor_starts))
        return np.repeat(np.arange(len(each)), each)

    def activity_counts(self, starts: np.ndarray, stops: np.ndarray, pages: Incidence) -> csr_array:
        """Count the activities browsed in each range of events: (ranges, activities)."""
        events = expand_ranges(starts, stops)
        return pages.sums(np.where(self.is_browsing[events], self.page[events], -1), stops - starts)


def first_after(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return, within each sorted range of `times`, the position of the first that is later than the range's limit."""
    low, high = starts.astype(np.int64), stops.astype(np.int64)
    while len(searching := np.flatnonzero(low < high)):
        middle = (low[searching] + high[searching]) // 2
        later = times[middle] > limits[searching]
        high[searching[later]] = middle[later]
        low[searching[~later]] = middle[~later] + 1
    return low


def run_starts(breaks: np.ndarray, length: int) -> np.ndarray:
    """Return where runs start, and one past the end, given whether each item differs from the one before."""
    return np.r_[0, np.flatnonzero(breaks) + 1, length] if length else np.zeros(1, np.int64)


def hash_integers(numbers: np.ndarray) -> np.ndarray:
    """Return a fixed 64-bit hash of each integer."""
    hashes = numbers.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes ^= hashes >> 31
        hashes *= np.uint64(multiplier)
    return hashes


def uniform_hash(numbers: np.ndarray) -> np.ndarray:
    """Return a fixed number from 0 to 1 for each integer, which serves as a random draw."""
    return (hash_integers(numbers) >> 11) / 2**53


def at_random(events: EventArrays) -> np.ndarray:
    starts, stops = events.sessions
    return uniform_hash(events.time[starts] + events.time[stops - 1] + events.page[starts])


def with_purchases(events: EventArrays) -> np.ndarray:
    """Rank at random the sessions that have a purchase, and leave out the rest."""
    bought = np.diff(np.searchsorted(np.flatnonzero(events.kind == PURCHASE), events.session_starts)) > 0
    return np.where(bought, at_random(events), np.inf)


def sample_sessions(
    partitions: Sequence[TaskResult[Any]],
    pages: Incidence,
    size: int,
    rank: Callable[[EventArrays], np.ndarray] = at_random,
) -> csr_array:
    """Return the activity counts of the `size` sessions of lowest `rank`, in that order. Infinity leaves one out."""

    def lowest(events: EventArrays) -> tuple[csr_array, np.ndarray]:
        (starts, stops), own = events.sessions, rank(events)
        chosen = np.argpartition(own, size)[:size] if len(own) > size else np.arange(len(own))
        chosen = np.sort(chosen[np.isfinite(own[chosen])])
        return events.activity_counts(starts[chosen], stops[chosen], pages), own[chosen]

    parts, ranks = zip(*in_parallel(lowest, map(EventArrays.load, partitions)), strict=True)
    return vstack(parts, format="csr")[np.argsort(np.concatenate(ranks), kind="stable")[:size]]
