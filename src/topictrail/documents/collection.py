"""The current version of each document, with all that themes are made from."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.documents.cleaning import messages, without_links
from topictrail.documents.corpus import CorpusRecord, current, texts_at
from topictrail.documents.counts import CountsRecord, load_counts
from topictrail.documents.embeddings import EmbeddingsRecord, load_embeddings
from topictrail.documents.spaces import Features
from topictrail.events.privacy import masked
from topictrail.models.sparse import move_columns
from topictrail.readers.distinct import map_distinct, positions
from topictrail.workspace.cache import TaskResult

_EXCERPT = 240


@dataclass(frozen=True)
class Stored:
    """What a workspace holds of its documents."""

    corpus: TaskResult[CorpusRecord]
    counts: TaskResult[CountsRecord]
    embeddings: TaskResult[EmbeddingsRecord] | None


@dataclass
class Collection:
    stored: Stored
    documents: pl.DataFrame  # row, id, time, replaces, counted
    counts: csr_array
    terms: pl.Series

    @classmethod
    def load(cls, stored: Stored, rows: int | None = None) -> Collection:
        """Load the documents as they were when some `rows` had been stored. By default, as they are."""
        documents = current(stored.corpus.path, "id", "time", "replaces", "counted", rows=rows)
        counts, terms = load_counts(stored.counts)
        return cls(stored, documents, counts[documents["row"].to_numpy()], terms)

    def with_terms(self, terms: pl.Series) -> Collection:
        return Collection(self.stored, self.documents, counts_of(self.counts, self.terms, terms), terms)

    @cached_property
    def rows(self) -> np.ndarray:
        """Each document's place among all that were stored, which is the order of arrival."""
        return self.documents["row"].to_numpy().astype(np.int64)

    @cached_property
    def features(self) -> Features:
        return load_embeddings(self.stored.embeddings)[self.rows] if self.stored.embeddings else self.counts

    @cached_property
    def informed(self) -> np.ndarray:
        """The positions of the documents that have anything to go by."""
        features = self.features
        return np.flatnonzero(features.any(axis=1) if isinstance(features, np.ndarray) else np.diff(features.indptr))


def counts_of(counts: csr_array, terms: pl.Series, wanted: pl.Series) -> csr_array:
    """Return the counts of some terms, under another vocabulary."""
    return move_columns(counts, positions(terms, wanted), len(wanted)).sorted_indices()


def with_excerpts(table: pl.DataFrame, corpus: Path) -> pl.DataFrame:
    """Add the `text` of each stored `row` as it may be quoted. If there is a column `term`, it is quoted in context."""
    texts = texts_at(corpus, table["row"])
    quotable = without_links(map_distinct(messages(texts["text"]), masked, pl.String))
    texts = texts.with_columns(quotable.str.replace_all(r"\s+", " ").str.strip_chars())
    table = table.join(texts, on="row", maintain_order="left")
    terms = table["term"] if "term" in table else [None] * len(table)
    return table.with_columns(text=pl.Series(list(map(_excerpt, table["text"], terms, strict=True)), dtype=pl.String))


def _excerpt(text: str, term: str | None) -> str:
    found = re.search(rf"(?i)(?<![a-z]){re.escape(term)}", text) if term else None
    start = found.start() - _EXCERPT // 3 if found and found.end() > _EXCERPT else 0
    return "…" * bool(start) + text[start : start + _EXCERPT] + "…" * (len(text) > start + _EXCERPT)
