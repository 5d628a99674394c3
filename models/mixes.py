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
    work: np.ndarray,
) -> None:
    """Replace the prior in `mixes[row]` by the estimate. `work` is two rows of scratch."""
    width, size = mixes.shape[1], np.float32(0)
    current, gains, zero = 0, 1, spread(0)
    for count in counts:
        size += count
    strength = zero
    for topic in range(0, width, LANES):
        prior = load(mixes, row, topic)
        strength = strength + prior
        store(work, current, topic, prior + spread(size / width))
        store(work, gains, topic, zero)
    mass = total(strength) + size
    for _ in range(_MOST_ROUNDS):
        for pair in range(len(activities)):
            chance = zero
            for topic in range(0, width, LANES):
                chance = chance + load(work, current, topic) * load(profiles, activities[pair], topic)
            scale = spread(counts[pair] / max(total(chance), np.float32(1e-30)))
            for topic in range(0, width, LANES):
                store(
                    work,
                    gains,
                    topic,
                    load(work, gains, topic) + scale * load(profiles, activities[pair], topic),
                )
        moved = zero
        for topic in range(0, width, LANES):
            before = load(work, current, topic)
            after = store(work, current, topic, load(mixes, row, topic) + before * load(work, gains, topic))
            moved = moved + larger(after - before, zero)
            store(work, gains, topic, zero)
        if total(moved) < _SETTLED * mass:
            break
    kept = zero
    for topic in range(0, width, LANES):
        kept = kept + load(work, current, topic)
    for topic in range(0, width, LANES):
        store(mixes, row, topic, load(work, current, topic) / spread(total(kept)))


@kernel
def _fold_in_rows(
    starts: np.ndarray, activities: np.ndarray, counts: np.ndarray, profiles: np.ndarray, mixes: np.ndarray
) -> None:
    work = np.empty((2, mixes.shape[1]), np.float32)
    for row in range(len(mixes)):
        pairs = slice(starts[row], starts[row + 1])
        _fold_in(activities[pairs], counts[pairs], profiles, mixes, row, work)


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
    work = np.empty((2, mixes.shape[1]), np.float32)
    for session in range(len(owners)):
        row, pairs = owners[session], slice(starts[session], starts[session + 1])
        for topic in range(0, mixes.shape[1], LANES):
            store(mixes, row, topic, load(prior, 0, topic) + load(mixes, row, topic) * spread(carries[session]))
        _fold_in(activities[pairs], counts[pairs], profiles, mixes, row, work)
