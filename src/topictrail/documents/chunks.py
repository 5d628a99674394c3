"""Cut texts at white space into chunks, and number the distinct ones.

Texts repeat their chunks many times over, so the slower rules for words are applied to the distinct ones alone.
"""

import secrets
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.readers.ranges import Ranges

_SPACE = ord(" ")
"""It and all bytes below it separate chunks."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Chunks(NamedTuple):
    distinct: pl.Series
    numbers: np.ndarray
    """Each text's chunks in turn, as positions in `distinct`."""
    lengths: np.ndarray
    """How many each text has."""

    @classmethod
    def of(cls, texts: pl.Series) -> Chunks:
        content, _, stops = Ranges.of(texts)
        is_inside = content > _SPACE
        total = int(np.count_nonzero(is_inside[:-1] > is_inside[1:]))
        # With a known seed, a text could be written to fill one run of the table. No result depends on it.
        *places, numbers, lengths = _number_chunks(content, stops, total, np.uint64(secrets.randbits(64)))
        return cls(Ranges(content, *places).texts(), numbers, lengths)


@kernel
def _number_chunks(
    content: np.ndarray, text_stops: np.ndarray, total: int, seed: np.uint64
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return where each distinct chunk first starts and stops, the `total` chunks' numbers, and each text's count."""
    starts, stops, numbers = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.int32)
    table, lengths = np.full(total + total // 2 + 1, -1, np.int32), np.zeros(len(text_stops), np.int64)
    at, filled, distinct = 0, 0, 0
    for text, stop in enumerate(text_stops):
        while at < stop:
            start, digest = at, seed
            while content[np.uint64(at)] > _SPACE:  # A line break follows every text.
                digest = (digest ^ content[np.uint64(at)]) * _MULTIPLIER
                at += 1
            if at > start:
                slot = int(np.int64((digest >> 32) * np.uint64(len(table)) >> 32))
                while table[slot] >= 0 and not _are_equal(content, starts[table[slot]], stops[table[slot]], start, at):
                    slot = slot - 1 if slot else len(table) - 1
                if table[slot] < 0:
                    table[slot], starts[distinct], stops[distinct] = distinct, start, at
                    distinct += 1
                numbers[filled] = table[slot]
                filled += 1
                lengths[text] += 1
            at += 1
    return starts[:distinct], stops[:distinct], numbers, lengths


@in_place_kernel
def _are_equal(content: np.ndarray, start: int, stop: int, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    for offset in range(stop - start):
        if content[np.uint64(start + offset)] != content[np.uint64(other_start + offset)]:
            return False
    return True
