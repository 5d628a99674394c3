"""Independent Topic Analysis of dense vectors, such as sentence embeddings.

Their axes mean nothing, so the rotation seeks topics that few documents have, rather than few terms. And their few
hundred dimensions need no sketch: the sum of their outer products is exact, and is added to as documents arrive.
"""

import numpy as np

from topictrail.models.ita.rotation import rotate_symmetric
from topictrail.models.ita.subspace import gram_matrix, leading_eigenpairs, reciprocal

_UNSEEN = 0.1
"""Of the mean direction's energy."""


def second_moments(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return all that is needed of these documents to find their leading singular vectors."""
    return gram_matrix(vectors, np.sqrt(weights, dtype=np.float32)) if len(vectors) else np.zeros(vectors.shape[1:] * 2)


def independent_scores(projected: np.ndarray) -> np.ndarray:
    """Turn (documents, k) projections on singular vectors into scores on k independent topics."""
    energies, axes = leading_eigenpairs(gram_matrix(projected), projected.shape[1])
    white = (projected @ (axes * reciprocal(np.sqrt(energies)))).astype(np.float32)
    return white @ rotate_symmetric(white, np.eye(white.shape[1]))


def topic_scores(moments: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the scores of a sample of `vectors` on `count` topics of all documents so far."""
    return independent_scores(vectors @ leading_eigenpairs(moments, count)[1].astype(np.float32))


def half_whitening(moments: np.ndarray) -> np.ndarray:
    """Return the matrix that damps the directions which most documents share, as the idf damps common terms.

    It goes half the way to equal variances. Directions that no document has are not raised, or a text in other words
    would seem far from its theme.
    """
    energies, axes = np.linalg.eigh(moments)
    energies = np.maximum(energies, 0) / max(energies.mean(), 1e-30)
    raised = ((energies[-1] + 1) / (energies + 1)) ** 0.25
    return (axes * (1 + (raised - 1) * energies / (energies + _UNSEEN)) @ axes.T).astype(np.float32)
