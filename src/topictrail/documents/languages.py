"""Tell each document's language by its stop words."""

from functools import cache

import numpy as np
import stopwordsiso
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from topictrail.errors import InputError

_LATIN = ["en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "no", "fi", "pl", "cs", "ro", "hu", "tr", "id", "vi"]
_OTHER_SCRIPTS = ["ru", "uk", "el", "ar", "fa", "he", "hi", "ja", "zh", "ko", "th"]
_MORE_STOP_WORDS = {"said", "says", "did", "does", "just", "mr", "mrs", "ms", "st", "nd", "rd", "th", "ve", "ll"}
_CLEAR_LEAD = 2
"""In stop words. One alone may be a name, or an ordinary word of another language, as "hat" is."""
_LEAST_SHARE = 0.01


@cache
def stop_words(language: str) -> frozenset[str]:
    if language == "en":  # The ISO list for English also holds words such as order, problem and small.
        return ENGLISH_STOP_WORDS | _MORE_STOP_WORDS
    if not stopwordsiso.has_lang(language):
        raise InputError(f"`languages`: {language!r} is not a known ISO 639-1 code. Try en, de or ja.")
    return frozenset(word.casefold() for word in stopwordsiso.stopwords(language))


@cache
def dropped_words(language: str) -> frozenset[str]:
    """Return the words that a document in this language loses. In another script, English ones cannot be its own."""
    return stop_words(language) | (stop_words("en") if language in _OTHER_SCRIPTS else frozenset())


def languages_of(counts: csr_array, words: list[str], named: list[str], usual: list[str]) -> np.ndarray:
    """Return the language of each row of (documents, words) counts: one of those `named`, if any are.

    Where a text has few stop words, the `usual` languages of its collection come first.
    """
    codes = named or [*_LATIN, *_OTHER_SCRIPTS]
    lead = dict.fromkeys(usual, _CLEAR_LEAD - 1) | dict.fromkeys(usual[:1], _CLEAR_LEAD - 0.5)
    hits = _stop_word_hits(counts, words, codes) + np.array([lead.get(code, 0) for code in codes], np.float32)
    return np.array(codes)[hits.argmax(axis=1)]


def usual_languages(counts: csr_array, words: list[str]) -> list[str]:
    """Return the languages in which a fair share of the documents are clearly written, commonest first."""
    codes = [*_LATIN, *_OTHER_SCRIPTS]
    hits = _stop_word_hits(counts, words, codes)
    second, first = np.sort(hits, axis=1)[:, -2:].T
    clear = np.bincount(hits.argmax(axis=1)[first >= second + _CLEAR_LEAD], minlength=len(codes))
    return [codes[at] for at in np.argsort(-clear, kind="stable") if clear[at] > _LEAST_SHARE * len(hits)]


def _stop_word_hits(counts: csr_array, words: list[str], codes: list[str]) -> np.ndarray:
    """Count the distinct stop words of each language that each document has. A lone letter may be anything."""
    listed = _all_stop_words(tuple(codes))
    columns = [at for at, word in enumerate(words) if word in listed and not (len(word) == 1 and word.isascii())]
    marks = np.array([[words[at] in stop_words(code) for code in codes] for at in columns], np.float32)
    has = counts[:, columns]
    has.data[:] = 1  # `sign` would sort each row first.
    return has @ marks.reshape(len(columns), len(codes))


@cache
def _all_stop_words(codes: tuple[str, ...]) -> frozenset[str]:
    return frozenset().union(*map(stop_words, codes))
