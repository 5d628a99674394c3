"""Ask a collection's release about texts: which theme a new one has, and which stored ones are like another."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from topictrail.documents.collection import Collection, Stored, counts_of, with_excerpts
from topictrail.documents.corpus import CorpusRecord
from topictrail.documents.counts import CountsRecord, cleaned, read_boilerplate
from topictrail.documents.embeddings import EmbeddingsRecord
from topictrail.documents.encoder import encoder
from topictrail.documents.fitted import DocumentThemesRecord, FittedThemes
from topictrail.documents.prototypes import product
from topictrail.documents.spaces import Features
from topictrail.documents.tokens import Tokeniser
from topictrail.errors import InputError
from topictrail.settings import TokenSettings
from topictrail.workspace.release import Release


class Labeller:
    """Prepares texts as the release's own were prepared."""

    def __init__(self, release: Release) -> None:
        fit = release.model("themes", DocumentThemesRecord)
        if release.summary.kind != "documents" or fit is None:
            raise InputError(f"{release.path.parents[1]}: this is a shop's workspace. Give one that `themes` made.")
        self._release, self._record, self.themes = release, fit.record, FittedThemes.load(fit)
        self._tokeniser = Tokeniser(release.state.settings.part(TokenSettings), release.summary.languages)
        self._boilerplate = read_boilerplate(fit.path)

    def features(self, texts: pl.Series, is_bag: bool = False) -> Features:
        texts = texts if is_bag else cleaned(texts, self._boilerplate)
        if self._record.embedding_model:
            return encoder(self._record.embedding_model).embed(texts.to_list())
        return counts_of(*self._tokeniser.count(texts, is_bag), self.themes.terms)

    def features_of(self, texts: Iterable[Any]) -> Features:
        """Take texts as Python has them: perhaps missing, with Windows' line ends, or with half an emoji."""
        whole = [text.encode(errors="replace").decode() if isinstance(text, str) else "" for text in texts]
        return self.features(pl.Series(whole, dtype=pl.String).str.replace_all("\r\n", "\n").str.strip_chars())

    def label(self, features: Features) -> pl.DataFrame:
        """Return each text's `theme` and `weight`, which are null if it fits none."""
        return self.themes.assign(features).drop("cluster")

    def similar(self, document: str, top: int) -> pl.DataFrame:
        """Return the `document`, `similarity`, `theme` and `text` of the stored documents nearest one of them."""
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}.")
        release = self._release
        corpus, counts = release.model("corpus", CorpusRecord), release.model("term-counts", CountsRecord)
        assert corpus and counts
        stored = Stored(corpus, counts, release.model("embeddings", EmbeddingsRecord))
        collection = Collection.load(stored, self._record.rows).with_terms(self.themes.terms)
        if (place := collection.documents["id"].index_of(document)) is None:
            raise InputError(f"There is no document {document!r}. Give an id from the table `document_themes`.")
        vectors = self.themes.space.vectors(collection.features)
        own = vectors[[place]]
        cosines = product(vectors, (own if isinstance(own, np.ndarray) else own.toarray()).T)[:, 0]
        others = collection.documents.select("row", document="id", similarity=cosines.clip(max=1))
        others = others.filter(pl.col("document") != document, pl.col("similarity") > 0)
        nearest = with_excerpts(others.sort(-pl.col("similarity"), "row").head(top), corpus.path)
        labels = release.table("document_themes").select("document", "theme")
        return nearest.join(labels, on="document", maintain_order="left").select(
            "document", "similarity", "theme", "text"
        )
