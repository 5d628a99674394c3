"""A text's numbered lines, as ranges of its bytes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from topictrail.readers.ranges import Ranges, as_bytes

_NEWLINE, _RETURN, _SPACE = b"\n\r "
_BYTES_AT_ONCE = 2**18
"""Few enough for the processor's cache."""


@dataclass(frozen=True)
class Lines:
    numbers: np.ndarray
    content: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, text: str, first_line: int = 1) -> Lines:
        """Return the lines that are not blank."""
        content = as_bytes((text if text.endswith("\n") else text + "\n").encode())
        parts = range(0, len(content), _BYTES_AT_ONCE)
        ends = np.concatenate([at + np.flatnonzero(content[at : at + _BYTES_AT_ONCE] == _NEWLINE) for at in parts])
        numbers = np.arange(first_line, first_line + len(ends), dtype=np.uint32)
        lines = cls(numbers, content, np.r_[0, ends[:-1] + 1], ends - (content[ends - 1] == _RETURN))
        doubtful = np.flatnonzero(content[lines.starts].view(np.int8) <= _SPACE)  # Signed, so also all but ASCII.
        blank = doubtful[(lines[doubtful].texts.str.strip_chars_start() == "").to_numpy()]
        return lines[np.delete(np.arange(len(ends)), blank)]

    @classmethod
    def of_frame(cls, frame: pl.DataFrame) -> Lines:
        """Return the lines of a `line` and a `text` column."""
        return cls(frame["line"].to_numpy(), *Ranges.of(frame["text"].fill_null("")))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> Lines:
        return Lines(self.numbers[rows], self.content, self.starts[rows], self.stops[rows])

    @property
    def texts(self) -> pl.Series:
        return Ranges(self.content, self.starts, self.stops).texts()

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({"line": self.numbers, "text": self.texts})

    def start_with(self, text: str) -> np.ndarray:
        found = self.content[self.starts] == ord(text[0])
        found[found] = self[found].texts.str.starts_with(text).to_numpy()
        return found
