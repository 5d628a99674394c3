"""From texts to their chunks between white space, from chunks to words, and from words to terms."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import polars as pl
import regex
import Stemmer
import stopwordsiso
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from topictrail.errors import InputError
from topictrail.events.privacy import EMAIL_ADDRESS
from topictrail.readers.distinct import factorise

_COMMON_LANGUAGES = "en de fr es it pt nl sv da no fi pl cs ro hu tr ru uk el ar fa he hi id vi ja zh ko th"
_MORE_STOP_WORDS = {"said", "says", "did", "does", "just", "mr", "mrs", "ms", "st", "nd", "rd", "th"}
_LEAST_COVERAGE = 0.08
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\p{N}\u200c]*(?:'\p{L}+)?")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_HIRAGANA = re.compile("[\u3040-\u309f]{1,2}")
_KATAKANA = re.compile("([\u30a1-\u30fa\u30fc]{2,})")
_LONGEST = 40
_NUMBERS = "0123456789.,-/$%"
_PUNCTUATION = '.,;:!?()<>"'


def split_texts(texts: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """Cut texts at white space. Returns the distinct chunks, each text's chunks in turn, and how many each text has.

    A text repeats its chunks many times over, so the slower rules for words are applied to the distinct ones alone.
    """
    chunk = pl.Categorical(pl.Categories.random())
    spaced = pl.col("text").str.replace_many([chr(code) for code in range(32)], [" "])
    split = texts.to_frame("text").lazy().select(spaced.str.split(" ").cast(pl.List(chunk))).collect()["text"]
    distinct, numbers = factorise(split.explode())
    return distinct, numbers.to_numpy(), split.list.len().to_numpy()


def words(chunk: str) -> list[str]:
    """Return the words of a text, in lower case, without links, addresses and bare numbers."""
    bare = chunk.strip(_PUNCTUATION)
    if bare.isalpha() and bare.isascii():
        return [bare.lower()]
    if not bare.strip(_NUMBERS):
        return []
    text = unicodedata.normalize("NFKC", chunk).casefold().replace("’", "'")
    if "@" in text or "://" in text:
        text = EMAIL_ADDRESS.sub(" ", re.sub(r"https?://[!-~]+", " ", text))
    found = _WORD.findall(text)
    if not text.isascii() and _UNSPACED.search(text):
        found = [word for run in found for word in _segment(run) if not word.isdigit()]
    # Of l'hôtel and shop's, the longer side is the word.
    return [max(word.split("'"), key=len) if "'" in word and not word.endswith("n't") else word for word in found]


def term_rule(languages: list[str], stem: bool) -> Callable[[str], str | None]:
    """Return the function that turns a word into a term, or into None."""
    stop = frozenset().union(*map(stop_words, languages))
    try:
        stemmer = Stemmer.Stemmer(languages[0], 0).stemWord if stem and languages else str
    except KeyError:
        raise InputError(f"There is no stemmer for the language {languages[0]!r}. Turn `stem` off.") from None

    def term(word: str) -> str | None:
        short = len(word) < 3 and (_HIRAGANA.fullmatch(word) if _UNSPACED.match(word) else len(word) < 2)
        return None if short or word in stop or len(word) > _LONGEST or word.endswith("n't") else stemmer(word)

    return term


@cache
def stop_words(language: str) -> frozenset[str]:
    if language == "en":  # The ISO list for English also holds words such as order, problem and small.
        return ENGLISH_STOP_WORDS | _MORE_STOP_WORDS
    if not stopwordsiso.has_lang(language):
        raise InputError(f"`languages`: {language!r} is not a known ISO 639-1 code. Try en, de or ja.")
    return frozenset(word.casefold() for word in stopwordsiso.stopwords(language))


def recognise_languages(frequencies: dict[str, float]) -> list[str]:
    """Return the languages whose stop words make up a fair share of the text, commonest first."""
    left, total, found = dict(frequencies), sum(frequencies.values()), list[str]()
    while True:
        coverage = {code: sum(left.get(word, 0) for word in stop_words(code)) for code in _COMMON_LANGUAGES.split()}
        best = max(coverage, key=coverage.__getitem__)
        if coverage[best] <= _LEAST_COVERAGE * total:
            return found or ["en"]
        found.append(best)
        for word in stop_words(best):
            left.pop(word, None)


def word_matrix(chunks: list[str], split: Callable[[str], Iterable[str]]) -> tuple[csr_array, pl.Series]:
    """Return (chunks, words) ones, with a word as often as its chunk has it; and the words."""
    split_up = pl.Series([" ".join(split(chunk)) for chunk in chunks], dtype=pl.String).str.split(" ")
    found, codes = factorise(split_up.explode())
    starts = np.r_[0, split_up.list.len().to_numpy().cumsum()].astype(np.int32)
    ones = (np.ones(len(codes), np.float32), codes.to_numpy().astype(np.int32), starts)
    return csr_array(ones, (len(chunks), len(found))), found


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
