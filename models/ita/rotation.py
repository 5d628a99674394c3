"""Rotate singular vectors until each has as few large terms as it can: independent component analysis by kurtosis."""

import numpy as np

_MOST_ITERATIONS = 300
_SETTLED = 4e-6
_TERMS_A_TOPIC = 30
_LEAST_TERMS = 1000
_SKEW = 0.1
"""Kurtosis alone can be indifferent between two topics and their sum and difference. A little skew is not."""


def rotate_symmetric(vectors: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The fixed point `r <- mean(x (x.r)^3) - 3r` over terms x, for all topics at once.

    A fourth moment is made by the longest rows, so the others are left out. Scaled to the sample, the `3r`
    is then smaller than rounding, and without it each step can only raise the kurtosis.
    """
    lengths = np.einsum("ij,ij->i", vectors, vectors)
    skipped = max(len(vectors) - _LEAST_TERMS - _TERMS_A_TOPIC * len(start), 0)
    samples = vectors[np.argpartition(lengths, skipped)[skipped:]]
    rotation = nearest_rotation(start)
    for _ in range(_MOST_ITERATIONS):
        topics = rotation.T.astype(np.float32) @ samples.T
        squares = topics * topics
        topics += np.copysign(np.float32(_SKEW), np.vecdot(squares, topics))[:, None]
        before, rotation = rotation, nearest_rotation((np.multiply(squares, topics, out=squares) @ samples).T)
        if 1 - np.abs((before * rotation).sum(axis=0)).min() < _SETTLED:
            break
    return _signed(rotation, samples)


def rotate_by_deflation(vectors: np.ndarray, start: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The paper's step 5: one topic at a time, each term weighted by its probability P(w).

    The fixed point assumes white samples, so they are first whitened under P(w). The result is that
    whitening and the rotation in one matrix, which is not orthogonal.
    """
    energies, axes = np.linalg.eigh(vectors.T @ (vectors * probabilities[:, None]))
    whitening = axes / np.sqrt(np.maximum(energies, 1e-12 * energies.max() + 1e-30)) @ axes.T
    samples, rotation = vectors @ whitening, np.zeros(start.shape)
    for topic, axis in enumerate(nearest_rotation(np.linalg.solve(whitening, start)).T):
        for _ in range(_MOST_ITERATIONS):
            before, axis = axis, samples.T @ (probabilities * (samples @ axis) ** 3) - 3 * axis
            axis -= rotation @ (rotation.T @ axis)
            axis /= max(float(np.linalg.norm(axis)), 1e-30)
            if 1 - abs(axis @ before) < _SETTLED:
                break
        rotation[:, topic] = axis
    mixing = whitening @ rotation
    return _signed(mixing / np.maximum(np.linalg.norm(mixing, axis=0), 1e-30), vectors)


def _signed(rotation: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """So that each topic's largest term is positive."""
    topics = rotation.T.astype(np.float32) @ vectors.T
    return rotation * np.where(topics.max(axis=1) < -topics.min(axis=1), -1, 1)


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    matrix = matrix.astype(np.float64)
    energies, axes = np.linalg.eigh(matrix.T @ matrix)
    if energies[0] > 1e-9 * energies[-1]:  # Half the work of an SVD, which only a nearly singular matrix needs.
        return matrix @ (axes / np.sqrt(energies)) @ axes.T
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def kurtosis(topics: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The paper's measure of each row of `topics`, standardised under P(w) so that topics compare."""
    squares = np.square(topics, dtype=np.float64)
    weighted = squares * probabilities
    return np.einsum("ij,ij->i", weighted, squares) / np.maximum(weighted.sum(axis=1), 1e-30) ** 2 - 3
