"""Samples of sessions that depend on their content alone: not on partitions, pseudonyms or the order of files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from topictrail.shop.event_arrays import EventArrays
from topictrail.workspace.cache import TaskResult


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


def sample_sessions(
    partitions: Sequence[TaskResult[Any]],
    pages: csr_array,
    size: int,
    rank: Callable[[EventArrays], np.ndarray] = at_random,
) -> csr_array:
    """Return the activity counts of the `size` sessions of lowest `rank`, in that order. Infinity leaves one out."""
    parts, ranks = [], []
    for events in map(EventArrays.load, partitions):
        (starts, stops), own = events.sessions, rank(events)
        chosen = np.argpartition(own, size)[:size] if len(own) > size else np.arange(len(own))
        chosen = np.sort(chosen[np.isfinite(own[chosen])])
        parts.append(events.activity_counts(starts[chosen], stops[chosen], pages))
        ranks.append(own[chosen])
    return vstack(parts, format="csr")[np.argsort(np.concatenate(ranks), kind="stable")[:size]]
