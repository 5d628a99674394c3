"""Columns of text as ranges of bytes, and back, so that kernels can work on them and no Python string is made."""

from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.compiling import kernel

_WORD = 8
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Ranges(NamedTuple):
    """Each text is `content[start:stop]`, in UTF-8. One that starts at -1 is null."""

    content: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, texts: pl.Series) -> "Ranges":
        """Return texts with a line break after each."""
        filled = texts.fill_null("")
        lengths = filled.str.len_bytes().to_numpy().astype(np.int64)
        stops = np.cumsum(lengths + 1) - 1
        content = as_bytes(filled.extend_constant("", 1).str.join("\n").cast(pl.Binary).item())
        return cls(content, np.where(texts.is_null(), -1, stops - lengths), stops)

    def texts(self) -> pl.Series:
        """Return texts that are not null."""
        packed, starts = _packed(*self)
        pieces = pl.lit(packed.tobytes()).bin.slice(pl.lit(pl.Series(starts[:-1])), pl.lit(pl.Series(np.diff(starts))))
        return pl.select(pieces.cast(pl.String)).to_series() if len(self.starts) else pl.Series(dtype=pl.String)

    def factorised(self) -> tuple[pl.Series, np.ndarray]:
        """Return the distinct texts in the order that they first come, and each one's position among them, or -1."""
        numbers, firsts = _number(*self)
        return Ranges(self.content, self.starts[firsts], self.stops[firsts]).texts(), numbers

    def column(self) -> pl.Series:
        """Return texts that often repeat, or are null."""
        distinct, numbers = self.factorised()
        return distinct.extend_constant(None, 1).rechunk().gather(numbers)


def as_bytes(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)


@kernel
def _packed(content: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the texts' bytes end to end, and where each starts."""
    places = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        places[row + 1] = places[row] + stops[row] - starts[row]
    packed = np.empty(places[-1], np.uint8)
    for row in range(len(starts)):
        for offset in range(stops[row] - starts[row]):
            packed[np.uint64(places[row] + offset)] = content[np.uint64(starts[row] + offset)]
    return packed, places


@kernel
def _number(content: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's number, and the row that first has each number. It is a hash table with linear probing."""
    numbers, firsts, count = np.full(len(starts), -1, np.int32), np.empty(len(starts), np.int32), 0
    hashes, slots = np.empty(len(starts), np.uint32), np.full(1024, -1, np.int32)
    for row in range(len(starts)):
        start, length = starts[row], stops[row] - starts[row]
        if start < 0:
            continue
        own, mask = _hash(content, start, length), len(slots) - 1
        slot = own & mask
        while slots[slot] >= 0:
            if hashes[slots[slot]] == own:
                first = firsts[slots[slot]]
                if stops[first] - starts[first] == length and _equal(content, start, starts[first], length):
                    break
            slot = (slot + 1) & mask
        number = slots[slot]
        if number < 0:
            number = slots[slot] = count
            firsts[count], hashes[count] = row, own
            count += 1
            if 2 * count > len(slots):
                slots = _table(hashes[:count], 4 * len(slots))
        numbers[row] = number
    return numbers, firsts[:count]


@kernel
def _table(hashes: np.ndarray, size: int) -> np.ndarray:
    slots = np.full(size, -1, np.int32)
    for number in range(len(hashes)):
        slot = hashes[number] & (size - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = number
    return slots


@kernel
def _hash(content: np.ndarray, start: int, length: int) -> np.uint32:
    mixed = np.uint64(length)
    if length < _WORD:
        for at in range(start, start + length):
            mixed = mixed << np.uint64(8) | content[np.uint64(at)]
    else:
        for offset in range(0, length, _WORD):
            mixed = (mixed ^ _word(content, start + min(offset, length - _WORD))) * _MULTIPLIER
            mixed ^= mixed >> np.uint64(32)
    return np.uint32(mixed * _MULTIPLIER >> np.uint64(32))


@kernel
def _equal(content: np.ndarray, one: int, other: int, length: int) -> bool:
    differences = np.uint64(0)
    if length < _WORD:
        for offset in range(length):
            differences |= content[np.uint64(one + offset)] ^ content[np.uint64(other + offset)]
    else:
        for offset in range(0, length, _WORD):
            place = min(offset, length - _WORD)
            differences |= _word(content, one + place) ^ _word(content, other + place)
    return differences == 0


@kernel
def _word(content: np.ndarray, start: int) -> np.uint64:
    """Return eight bytes as a number. The compiler makes one load of it."""
    word = np.uint64(0)
    for offset in range(_WORD):
        word |= np.uint64(content[np.uint64(start + offset)]) << np.uint64(8 * offset)
    return word
