"""From texts to words, and from words to terms."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import regex
import Stemmer
from scipy.sparse import csr_array, vstack

from topictrail.documents.chunks import Chunks
from topictrail.documents.languages import dropped_words, languages_of, usual_languages
from topictrail.errors import InputError
from topictrail.models.incidence import Incidence
from topictrail.models.ita.products import tf_idf
from topictrail.models.sparse import document_frequencies, move_columns
from topictrail.models.threads import in_parallel, spans
from topictrail.readers.distinct import factorise, positions
from topictrail.settings import TokenSettings

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\p{N}\u200c]*(?:'\p{L}+)?")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_HIRAGANA = re.compile("[\u3040-\u309f]{1,2}")
_KATAKANA = re.compile("([\u30a1-\u30fa\u30fc]{2,})")
_LONGEST = 40
_TEXTS_AT_ONCE = 8192
_NUMBERS = "0123456789.,-/$%"
_PUNCTUATION = '.,;:!?()<>"'


@dataclass
class Tokeniser:
    settings: TokenSettings
    languages: list[str] = field(default_factory=list)
    """Those that are usual in the collection, commonest first."""

    def count(self, texts: pl.Series, is_bag: bool = False, learning: bool = False) -> tuple[csr_array, pl.Series]:
        """Return (texts, terms) counts, and the terms in order. When `learning`, add to the usual languages."""
        counts, distinct = count_words(texts, str.split if is_bag else words)
        found, named = distinct.to_list(), self.settings.languages
        if learning and not is_bag:
            self.languages = named or list(dict.fromkeys(self.languages + usual_languages(counts, found))) or ["en"]
        own = np.full(len(texts), "") if is_bag else languages_of(counts, found, named, self.languages)
        codes, language = np.unique(own, return_inverse=True)

        # Each language has its own copy of the words, of which only those in use need its rule.
        pairs = counts.indices + (language * len(found)).astype(np.int32).repeat(np.diff(counts.indptr))
        used = np.flatnonzero(np.bincount(pairs))
        rules = list(map(self._rule, codes.tolist()))
        by_pair = pl.Series(
            "term", [rules[at // len(found)](found[at % len(found)]) for at in used.tolist()], pl.String
        )
        terms = by_pair.drop_nulls().unique().sort()
        targets = np.full(len(codes) * len(found), -1)
        targets[used] = positions(by_pair, terms)
        by_language = csr_array((counts.data, pairs, counts.indptr), (len(texts), len(targets)))
        counts = move_columns(by_language, targets, len(terms))
        counts.sum_duplicates()
        return counts, terms

    def _rule(self, language: str) -> Callable[[str], str | None]:
        """Return the function that turns a word into a term, or into None. With no language, words are terms."""
        if not language:
            return lambda word: word if word and word not in self.settings.stop_words else None
        stemmer, dropped = self._stemmer(language), dropped_words(language)
        unwanted = {stemmer(word) for given in self.settings.stop_words for word in words(given)}

        def term(word: str) -> str | None:
            short = len(word) < 3 and (_HIRAGANA.fullmatch(word) if _UNSPACED.match(word) else len(word) < 2)
            if short or word in dropped or len(word) > _LONGEST or word.endswith("n't"):
                return None
            return None if (stem := stemmer(word)) in unwanted else stem

        return term

    def _stemmer(self, language: str) -> Callable[[str], str]:
        try:
            return Stemmer.Stemmer(language, 0).stemWord if self.settings.stem else str
        except KeyError:
            if language in self.languages[:1]:
                raise InputError(f"There is no stemmer for the language {language!r}. Turn `stem` off.") from None
            return str


def weighted(counts: csr_array, collection: csr_array) -> csr_array:
    """Return documents as damped tf-idf rows at unit length, by the idf of a `collection` with the same terms."""
    idf = np.log((collection.shape[0] + 1) / np.maximum(document_frequencies(collection), 1))
    return tf_idf(counts, idf.astype(np.float32), damped=True)


def words(chunk: str) -> list[str]:
    """Return the words of a text, in lower case, without bare numbers."""
    bare = chunk.strip(_PUNCTUATION)
    if bare.isalpha() and bare.isascii():
        return [bare.lower()]
    if not bare.strip(_NUMBERS):
        return []
    text = unicodedata.normalize("NFKC", chunk).casefold().replace("’", "'")
    found = _WORD.findall(text)
    if not text.isascii() and _UNSPACED.search(text):
        found = [word for run in found for word in _segment(run) if not word.isdigit()]
    # Of l'hôtel and shop's, the longer side is the word.
    return [max(word.split("'"), key=len) if "'" in word and not word.endswith("n't") else word for word in found]


def count_words(texts: pl.Series, split: Callable[[str], Iterable[str]]) -> tuple[csr_array, pl.Series]:
    """Return (texts, words) counts, and the words that `split` finds in the texts' chunks."""
    parts = in_parallel(Chunks.of, [texts[rows] for rows in spans(len(texts), _TEXTS_AT_ONCE)] or [texts])
    chunks, codes = factorise(pl.concat(part.distinct for part in parts))
    split_up = pl.Series([" ".join(split(chunk)) for chunk in chunks.to_list()], dtype=pl.String).str.split(" ")
    found, words_of = factorise(split_up.explode())
    by_chunk = Incidence.of(np.r_[0, split_up.list.len().to_numpy().cumsum()], words_of.to_numpy(), len(found))

    def count(part: tuple[Chunks, np.ndarray]) -> csr_array:
        own, places = part
        return Incidence.of(*by_chunk.rows(places), len(found)).sums(own.numbers, own.lengths)

    places = np.split(codes.to_numpy(), np.cumsum([len(part.distinct) for part in parts[:-1]], dtype=int))
    return vstack(in_parallel(count, zip(parts, places, strict=True)), format="csr"), found


def _segment(run: str) -> Iterable[str]:
    try:
        from icu4py.breakers import WordBreaker
    except ImportError:
        raise InputError(
            "Japanese, Chinese and Thai need a dictionary. Install topictrail with its `cjk` extra."
        ) from None
    # The dictionary cuts loanwords and brands that it does not know, but a run of katakana is one word.
    parts = _KATAKANA.split(run)
    return [word for place, part in enumerate(parts) for word in ([part] if place % 2 else WordBreaker(part, "und"))]
