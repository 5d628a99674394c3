"""A collection's fitted themes: how they are stored, and how they label documents."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl

from topictrail.documents.clusters import Cluster
from topictrail.documents.prototypes import NO_THEME, Prototypes, nearest
from topictrail.documents.spaces import EmbeddingSpace, Features, Space, TermSpace
from topictrail.topics.themes import ThemesRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays, read, save_arrays
from topictrail.workspace.summary import NewSubject

_DOCUMENTS_AT_ONCE = 50_000
_IDS = pl.Schema({"cluster": pl.Int32, "theme": pl.Int32})


class DocumentThemesRecord(ThemesRecord):
    rows: int = 0
    """The stored documents that have been taken in, replaced ones included."""
    first_rows: int | None = None
    """Those of the first fit, whose order says nothing about what is new."""
    replaced: int = 0
    """How many had been replaced at the last refit. Any replaced since still count by their old text."""
    erased: int = 0
    rules: str = ""
    """As in the counts that it was fitted on."""
    asked: int | Literal["auto"] | None = None
    """The setting `themes` at the last refit."""
    embedding_model: str | None = None
    clusters: list[Cluster] = []
    """In the order of the prototypes. Empty if each theme is one cluster that takes any document."""
    new_subjects: list[NewSubject] = []
    loose_themes: dict[int, float] = {}
    correction: str | None = None
    """What a user asked for, if that is all that changed."""

    @property
    def all_clusters(self) -> list[Cluster]:
        return self.clusters or [Cluster(id=theme, theme=theme) for theme in self.ids]


@dataclass(frozen=True)
class FittedThemes:
    space: Space
    terms: pl.Series
    clusters: list[Cluster]
    prototypes: np.ndarray  # (terms or dimensions, clusters)

    @classmethod
    def load(cls, fit: TaskResult[DocumentThemesRecord]) -> Self:
        space = (EmbeddingSpace if fit.record.embedding_model else TermSpace).load(fit.path)
        return cls(
            space, read(fit / "terms.parquet")["term"], fit.record.all_clusters, *load_arrays(fit.path, ["prototypes"])
        )

    def save(self, out: Path) -> None:
        self.space.save(out)
        self.terms.to_frame("term").write_parquet(out / "terms.parquet")
        save_arrays(out, prototypes=self.prototypes)

    def fitting(self, features: Features) -> np.ndarray:
        """Return (documents, clusters) cosines, with zero where a document does not fit."""
        prototypes = Prototypes(self.prototypes, np.array([cluster.floor for cluster in self.clusters], np.float32))
        return prototypes.fitting(self.space.vectors(features))

    def assign(self, features: Features) -> pl.DataFrame:
        """Return each document's `cluster`, `theme` and `weight`, which are null if it fits none."""
        ids = pl.DataFrame([(each.id, each.theme) for each in self.clusters], _IDS, orient="row")
        parts = [ids.clear().with_columns(weight=pl.lit(None, pl.Float32))]
        for start in range(0, features.shape[0], _DOCUMENTS_AT_ONCE):
            fitting = self.fitting(features[start : start + _DOCUMENTS_AT_ONCE])
            at = pl.Series(nearest(fitting)).replace(NO_THEME, None)
            weight = pl.Series("weight", fitting.max(axis=1, initial=0), pl.Float32).replace(0, None)
            parts.append(ids.select(pl.all().gather(at)).with_columns(weight))
        return pl.concat(parts)
