"""Sentences that many documents repeat whatever they are about, such as a disclaimer or a form's greeting."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.documents.tokens import Tokeniser, weighted
from topictrail.readers.distinct import positions

_SENTENCE = r"(?:[^\n.!?。]|[.!?][^\s]){20,}[.!?。]?"
_LEAST_DOCUMENTS, _LEAST_SHARE, _MOST_SENTENCES = 10, 0.005, 300
_LEAST_OWN_TERMS = 4
_TOGETHER, _ON_ONE_SIDE = 0.9, 0.8
_LIKE_THE_OTHERS = 0.75
"""The least cosine between the mean of the documents that have a sentence, without it, and the mean of the others."""


def find_boilerplate(texts: pl.Series, tokeniser: Tokeniser) -> list[str]:
    """Return the repeated sentences that stand before or after documents' own words, and say nothing about those.

    An error message that sixty tickets quote is repeated too. But they say little else, or else are unlike the others.
    """
    texts, sentence = texts.unique(maintain_order=True), pl.col("sentence")
    found = texts.str.extract_all(_SENTENCE).to_frame("sentence").with_row_index("text").explode("sentence")
    found = found.with_columns(sentence.str.strip_chars()).drop_nulls().unique(maintain_order=True)
    repeated = found.group_by("sentence").agg("text").sort(-pl.col("text").list.len().cast(pl.Int32), "sentence")
    repeated = repeated.filter(pl.col("text").list.len() >= max(_LEAST_DOCUMENTS, _LEAST_SHARE * len(texts)))
    if (repeated := repeated.head(_MOST_SENTENCES)).is_empty():
        return []
    counts, _ = tokeniser.count(pl.concat([texts, repeated["sentence"]]))
    documents, of_sentences = weighted(counts[: len(texts)], counts[: len(texts)]), counts[len(texts) :]
    has = np.zeros((len(repeated), len(texts)), bool)
    for row, own in zip(has, repeated["text"], strict=True):
        row[own.to_numpy()] = True
    text, place = found["text"].to_numpy(), positions(found["sentence"], repeated["sentence"])
    sizes, chosen = found["sentence"].str.len_chars().to_numpy(), []
    for at, own in enumerate(has):
        block = np.flatnonzero(has[:, own].mean(axis=1) >= _TOGETHER)
        is_kept = of_sentences[block].sum(axis=0) == 0
        if _is_on_one_side(text, sizes * ~np.isin(place, block), place == at) and _is_like_the_others(
            documents, is_kept, own
        ):
            chosen.append(at)
    if not chosen:
        return []
    left = np.diff(tokeniser.count(without_boilerplate(texts, repeated["sentence"].gather(chosen).to_list()))[0].indptr)
    return sorted(repeated["sentence"][at] for at in chosen if np.median(left[has[at]]) >= _LEAST_OWN_TERMS)


def without_boilerplate(texts: pl.Series, boilerplate: list[str]) -> pl.Series:
    longest_first = sorted(boilerplate, key=len, reverse=True)
    return texts.str.replace_many(longest_first, [" "], leftmost=True) if boilerplate else texts


def _is_on_one_side(text: np.ndarray, sizes: np.ndarray, is_it: np.ndarray) -> bool:
    """Given the `text` and size of all sentences in turn, say whether one is nearly always first, or last."""
    totals = np.bincount(text, sizes)
    before, whole = (sizes.cumsum() - (totals.cumsum() - totals)[text])[is_it], totals[text[is_it]]
    return max(np.mean(before < 0.3 * whole), np.mean(before > 0.7 * whole)) >= _ON_ONE_SIDE


def _is_like_the_others(documents: csr_array, is_kept: np.ndarray, own: np.ndarray) -> bool:
    if np.count_nonzero(~own) < _LEAST_DOCUMENTS:
        return True
    sides = np.array([own, ~own], np.float32)
    sums, squares, sizes = sides @ documents * is_kept, sides @ (documents.power(2) @ is_kept), sides.sum(axis=1)
    # Each document's product with itself is left out, or a small group would seem unlike any other.
    within = (np.square(sums).sum(axis=1) - squares) / (sizes * (sizes - 1))
    return bool(sums[0] @ sums[1] / sizes.prod() > _LIKE_THE_OTHERS * np.sqrt(np.maximum(within, 0).prod()))
