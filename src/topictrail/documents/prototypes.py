"""A theme's prototype is its mean document. A document fits a theme if it is near enough to that."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from topictrail.models.ita.products import sparse_matmul
from topictrail.models.sparse import evenly
from topictrail.models.vectors import padded_rows

type Vectors = csr_array | np.ndarray
"""Documents at unit length, one a row: weighted terms, or embeddings."""
NO_THEME = -1
_MOST_ROUNDS, _SETTLED = 30, 0.005
_FITS = 0.4
"""A document fits a theme from this share of the way between an unrelated text and the theme's median document."""
_SURELY_FITS = 0.2
"""Of the way to a perfect match. Or a theme of near copies would refuse the same thing in other words."""


class Prototypes(NamedTuple):
    vectors: np.ndarray  # (terms or dimensions, themes), at unit length
    floors: np.ndarray  # the least cosine at which a document fits each

    def fitting(self, documents: Vectors) -> np.ndarray:
        """Return (documents, themes) cosines, with zero where a document does not fit."""
        cosines = product(documents, self.vectors)
        return cosines * (cosines >= self.floors)


def nearest(fitting: np.ndarray) -> np.ndarray:
    """Return each row's column with the highest value, if that is above zero."""
    return np.pad(fitting, ((0, 0), (1, 0))).argmax(axis=1) + NO_THEME


def product(documents: Vectors, columns: np.ndarray) -> np.ndarray:
    if isinstance(documents, np.ndarray):
        return documents @ columns.astype(np.float32)
    return sparse_matmul(documents, padded_rows(columns))[:, : columns.shape[1]]


class Groups(NamedTuple):
    """Some groups of a sample's documents, and how near each document is to each."""

    prototypes: Prototypes
    cosines: np.ndarray
    """(documents, groups). A member is compared with the others alone, as a new document would be."""
    medians: np.ndarray
    """Of each group's members."""
    chance: np.ndarray
    """What an unrelated text would have."""

    @property
    def fitting(self) -> np.ndarray:
        return self.cosines * (self.cosines >= self.prototypes.floors)


@dataclass(frozen=True)
class Sample:
    vectors: Vectors
    weights: np.ndarray
    """Below one for documents that a half-life has faded."""
    unrelated: float
    """The cosine of two texts that have nothing in common: zero by terms, but up to 0.7 by some embeddings."""

    @classmethod
    def of(cls, vectors: Vectors, weights: np.ndarray) -> Self:
        if issparse(vectors):
            return cls(vectors, weights, 0)
        some = vectors[evenly(np.arange(len(weights)), 500)]
        return cls(vectors, weights, max(float(np.quantile(some @ some.T, 0.01)), 0))

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, vectors=self.vectors[rows], weights=self.weights[rows])

    def sums(self, members: np.ndarray) -> np.ndarray:
        """Add up each group of (documents, groups) `members`: (terms or dimensions, groups)."""
        sums = csr_array(members.T * self.weights, dtype=np.float32) @ self.vectors
        return (sums.toarray() if issparse(sums) else sums).T

    def groups(self, members: np.ndarray) -> Groups:
        sums, (own, rows) = self.sums(members), np.nonzero(members.T)
        lengths, sizes = np.maximum(np.linalg.norm(sums, axis=0), 1e-30), members.sum(axis=0)
        cosines = product(self.vectors, vectors := sums / lengths)
        along, length, weight = cosines[rows, own] * lengths[own], lengths[own], self.weights[rows]
        others = np.sqrt(np.maximum(length**2 - 2 * weight * along + weight**2, 0))
        has_others = (others > 0.01 * length) & (sizes[own] > 2)
        cosines[rows, own] = np.where(has_others, (along - weight) / np.maximum(others, 1e-30), cosines[rows, own])
        by_group = np.split(cosines[rows, own], sizes.cumsum())[:-1]
        medians = np.array([np.median(each) if len(each) else 0 for each in by_group], np.float32)
        # A mean is shorter than its documents, so at unit length it is nearer to any text than they are.
        chance = np.minimum(self.unrelated / np.maximum(medians, 1e-30), 0.95 * medians)
        floors = chance + np.minimum(_FITS * (medians - chance), _SURELY_FITS * (1 - chance))
        return Groups(Prototypes(vectors, floors), cosines, medians, chance)

    def settle(self, members: np.ndarray) -> np.ndarray:
        """Run spherical k-means, in which a document that fits no group joins none."""
        for _ in range(_MOST_ROUNDS):
            before, members = members, as_members(nearest(self.groups(members).fitting), members.shape[1])
            members |= before & ~members.any(axis=0)  # A few short texts may share no word with each other.
            if (members != before).any(axis=1).mean() < _SETTLED:
                break
        return members


def as_members(labels: np.ndarray, count: int) -> np.ndarray:
    return labels[:, None] == np.arange(count)


def leading(scores: np.ndarray) -> np.ndarray:
    """Make each document a member of the topic on which it scores highest, unless it scores far below the others."""
    members = as_members(nearest(scores), scores.shape[1])
    medians = [np.median(own[rows]) if rows.any() else 0 for own, rows in zip(scores.T, members.T, strict=True)]
    return members & (scores > _FITS * np.array(medians))
