"""Split delimited text, such as CSV, into rows of fields."""

import csv
import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import polars as pl

from topictrail import limits
from topictrail.errors import InputError
from topictrail.readers.files import Block

_QUOTED_ROWS_AT_ONCE = 50_000
_limit_lock = threading.Lock()


def split_lines(lines: Iterable[str], separator: str) -> list[list[str]]:
    """Split each line on its own, as when looking for a header. A line with a stray quote is split as it stands."""

    def split(line: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True), [])
        except csv.Error:
            return line.split(separator)

    with _long_fields():
        return list(map(split, lines))


def split_rows(path: Path, source: Iterator[Block], separator: str, width: int) -> Iterator[pl.DataFrame]:
    """Yield batches of `line` and `fields`. Polars splits plain lines; quoted fields take a real parser."""
    openings = [f'{before}"' for before in ("\n", separator, f"{separator} ")]
    for block in filter(lambda block: block.text, source):
        has_quotes = block.text.startswith('"') or any(opening in block.text for opening in openings)
        if has_quotes and not (separator == "\t" and _is_one_row_a_line(block, width)):
            yield from _parse_quoted(path, block, source, separator)
        else:
            fields = pl.col("text").str.split(separator)
            yield block.lines().frame().select("line", fields=fields.list.eval(_unquoted()) if has_quotes else fields)


def _is_one_row_a_line(block: Block, width: int) -> bool:
    """Say whether no quote hides a tab or a line break. Snowplow and databases write TSV in which quotes are text."""
    text = block.lines().texts
    return bool((text.filter(text.str.contains('"', literal=True)).str.count_matches("\t") == width - 1).all())


def _unquoted() -> pl.Expr:
    inside = pl.element().str.extract(r'^ *"((?:[^"]|"")*)"$')
    return inside.str.replace_all('""', '"', literal=True).fill_null(pl.element())


def _parse_quoted(path: Path, first: Block, rest: Iterator[Block], separator: str) -> Iterator[pl.DataFrame]:
    lines = chain.from_iterable(io.StringIO(block.text, newline="") for block in chain([first], rest))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), first.first_line
    try:
        while True:
            numbers, rows = [], []
            with _long_fields():
                for row in islice(reader, _QUOTED_ROWS_AT_ONCE):
                    numbers.append(line)
                    rows.append("\0".join(row))  # One string a row crosses into Polars far faster than a list.
                    line = first.first_line + reader.line_num
            if not rows:
                return
            yield pl.DataFrame({"line": pl.Series(numbers, dtype=pl.UInt32), "fields": pl.Series(rows).str.split("\0")})
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quoted field is unclosed, malformed or too long ({error}).") from None


@contextmanager
def _long_fields() -> Iterator[None]:
    """Raise the csv module's limit on a field for a while. The limit is the whole process's."""
    with _limit_lock:
        before = csv.field_size_limit(limits.TABLE_LINE_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(before)
