"""Public corpora as count matrices, and the measures by which topics are compared."""

import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from topictrail.documents.collection import Stored
from topictrail.documents.corpus import DocumentFile, current, read_documents
from topictrail.documents.counts import count_terms, load_counts
from topictrail.documents.embeddings import embed_documents
from topictrail.documents.themes import update_themes
from topictrail.settings import DocumentSettings, DocumentTableSettings, DocumentThemeSettings, TokenSettings
from topictrail.workspace.cache import Runner
from topictrail.workspace.folder import ForgottenIds
from topictrail.workspace.policy import FIRST_FIT

MODEL = "Xenova/all-MiniLM-L6-v2"
# Table I of Nishigaki, Nitta and Onoda, which prints the stem "polic" once as "police".
TABLE_ONE = [
    "scor game lead quarter rebound",
    "soviet afghanistan israel foreign militari",
    "aleen macmin art entertain report",
    "bush polic budget senat tower",
    "million earn bank quarter billion",
    "polic counti offic orang citi",
]


class Corpus(NamedTuple):
    counts: csr_array
    terms: np.ndarray
    labels: np.ndarray | None = None


class Collection:
    """The documents flow's tasks, without Prefect. `seconds` is what the last batch took, less any embedding."""

    def __init__(self, folder, **settings):
        self.folder, self.settings, self.run = folder, DocumentSettings().updated(settings), Runner(folder)
        self.stored = self.fit = None

    def add(self, rows):
        path = rows if isinstance(rows, Path) else self.folder / f"{len(self.run.used)}.parquet"
        if path is not rows:
            rows.write_parquet(path)
        run, part, started = self.run, self.settings.part, time.perf_counter()
        files, before = [DocumentFile(path, path.name, "")], self.stored or Stored(None, None, None)
        corpus = run(read_documents, files, part(DocumentTableSettings), before.corpus, ForgottenIds([], b""))
        counts = run(count_terms, corpus, part(TokenSettings), before.counts)
        self.seconds, model = time.perf_counter() - started, self.settings.embedding_model
        self.stored = Stored(corpus, counts, model and run(embed_documents, corpus, counts, model, before.embeddings))
        reason, next_id, started = (
            (None if self.fit else FIRST_FIT),
            self.fit.record.next_id if self.fit else 0,
            time.perf_counter(),
        )
        self.fit = run(update_themes, self.stored, part(DocumentThemeSettings), self.fit, reason, next_id)
        self.seconds += time.perf_counter() - started
        return self.fit

    def themes(self):
        return pl.read_parquet(self.fit / "document_themes.parquet")["theme"]


@cache
def bag_of_words(data: Path, name: str) -> Corpus:
    folder = data / "documents"
    rows = (
        pl.read_csv(folder / f"docword.{name}.txt.gz", skip_rows=3, has_header=False, separator=" ")
        .to_numpy()
        .astype(np.int32)
    )
    terms = np.array((folder / f"vocab.{name}.txt").read_text().split())
    counts = csr_array(
        (rows[:, 2].astype(np.float32), (rows[:, 0] - 1, rows[:, 1] - 1)), (rows[:, 0].max(), len(terms))
    )
    labels = folder / f"labels.{name}.txt"
    return Corpus(counts, terms, np.array(labels.read_text().split()) if labels.exists() else None)


@cache
def tokenised(data: Path, name: str) -> Corpus:
    """By topictrail's tokeniser, in date order, without the terms of a single document."""
    path = data / "documents" / f"{name}.parquet"
    with tempfile.TemporaryDirectory() as temporary:
        run = Runner(Path(temporary))
        corpus = run(
            read_documents, [DocumentFile(path, name, "")], DocumentTableSettings(), None, ForgottenIds([], b"")
        )
        counts, terms = load_counts(run(count_terms, corpus, TokenSettings(), None))
        documents = (
            current(corpus.path, "id", "time")
            .join(pl.read_parquet(path).select("id", "label"), on="id")
            .sort("time", "row")
        )
    shared = np.flatnonzero(np.bincount(counts.indices) > 1)
    return Corpus(
        counts[documents["row"].to_numpy()][:, shared], terms.to_numpy()[shared], documents["label"].to_numpy()
    )


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The sum of matched absolute cosines between two sets of unit-length topics."""
    cosines = np.abs(first @ second.T)
    return float(cosines[linear_sum_assignment(cosines, maximize=True)].sum())


def table_one_words(leading_words: list[list[str]]) -> int:
    shared = np.array([[len(set(ours[:5]) & set(theirs.split())) for theirs in TABLE_ONE] for ours in leading_words])
    return int(shared[linear_sum_assignment(shared, maximize=True)].sum())
