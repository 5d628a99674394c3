"""The two ways to compare documents: by their weighted terms, or by their sentence embeddings.

Each has an Independent Topic Analysis, which takes in new documents without seeing the old ones again.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from topictrail.documents.prototypes import Vectors
from topictrail.models.ita.embeddings import half_whitening, second_moments, topic_scores
from topictrail.models.ita.model import IndependentTopicAnalysis
from topictrail.workspace.files import load_arrays, save_arrays

type Features = csr_array | np.ndarray
"""One row a document: its term counts, or its embedding."""


@dataclass
class TermSpace:
    model: IndependentTopicAnalysis

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(IndependentTopicAnalysis.load(folder / "model.npz"))

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model.npz")

    def add(self, counts: Features, weights: np.ndarray) -> None:
        if len(weights):
            self.model.partial_fit(counts, sample_weight=weights)

    def fade(self, factor: float) -> None:
        self.model.fade(factor)

    def vectors(self, counts: Features) -> Vectors:
        return self.model.weigh(counts)

    def scores(self, counts: Features, topics: int) -> np.ndarray:
        """Return the scores of some documents on this many topics of all that have been added."""
        return (self.model if self.model.n_topics == topics else self.model.resize(topics)).project(counts)

    @property
    def topic_terms(self) -> np.ndarray | None:
        """The (topics, terms) weights behind the last `scores`."""
        return self.model.components_


@dataclass
class EmbeddingSpace:
    moments: np.ndarray
    topic_terms = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*load_arrays(folder, ["moments"]))

    def save(self, folder: Path) -> None:
        save_arrays(folder, moments=self.moments)

    def add(self, embeddings: Features, weights: np.ndarray) -> None:
        self.moments = self.moments + second_moments(embeddings, weights)
        vars(self).pop("_whitening", None)

    def fade(self, factor: float) -> None:
        self.moments = self.moments * factor

    def vectors(self, embeddings: Features) -> Vectors:
        whitened = embeddings.astype(np.float32) @ self._whitening
        return whitened / np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True), 1e-30)

    def scores(self, embeddings: Features, topics: int) -> np.ndarray:
        return topic_scores(self.moments, embeddings.astype(np.float32), topics)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return half_whitening(self.moments)


Space = TermSpace | EmbeddingSpace
