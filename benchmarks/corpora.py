"""Public corpora as count matrices, and the measures by which topics are compared."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from topictrail.documents.corpus import DocumentFile, current, read_documents
from topictrail.documents.counts import count_terms, load_counts
from topictrail.settings import TableSettings, TokenSettings
from topictrail.workspace.cache import Runner
from topictrail.workspace.folder import ForgottenIds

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
        corpus = run(read_documents, [DocumentFile(str(path), name, "")], TableSettings(), None, ForgottenIds([], b""))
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
