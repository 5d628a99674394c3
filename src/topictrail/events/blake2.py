"""Keyed BLAKE2s (RFC 7693) of a whole column. hashlib gives the same digests, but takes a Python call for each."""

import numpy as np
import polars as pl

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.readers.ranges import Ranges, as_bytes

Word = np.uint32
_BLOCK_BYTES = 64
_AT_ONCE = 64
"""Texts that go through each step together, so that it vectorises."""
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
    digits = _digests(*Ranges.of(texts), start, np.frombuffer(key.ljust(_BLOCK_BYTES, b"\0"), "<u4"), size)
    bounds = np.arange(len(texts) + 1) * 2 * size
    return Ranges(digits.ravel(), bounds[:-1], bounds[1:]).texts()


@kernel
def _digests(
    content: np.ndarray, starts: np.ndarray, stops: np.ndarray, start: np.ndarray, key: np.ndarray, size: int
) -> np.ndarray:
    """Each text of a group has a column of the arrays, and a digest is taken as soon as its text has ended."""
    digits = np.zeros((len(starts), 2 * size), np.uint8)
    keyed, state = np.empty((8, _AT_ONCE), Word), np.empty((8, _AT_ONCE), Word)
    words, work = np.empty((16, _AT_ONCE), Word), np.empty((16, _AT_ONCE), Word)
    block, lengths = np.empty(_BLOCK_BYTES, np.uint8), np.ones(_AT_ONCE, np.int64)
    block_words = block.view(Word)
    for text in range(_AT_ONCE):
        for word in range(16):
            keyed[word % 8, text], words[word, text] = start[word % 8], key[word]
    _compress(keyed, work, words, 0, lengths)
    for first in range(0, len(starts), _AT_ONCE):
        count = min(_AT_ONCE, len(starts) - first)
        for text in range(count):
            lengths[text] = stops[first + text] - starts[first + text]
            for word in range(8):
                state[word, text] = keyed[word, text]
        for done in range(0, lengths[:count].max(), _BLOCK_BYTES):
            for text in range(count):
                block.fill(0)
                for at in range(min(lengths[text] - done, _BLOCK_BYTES)):
                    block[at] = content[np.uint64(starts[first + text] + done + at)]
                for word in range(16):
                    words[word, text] = block_words[word]
            _compress(state, work, words, done + _BLOCK_BYTES, lengths)
            for text in range(count):
                for at in range(size if done < lengths[text] <= done + _BLOCK_BYTES else 0):
                    byte = state[at >> 2, text] >> 8 * (at & 3)
                    digits[first + text, 2 * at] = _HEX[byte >> 4 & 15]
                    digits[first + text, 2 * at + 1] = _HEX[byte & 15]
    return digits


@in_place_kernel
def _compress(state: np.ndarray, work: np.ndarray, words: np.ndarray, reached: int, lengths: np.ndarray) -> None:
    """Mix in the block that ends `reached` bytes into each text. The key's own block comes before the text."""
    for word in range(8):
        for text in range(_AT_ONCE):
            work[word, text], work[8 + word, text] = state[word, text], _START[word]
    for text in range(_AT_ONCE):
        work[12, text] ^= _BLOCK_BYTES + min(reached, lengths[text])
        work[14, text] ^= 0xFFFFFFFF * (lengths[text] <= reached)
    for round in range(len(_SIGMA)):
        for step in range(8):  # The columns of a square of four by four words, then its diagonals.
            column, slant = step & 3, step >> 2
            a, b = work[column], work[4 + (column + slant & 3)]
            c, d = work[8 + (column + 2 * slant & 3)], work[12 + (column + 3 * slant & 3)]
            one, other = words[_SIGMA[round, 2 * step]], words[_SIGMA[round, 2 * step + 1]]
            for text in range(_AT_ONCE):
                mixed = _mix(a[text], b[text], c[text], d[text], one[text], 16, 12)
                a[text], b[text], c[text], d[text] = _mix(*mixed, other[text], 8, 7)
    for word in range(8):
        for text in range(_AT_ONCE):
            state[word, text] ^= work[word, text] ^ work[8 + word, text]


@in_place_kernel
def _mix(a: Word, b: Word, c: Word, d: Word, word: Word, first: int, second: int) -> tuple[Word, Word, Word, Word]:
    a = Word(a + b + word)
    d = _rotated(d ^ a, first)
    c = Word(c + d)
    return a, _rotated(b ^ c, second), c, d


@in_place_kernel
def _rotated(word: Word, bits: int) -> Word:
    return Word(word >> Word(bits) | word << Word(32 - bits))
