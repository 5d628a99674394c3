"""Cut URLs into the segments of their paths and their parameters. An escaped & separates nothing."""

import numpy as np
import polars as pl

from topictrail.models.compiling import kernel
from topictrail.readers.ranges import Ranges

_SLASH, _QUESTION, _AMPERSAND, _SEMICOLON, _HASH = b"/?&;#"


def url_pieces(urls: pl.Series, most: int) -> tuple[pl.Series, np.ndarray]:
    """Return up to `most` pieces of each URL in turn, each with the mark before it; and how many each URL has."""
    whole = Ranges.of(urls)
    starts, stops, counts = _pieces(*whole, most)
    return Ranges(whole.content, starts, stops).texts(), counts


@kernel
def _pieces(
    content: np.ndarray, url_starts: np.ndarray, url_stops: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    marks = 0
    for byte in content:
        marks += (byte == _SLASH) | (byte == _QUESTION) | (byte == _AMPERSAND) | (byte == _SEMICOLON)
    starts, stops = np.empty(marks, np.int64), np.empty(marks, np.int64)
    counts, filled = np.zeros(len(url_starts), np.int64), 0
    for url in range(len(url_starts)):
        at, stop = url_starts[url], url_stops[url]
        while 0 <= at < stop and counts[url] < most:
            mark, start, at = content[at], at, at + 1
            if mark not in (_SLASH, _QUESTION, _AMPERSAND, _SEMICOLON):
                continue
            # A segment may hold an ampersand, and a parameter a slash or a question mark.
            one, other = (_SLASH, _QUESTION) if mark == _SLASH else (_AMPERSAND, _AMPERSAND)
            while at < stop and content[np.uint64(at)] not in (one, other, _SEMICOLON, _HASH):
                at += 1
            starts[filled], stops[filled] = start, at
            filled, counts[url] = filled + 1, counts[url] + 1
    return starts[:filled], stops[:filled], counts
