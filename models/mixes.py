"""The topic mix of sessions that the model has not seen, with the topics held fixed."""

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import in_parallel, kernel, spans
from topictrail.models.lanes import LANES, larger, load, padded_rows, spread, store, total

_ROWS_AT_ONCE = 128
_MOST_ROUNDS = 30
_SETTLED = 0.004


def infer_mixes(counts: csr_array, profiles: np.ndarray, priors: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Equation 8 for each row of `counts`, from (activities, topics) `profiles` and one prior a row."""
    mixes, profiles = padded_rows(priors), padded_rows(profiles)
    in_parallel(
        lambda rows: _fold_in_rows(
            counts.indptr[rows.start : rows.stop + 1], counts.indices, counts.data, profiles, mixes[rows]
        ),
        spans(len(mixes), _ROWS_AT_ONCE),
        n_jobs,
    )
    return mixes[:, : priors.shape[1]]


@kernel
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
    width, size, zero = mixes.shape[1], np.float32(0), spread(0)
    for count in counts:
        size += count
    strength = zero
    for topic in range(0, width, LANES):
        prior = load(mixes, row, topic)
        strength = strength + prior
        store(current, 0, topic, prior + spread(size / width))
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
                gain = gain + spread(scales[pair]) * load(profiles, activities[pair], topic)
            after = store(current, 0, topic, load(mixes, row, topic) + before * gain)
            moved = moved + larger(after - before, zero)
        if total(moved) < _SETTLED * mass:
            break
    kept = zero
    for topic in range(0, width, LANES):
        kept = kept + load(current, 0, topic)
    for topic in range(0, width, LANES):
        store(mixes, row, topic, load(current, 0, topic) / spread(total(kept)))


@kernel
def _fold_in_rows(
    starts: np.ndarray, activities: np.ndarray, counts: np.ndarray, profiles: np.ndarray, mixes: np.ndarray
) -> None:
    current, scales = np.empty((1, mixes.shape[1]), np.float32), np.empty(starts[-1] - starts[0], np.float32)
    for row in range(len(mixes)):
        pairs = slice(starts[row], starts[row + 1])
        _fold_in(activities[pairs], counts[pairs], profiles, mixes, row, current, scales)


@kernel
def carry_mixes(
    owners: np.ndarray,
    carries: np.ndarray,
    starts: np.ndarray,
    activities: np.ndarray,
    counts: np.ndarray,
    profiles: np.ndarray,
    prior: np.ndarray,
    mixes: np.ndarray,
) -> None:
    """Track visitors through their sessions, in order, leaving each one's last mix in their row of `mixes`.

    A session's prior is `prior` (one row) plus the mix so far, at the strength given in `carries`.
    """
    current, scales = np.empty((1, mixes.shape[1]), np.float32), np.empty(starts[-1] - starts[0], np.float32)
    for session in range(len(owners)):
        row, pairs = owners[session], slice(starts[session], starts[session + 1])
        for topic in range(0, mixes.shape[1], LANES):
            store(mixes, row, topic, load(prior, 0, topic) + load(mixes, row, topic) * spread(carries[session]))
        _fold_in(activities[pairs], counts[pairs], profiles, mixes, row, current, scales)
