"""Choose the number of topics by how well they predict sessions that the fit has not seen."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from topictrail.models.topic_tracking import TopicTracker

_LADDER = (2, 3, 5, 8, 12, 20, 30, 50, 80)
_SAMPLE_PAIRS = 150_000
_SESSIONS_A_TOPIC = 40
_WORTH_IT = 0.07
"""The next size up must raise a held-out activity's log probability by this much."""


def choose_topic_count(steps: list[csr_array], seed: int) -> dict[str, Any]:
    """The `chosen` count, and the held-out `perplexity` of each that was tried."""
    random = np.random.default_rng(seed)
    sessions = vstack(steps, format="csr")
    rows = random.permutation(np.flatnonzero(np.diff(sessions.indptr)))
    sessions = sessions[rows[: max(50, len(rows) * _SAMPLE_PAIRS // sessions.nnz)]]
    sessions = sessions[:, np.unique(sessions.indices)]
    held_out = sessions.shape[0] // 5
    training, shown = sessions[held_out:], sessions[:held_out]
    hidden = shown.copy()
    hidden.data = random.binomial(shown.data.astype(np.int64), 0.5).astype(np.float32)
    shown.data -= hidden.data
    hidden.eliminate_zeros()
    pairs = hidden.tocoo()

    sizes = [size for size in _LADDER if size * _SESSIONS_A_TOPIC <= sessions.shape[0] and size <= sessions.shape[1]]
    chosen, best, perplexity = 2, -np.inf, {}
    for size in sizes if pairs.nnz else ():
        model = TopicTracker(size, max_iter=15, tol=0, random_state=seed).fit([training])
        mixes = model.transform([shown])[0]
        score = np.average(
            np.log(np.einsum("ij,ji->i", mixes[pairs.row], model.components_[0][:, pairs.col])), weights=pairs.data
        )
        perplexity[str(size)] = round(float(np.exp(-score)), 1)
        if score > best + _WORTH_IT:
            chosen, best = size, score
        elif size > 2 * chosen:
            break
    return {"chosen": chosen, "perplexity": perplexity}
