"""Columns of text as ranges of bytes, and back, so that kernels can work on them and no Python string is made."""

from typing import NamedTuple

import nanoarrow
import numpy as np
import polars as pl

from topictrail.models.compiling import kernel

_VIEW_BYTES, _INLINE_BYTES, _PREFIX_BYTES = 16, 12, 4


class Ranges(NamedTuple):
    """Each text is `content[start:stop]`, in UTF-8. One that starts at -1 is null. The content is under 2 GB."""

    content: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, texts: pl.Series) -> Ranges:
        """Return texts with a line break after each."""
        filled = texts.fill_null("")
        lengths = filled.str.len_bytes().to_numpy().astype(np.int64)
        stops = np.cumsum(lengths + 1) - 1
        content = as_bytes(filled.extend_constant("", 1).str.join("\n").cast(pl.Binary).item())
        return cls(content, np.where(texts.is_null(), -1, stops - lengths), stops)

    def texts(self) -> pl.Series:
        """Return a column that points into the content, and copies none of it."""
        is_valid = np.packbits(self.starts >= 0, bitorder="little")
        buffers = is_valid, _views(*self).ravel(), self.content, np.array([len(self.content)])
        return pl.Series(nanoarrow.c_array_from_buffers(nanoarrow.string_view(), len(self.starts), buffers))


def as_bytes(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)


@kernel
def _views(content: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return Arrow's string views: a length and then a short text itself, or a long one's prefix, buffer and offset."""
    views = np.zeros((len(starts), _VIEW_BYTES), np.uint8)
    words = views.view(np.int32)
    for row, start in enumerate(starts):
        length = words[row, 0] = stops[row] - start if start >= 0 else 0
        if length > _INLINE_BYTES:
            words[row, 3], length = start, _PREFIX_BYTES
        for offset in range(length):
            views[row, 4 + offset] = content[np.uint64(start + offset)]
    return views
