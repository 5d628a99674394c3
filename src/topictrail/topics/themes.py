"""A fitted set of themes: how it is stored, and how it labels documents or sessions."""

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
    rows: int = 0
    """The stored documents that have been taken in, replaced ones included. Not for sessions."""
    replaced: int = 0
    """How many of those had been replaced at the last refit. Any replaced since still count by their old text."""
    erased: int = 0


@dataclass(frozen=True)
class Themes:
    model: IndependentTopicAnalysis
    terms: pl.Series
    ids: np.ndarray
    prototypes: np.ndarray  # (terms, themes): the mean document of each theme, at unit length
    baseline: np.ndarray  # the share of documents that held each term, when the themes last changed
    peaks: np.ndarray  # the greatest weight of documents that each theme has had

    @classmethod
    def load(cls, result: TaskResult[ThemesRecord] | None) -> "Themes | None":
        if result is None or not result.record.ids:
            return None
        model, terms = IndependentTopicAnalysis.load(result / "model.npz"), read(result / "terms.parquet")["term"]
        return cls(model, terms, np.array(result.record.ids, np.int32), *load_arrays(result.path, _ARRAYS))

    def with_terms(self, terms: pl.Series) -> "Themes":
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
    """Write the model, if there is one, and the `TABLES`, which do not depend on which document has which theme."""
    table = pl.DataFrame(schema={"theme": pl.Int32, "name": pl.String, "kurtosis": pl.Float64})
    terms = pl.DataFrame(schema={"theme": pl.Int32, "term": pl.String, "weight": pl.Float32})
    if themes:
        themes.model.save(out / "model.npz")
        themes.terms.to_frame("term").write_parquet(out / "terms.parquet")
        save_arrays(out, **{name: getattr(themes, name) for name in _ARRAYS})
        leading = leading_terms(themes.model.components_)
        weights = np.take_along_axis(themes.model.components_, leading, 1)
        table = pl.DataFrame([themes.ids, record.names, themes.model.kurtosis_], table.schema, orient="col")
        columns = [themes.ids.repeat(leading.shape[1]), themes.terms.gather(leading.ravel()), weights.ravel()]
        terms = pl.DataFrame(columns, terms.schema, orient="col")
    table.sort("theme").write_parquet(out / "themes.parquet")
    terms.filter(pl.col("weight") > 0).sort("theme", maintain_order=True).write_parquet(out / "theme_terms.parquet")
    write_history(out, "theme", previous, record, record.as_of)
    return record
