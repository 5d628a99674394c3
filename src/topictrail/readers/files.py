"""Read a file's bytes and lines, whatever its compression and encoding."""

import codecs
import lzma
import zlib
from collections.abc import Iterable, Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import webencodings
from isal.igzip_lib import IsalError
from xopen import xopen

from topictrail import limits
from topictrail.errors import InputError
from topictrail.readers.lines import Lines

BLOCK_BYTES = 24 * 1024**2
BLOCK_LINES = 250_000
_DAMAGE: tuple[Any, ...] = (EOFError, OSError, zlib.error, lzma.LZMAError, IsalError, ZstdError)


class Block(NamedTuple):
    """Whole lines of a file."""

    text: str
    first_line: int

    def lines(self) -> Lines:
        return Lines.of(self.text, self.first_line)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        # Given a file and not its name, xopen goes by the content.
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
            yield file
    except PermissionError:
        raise InputError(f"{path}: permission denied. Make it readable.") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: cut short or damaged ({error}). Copy it again, or leave it out.") from None


def chunks(path: Path, length: int | None = None, size: int | None = None) -> Iterator[bytes]:
    """Yield a file's bytes, decompressed: all of them, or the first `length`."""
    size, left = size or BLOCK_BYTES, length if length is not None else 2**63
    with opened(path) as file:
        while chunk := file.read(min(size, left)):
            left -= len(chunk)
            yield chunk


def whole(path: Path) -> bytes:
    content = b"".join(chunks(path, limits.WHOLE_FILE_BYTES + 1))
    if len(content) > limits.WHOLE_FILE_BYTES:
        raise InputError(f"{path}: over {limits.WHOLE_FILE_BYTES >> 20} MB. Save it as CSV, JSON Lines or Parquet.")
    return content


def decoded(path: Path, pieces: Iterable[bytes], encoding: str, errors: str = "strict") -> Iterator[str]:
    """Text in the encoding that a byte-order mark names, else in `encoding`."""
    try:
        yield from webencodings.iter_decode(pieces, webencodings.Encoding(encoding, codecs.lookup(encoding)), errors)[0]
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not {error.encoding} text (byte {error.object[error.start]:#x}). "
            "Set `encoding`: spreadsheets often save cp1252, or cp932 in Japan."
        ) from None


def blocks(pieces: Iterable[str]) -> Iterator[Block]:
    """Yield one block a piece, or several if its lines are short, and one more for a last unended line."""
    carried, line = "", 1
    for piece, count in chain.from_iterable(map(_with_few_lines, pieces)):
        end = piece.rfind("\n") + 1
        yield Block(carried + piece[:end] if end else "", line)
        line += count
        # What is kept of an endless line is still over every limit, so it is dropped for its length.
        carried = (piece[end:] if end else carried + piece)[: limits.TABLE_LINE_BYTES + 1]
    if carried:
        yield Block(carried, line)


def _with_few_lines(piece: str) -> Iterator[tuple[str, int]]:
    """Halve a text until each part has few enough lines, since it is rows and not bytes that take the memory.

    Yields each part with the number of lines that end in it.
    """
    if "\n" not in piece:  # Old Macs end lines with a carriage return alone.
        piece = piece[:-1].replace("\r", "\n") + piece[-1:]
    if (count := piece.count("\n")) <= BLOCK_LINES:
        yield piece, count
    else:
        for half in (piece[: len(piece) // 2], piece[len(piece) // 2 :]):
            yield from _with_few_lines(half)
