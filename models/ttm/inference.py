"""The topic mix of sessions that the model has not seen, with the topics held fixed."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import in_place_kernel
from topictrail.models.threads import in_parallel, spans
from topictrail.models.vectors import LANES, broadcast, load, maximum, padded_rows, store, total, zero_rows

_ROWS_AT_ONCE = 128
_MOST_ROUNDS = 30
_SETTLED = 0.004


class SessionCounts(NamedTuple):
    """Visitors' sessions in order, each a sparse row of activity counts."""

    owners: np.ndarray  # the visitor of each session
    carries: np.ndarray  # the strength with which the visitor's mix so far enters the session's prior
    starts: np.ndarray  # of each session's pairs, and one past the last
    activities: np.ndarray
    counts: np.ndarray


class MixTracker:
    """Follows visitors' mixes through their sessions, under (topics, activities) `components` and a (topics,) prior."""

    def __init__(self, components: np.ndarray, prior: np.ndarray) -> None:
        self._topics, self._profiles, self._prior = len(prior), padded_rows(components.T), padded_rows(prior[None])

    def last_mixes(self, sessions: SessionCounts, visitors: int) -> np.ndarray:
        """Return each visitor's mix after their last session: (visitors, topics), with zeros if they have none."""
        mixes = zero_rows(visitors, self._topics)
        _track(sessions, self._profiles, self._prior, mixes, *_scratch(sessions.starts, mixes))
        return mixes[:, : self._topics]


def infer_mixes(counts: csr_array, profiles: np.ndarray, priors: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Equation 8 for each row of `counts`, from (activities, topics) `profiles` and one prior a row."""
    mixes, profiles = padded_rows(priors), padded_rows(profiles)

    def fold_in(rows: slice) -> None:
        starts = counts.indptr[rows.start : rows.stop + 1]
        _fold_in_rows(starts, counts.indices, counts.data, profiles, mixes[rows], *_scratch(starts, mixes))

    in_parallel(fold_in, spans(len(mixes), _ROWS_AT_ONCE), n_jobs)
    return mixes[:, : priors.shape[1]]


def split_tokens(sessions: csr_array, seed: int) -> tuple[csr_array, csr_array]:
    """Deal each session's tokens into a shown half and a hidden half, for document completion."""
    shown = sessions.copy()
    shown.data = np.random.default_rng(seed).binomial(sessions.data.astype(np.int64), 0.5).astype(np.float32)
    return shown, sessions - shown


def log_probability(counts: csr_array, mixes: np.ndarray, topics: np.ndarray) -> float:
    """Return that of all tokens of (sessions, activities) `counts`, given the sessions' `mixes` of `topics`."""
    pairs = counts.tocoo()
    chances = sum(mix[pairs.row] * topic[pairs.col] for mix, topic in zip(mixes.T, topics, strict=True))
    return float(pairs.data @ np.log(np.maximum(chances, 1e-30)))


def _scratch(starts: np.ndarray, mixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return zero_rows(1, mixes.shape[1]), np.empty(starts[-1] - starts[0], np.float32)


@in_place_kernel
def _fold_in(
    activities: np.ndarray,
    counts: np.ndarray,
    profiles: np.ndarray,
    mixes: np.ndarray,
    row: int,
    current: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Replace the prior in `mixes[row]` by the estimate. `current` (one row) and `scales` (one a pair) are scratch."""
    width, size, zero = mixes.shape[1], np.float32(0), broadcast(0)
    for count in counts:
        size += count
    strength = zero
    for topic in range(0, width, LANES):
        prior = load(mixes, row, topic)
        strength = strength + prior
        store(current, 0, topic, prior + broadcast(size / width))
    mass = total(strength) + size
    for _ in range(_MOST_ROUNDS):
        for pair in range(len(activities)):
            chance = zero
            for topic in range(0, width, LANES):
                chance = chance + load(current, 0, topic) * load(profiles, activities[pair], topic)
            scales[pair] = counts[pair] / max(total(chance), np.float32(1e-30))
        moved = zero
        for topic in range(0, width, LANES):
            gain, before = zero, load(current, 0, topic)
            for pair in range(len(activities)):
                gain = gain + broadcast(scales[pair]) * load(profiles, activities[pair], topic)
            after = store(current, 0, topic, load(mixes, row, topic) + before * gain)
            moved = moved + maximum(after - before, zero)
        if total(moved) < _SETTLED * mass:
            break
    kept = zero
    for topic in range(0, width, LANES):
        kept = kept + load(current, 0, topic)
    for topic in range(0, width, LANES):
        store(mixes, row, topic, load(current, 0, topic) / broadcast(total(kept)))


@in_place_kernel
def _fold_in_rows(
    starts: np.ndarray,
    activities: np.ndarray,
    counts: np.ndarray,
    profiles: np.ndarray,
    mixes: np.ndarray,
    current: np.ndarray,
    scales: np.ndarray,
) -> None:
    for row in range(len(mixes)):
        pairs = slice(starts[row], starts[row + 1])
        _fold_in(activities[pairs], counts[pairs], profiles, mixes, row, current, scales)


@in_place_kernel
def _track(
    sessions: SessionCounts,
    profiles: np.ndarray,
    prior: np.ndarray,
    mixes: np.ndarray,
    current: np.ndarray,
    scales: np.ndarray,
) -> None:
    owners, carries, starts, activities, counts = sessions
    for session in range(len(owners)):
        row, pairs = owners[session], slice(starts[session], starts[session + 1])
        for topic in range(0, mixes.shape[1], LANES):
            store(mixes, row, topic, load(prior, 0, topic) + load(mixes, row, topic) * broadcast(carries[session]))
        _fold_in(activities[pairs], counts[pairs], profiles, mixes, row, current, scales)
