"""Keyed BLAKE2s (RFC 7693) of a whole column. hashlib gives the same digests, but takes a Python call for each."""

import numpy as np
import polars as pl

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.readers.ranges import Ranges, as_bytes

Word = np.uint32
_BLOCK_BYTES = 64
_START = np.array(
    [0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19], np.uint32
)
_ROUNDS = (
    "0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194", "7931dcbe265a40f8", "905724afe1bc683d",
    "2c6a0b834d75fe19", "c51fed4a0763928b", "db7ec13950f4862a", "6fe9b308c2d714a5", "a2847615fb9e3cd0",
)  # fmt: skip
_SIGMA = np.array([[int(digit, 16) for digit in order] for order in _ROUNDS], np.uint8)
"""The order in which each round takes a block's words."""
_HEX = as_bytes(b"0123456789abcdef")


def keyed_digests(texts: pl.Series, key: bytes, size: int) -> pl.Series:
    """Return hex digests of `size` bytes, of texts that are neither null nor empty. The key has 1 to 32 bytes."""
    start = _START.copy()
    start[0] ^= 0x01010000 | len(key) << 8 | size
    digests = _digests(*Ranges.of(texts), start, np.frombuffer(key.ljust(_BLOCK_BYTES, b"\0"), "<u4"), size)
    digits = np.stack([_HEX[digests >> 4], _HEX[digests & 15]], axis=2)
    return pl.Series(digits.reshape(-1, 2 * size).view(f"S{2 * size}").ravel()).cast(pl.String)


@kernel
def _digests(
    content: np.ndarray, starts: np.ndarray, stops: np.ndarray, start: np.ndarray, key: np.ndarray, length: int
) -> np.ndarray:
    digests = np.empty((len(starts), length), np.uint8)
    keyed, state, work, words = start.copy(), start.copy(), np.empty(16, np.uint32), key.copy()
    _compress(keyed, work, words, _BLOCK_BYTES, False)
    block = words.view(np.uint8)
    for text in range(len(starts)):
        for word in range(8):
            state[word] = keyed[word]
        for first in range(starts[text], stops[text], _BLOCK_BYTES):
            size = min(stops[text] - first, _BLOCK_BYTES)
            words[:] = 0
            for at in range(size):
                block[at] = content[np.uint64(first + at)]
            _compress(state, work, words, _BLOCK_BYTES + first + size - starts[text], first + size == stops[text])
        for at in range(length):
            digests[text, at] = state[at >> 2] >> 8 * (at & 3)
    return digests


@in_place_kernel
def _compress(state: np.ndarray, work: np.ndarray, words: np.ndarray, bytes_so_far: int, is_last: bool) -> None:
    for word in range(8):
        work[word], work[8 + word] = state[word], _START[word]
    work[12] ^= bytes_so_far
    work[14] ^= 0xFFFFFFFF * is_last
    for round in range(len(_SIGMA)):
        for step in range(8):  # The columns of a square of four by four words, then its diagonals.
            a, slant = step & 3, step >> 2
            b, c, d = 4 + (a + slant & 3), 8 + (a + 2 * slant & 3), 12 + (a + 3 * slant & 3)
            mixed = _mix(work[a], work[b], work[c], work[d], words[_SIGMA[round, 2 * step]], 16, 12)
            work[a], work[b], work[c], work[d] = _mix(*mixed, words[_SIGMA[round, 2 * step + 1]], 8, 7)
    for word in range(8):
        state[word] ^= work[word] ^ work[8 + word]


@in_place_kernel
def _mix(a: Word, b: Word, c: Word, d: Word, word: Word, first: int, second: int) -> tuple[Word, Word, Word, Word]:
    a = Word(a + b + word)
    d = _rotated(d ^ a, first)
    c = Word(c + d)
    return a, _rotated(b ^ c, second), c, d


@in_place_kernel
def _rotated(word: Word, bits: int) -> Word:
    return Word(word >> Word(bits) | word << Word(32 - bits))
