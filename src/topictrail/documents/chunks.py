"""Cut texts at white space, and number the distinct chunks."""

import secrets
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.compiling import in_parallel
from topictrail.models.splitting import number_chunks
from topictrail.readers.distinct import factorise

_BYTES_AT_ONCE = 8_000_000


class Chunks(NamedTuple):
    numbers: np.ndarray
    ends: np.ndarray
    """Of each text's numbers."""
    distinct: pl.Series


def split_texts(texts: pl.Series) -> Chunks:
    sizes = texts.str.len_bytes().to_numpy().astype(np.int64) + 1
    pieces = texts.to_frame("text").with_columns(piece=sizes.cumsum() // _BYTES_AT_ONCE).partition_by("piece")
    parts = in_parallel(lambda piece: _split(piece["text"]), pieces)
    distinct, codes = factorise(pl.concat(part.distinct for part in parts))
    own_codes = np.split(codes.to_numpy().astype(np.int32), np.cumsum([len(part.distinct) for part in parts]))
    numbers = np.concatenate(in_parallel(lambda at: own_codes[at].take(parts[at].numbers), range(len(parts))))
    return Chunks(numbers, np.concatenate([np.diff(part.ends, prepend=0) for part in parts]).cumsum(), distinct)


def _split(texts: pl.Series) -> Chunks:
    content = np.frombuffer(b" ".join([*texts.cast(pl.Binary).to_list(), b""]), np.uint8)
    ends = (texts.str.len_bytes().to_numpy().astype(np.int64) + 1).cumsum()
    numbers, ends, spelled = number_chunks(content, ends, secrets.randbits(63))
    return Chunks(numbers, ends, pl.Series([spelled.tobytes().decode()]).str.split(" ").explode()[:-1])
