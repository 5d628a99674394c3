"""The themes of a shop's sessions as they are stored, and the tables that all themes have."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.ita.model import IndependentTopicAnalysis
from topictrail.readers.distinct import positions
from topictrail.topics.matching import TopicsRecord, write_history
from topictrail.topics.naming import leading_terms
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays, read, save_arrays

TABLES = ("themes", "theme_terms", "theme_history")
_ARRAYS = ("prototypes", "baseline", "peaks")


class ThemesRecord(TopicsRecord):
    as_of: datetime | None = None


@dataclass(frozen=True)
class Themes:
    model: IndependentTopicAnalysis
    terms: pl.Series
    ids: np.ndarray
    prototypes: np.ndarray  # (terms, themes): the mean document of each theme, at unit length
    baseline: np.ndarray  # the share of documents that held each term, when the themes last changed
    peaks: np.ndarray  # the greatest weight of documents that each theme has had

    @classmethod
    def load(cls, result: TaskResult[ThemesRecord] | None) -> Themes | None:
        if result is None or not result.record.ids:
            return None
        model, terms = IndependentTopicAnalysis.load(result / "model.npz"), read(result / "terms.parquet")["term"]
        return cls(model, terms, np.array(result.record.ids, np.int32), *load_arrays(result.path, _ARRAYS))

    def with_terms(self, terms: pl.Series) -> Themes:
        """Move the model to a new vocabulary, ready for an update."""
        columns = positions(terms, self.terms)
        baseline = np.where(columns >= 0, self.baseline[columns], 0)
        return replace(self, model=self.model.select_terms(columns), terms=terms, baseline=baseline)

    def similarity(self, counts: csr_array) -> np.ndarray:
        """Return each document's cosine with each theme's prototype: (documents, themes)."""
        return self.model.weigh(counts) @ self.prototypes

    def assign(self, counts: csr_array) -> pl.DataFrame:
        """Return each document's `theme` and `weight`. One that shares no term with any theme has none."""
        cosines = self.similarity(counts)
        nearest = pl.DataFrame({"theme": self.ids[cosines.argmax(axis=1)], "weight": cosines.max(axis=1)})
        return nearest.select(pl.when(pl.col("weight") > 0).then(pl.all()))


def write_themes(
    out: Path, themes: Themes | None, record: ThemesRecord, previous: TaskResult[ThemesRecord] | None
) -> ThemesRecord:
    """Write the model, if there is one, and the `TABLES`."""
    if themes:
        themes.model.save(out / "model.npz")
        themes.terms.to_frame("term").write_parquet(out / "terms.parquet")
        save_arrays(out, **{name: getattr(themes, name) for name in _ARRAYS})
        write_theme_tables(out, themes.model.components_, themes.terms, themes.model.kurtosis_, record, previous)
    else:
        write_theme_tables(out, np.zeros((0, 1)), pl.Series(dtype=pl.String), np.zeros(0), record, previous)
    return record


def write_theme_tables(
    out: Path,
    weights: np.ndarray,
    terms: pl.Series,
    kurtosis: np.ndarray,
    record: ThemesRecord,
    previous: TaskResult[ThemesRecord] | None,
) -> None:
    """Write the `TABLES` of some (themes, terms) `weights`. They do not depend on which document has which theme."""
    ids, leading = np.array(record.ids, np.int32), leading_terms(weights)
    schema = {"theme": pl.Int32, "name": pl.String, "kurtosis": pl.Float64}
    pl.DataFrame([ids, record.names, kurtosis], schema, orient="col").sort("theme").write_parquet(
        out / "themes.parquet"
    )
    columns = [
        ids.repeat(leading.shape[1]),
        terms.gather(leading.ravel()),
        np.take_along_axis(weights, leading, 1).ravel(),
    ]
    table = pl.DataFrame(columns, {"theme": pl.Int32, "term": pl.String, "weight": pl.Float32}, orient="col")
    table.filter(pl.col("weight") > 0).sort("theme", maintain_order=True).write_parquet(out / "theme_terms.parquet")
    write_history(out, "theme", previous, record, record.as_of)
