"""Cut lines into variables by a layout: a list of fields, each some fixed text and then a run of bytes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.compiling import in_place_kernel
from topictrail.readers.lines import Lines
from topictrail.readers.ranges import Ranges, as_bytes

PLAIN, WHOLE, OR_DASH, ESCAPED, LISTED, SHORTEST = range(6)
"""How a run ends:

- PLAIN: at the first byte that it may not hold, or sooner if the rest of the line needs that.
- WHOLE: at that byte, and never sooner. So do the next three.
- OR_DASH: a lone dash may stand in its place.
- ESCAPED: a backslash takes in the byte after it.
- LISTED: it goes on after a list's ", ", "; " or " : ".
- SHORTEST: as soon as the rest of the line fits.
"""
ANY = bytes(range(256))
_ENDLESS = 2**31 - 1
_EFFORT = 32
"""A layout is given up after this many tries for each byte of a line, so that no line takes long."""
_AT_ONCE = 8
"""So many bytes of a run are tested with one branch."""
_BACKSLASH, _SPACE, _COMMA, _SEMICOLON, _COLON, _DASH = b"\\ ,;:-"


class Field(NamedTuple):
    holds: bytes
    """The bytes that its run may have."""
    least: int = 0
    most: int = _ENDLESS
    ending: int = PLAIN
    before: str = ""
    is_optional: bool = False
    """Whether it may be missing, together with the text `before` it."""
    variable: str | None = None
    """Neighbouring fields may make up one."""


Layout = tuple[Field, ...]


def all_but(characters: str) -> bytes:
    return ANY.translate(None, characters.encode())


def scan(lines: Lines, layouts: tuple[Layout, ...]) -> pl.DataFrame:
    """Return `line` and a text column for each variable, by the first layout that fits the whole line, or nulls."""
    ranges, _ = _find(lines, layouts)
    return pl.DataFrame({"line": lines.numbers, **{name: own.texts() for name, own in ranges.items()}})


def count_fitting(lines: Lines, layout: Layout) -> int:
    return _find(lines, (layout,))[1]


def _find(lines: Lines, layouts: tuple[Layout, ...]) -> tuple[dict[str, Ranges], int]:
    variables, (firsts, fields, holds, text) = _compile(layouts)
    starts, stops = np.full((2, len(variables), len(lines)), -1, np.int32)
    runs = np.empty((len(fields), 2), np.int64)
    fitting = _scan(lines.content, lines.starts, lines.stops, firsts, fields, holds, text, runs, starts, stops)
    return {name: Ranges(lines.content, *own) for name, *own in zip(variables, starts, stops, strict=True)}, fitting


_FIELD = np.dtype(
    [(name, np.int32) for name in ("least", "most", "ending", "text_start", "text_stop", "variable")]
    + [("is_optional", bool), ("gives_back", bool)],
    align=True,
)


@lru_cache(maxsize=256)
def _compile(layouts: tuple[Layout, ...]) -> tuple[list[str], tuple[np.ndarray, ...]]:
    """Return the variables, and the arrays that `_scan` takes."""
    fields = [field for layout in layouts for field in layout]
    variables = list(dict.fromkeys(field.variable for field in fields if field.variable))
    holds, rows, text = np.zeros((len(fields), 256), bool), list[tuple[int, ...]](), b""
    for layout in layouts:
        for place, field in enumerate(layout):
            holds[len(rows), list(field.holds)] = True
            variable = variables.index(field.variable) if field.variable else -1
            bounds = len(text), len(text := text + field.before.encode())
            gives_back = field.ending == PLAIN and _may_start(layout[place + 1 :], field.holds)
            rows.append((field.least, field.most, field.ending, *bounds, variable, field.is_optional, gives_back))
    firsts = np.cumsum([0, *map(len, layouts)])
    return variables, (firsts, np.array(rows, _FIELD), holds, as_bytes(text))


def _may_start(fields: Sequence[Field], some: bytes) -> bool:
    """Say whether what fits these fields may start with one of `some` bytes."""
    for field in fields:
        if set(field.before.encode()[:1] or field.holds + b"-" * (field.ending == OR_DASH)) & set(some):
            return True
        if not field.is_optional and (field.before or field.least):
            break
    return False


@in_place_kernel
def _scan(
    content: np.ndarray,
    line_starts: np.ndarray,
    line_stops: np.ndarray,
    firsts: np.ndarray,
    fields: np.ndarray,
    holds: np.ndarray,
    text: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> int:
    """Fill the (variables, lines) `starts` and `stops`, and return how many lines fit. Layouts begin at `firsts`."""
    fitting = 0
    for line in range(len(line_starts)):
        for layout in range(len(firsts) - 1):
            first, last = firsts[layout], firsts[layout + 1]
            if not _fits(content, line_starts[line], line_stops[line], first, last, fields, holds, text, runs):
                continue
            for place in range(first, last):
                variable = fields[place].variable
                if variable >= 0 and runs[place, 0] >= 0:
                    if starts[variable, line] < 0:
                        starts[variable, line] = runs[place, 0]
                    stops[variable, line] = runs[place, 1]
            fitting += 1
            break
    return fitting


@in_place_kernel
def _fits(
    content: np.ndarray,
    at: int,
    stop: int,
    first: int,
    last: int,
    fields: np.ndarray,
    holds: np.ndarray,
    text: np.ndarray,
    runs: np.ndarray,
) -> bool:
    """Match a layout from `at` to `stop`, and leave each field's range in `runs`. A missing one starts at -1."""
    place, effort = first, _EFFORT * (stop - at + last - first)
    while effort > 0:
        while place < last:
            field, start, letter = fields[place], at, fields[place].text_start
            while letter < field.text_stop and start < stop and content[np.uint64(start)] == text[np.uint64(letter)]:
                start, letter = start + 1, letter + 1
            if letter == field.text_stop:
                limit = min(stop, start + (field.least if field.ending == SHORTEST else field.most))
                at = _end_of_run(content, start, limit, holds, place, field.ending)
                effort -= at - start
                if field.ending == OR_DASH and start == at < stop and content[at] == _DASH:
                    at += 1
                elif at - start < field.least:
                    break
            elif field.is_optional:
                start = -1
            else:
                break
            runs[place, 0], runs[place, 1] = start, at
            place += 1
        if place == last and at == stop:
            return True
        # Go back to the last field that can end somewhere else.
        at, effort = -1, effort - 1
        while at < 0:
            if place == first:
                return False
            place -= 1
            at = _other_end(content, runs[place, 0], runs[place, 1], stop, fields[place], holds, place)
        runs[place, 1] = at
        place += 1
    return False


@in_place_kernel
def _end_of_run(content: np.ndarray, at: int, limit: int, holds: np.ndarray, place: int, ending: int) -> int:
    start = at
    while True:
        while at + _AT_ONCE <= limit and _holds_all(content, at, holds, place):
            at += _AT_ONCE
        while at < limit and holds[np.uint64(place), content[np.uint64(at)]]:
            at += 1
        if at + 1 >= limit or ending == PLAIN:
            return at
        if ending == ESCAPED and content[at] == _BACKSLASH:
            at += 2
        elif ending == LISTED and at > start and (content[at - 1] == _COMMA or content[at - 1] == _SEMICOLON):
            at += 1
        elif ending == LISTED and at + 3 < limit and content[at + 1] == _COLON and content[at + 2] == _SPACE:
            at += 3
        else:
            return at


@in_place_kernel
def _holds_all(content: np.ndarray, at: int, holds: np.ndarray, place: int) -> bool:
    found = True
    for offset in range(_AT_ONCE):
        found &= holds[np.uint64(place), content[np.uint64(at + offset)]]
    return found


@in_place_kernel
def _other_end(
    content: np.ndarray, start: int, end: int, stop: int, field: np.void, holds: np.ndarray, place: int
) -> int:
    """Return the next place at which a run may end, a whole character away, or -1."""
    step = 1 if field["ending"] == SHORTEST and end < stop and holds[place, content[end]] else -int(field["gives_back"])
    if start < 0 or not step:
        return -1
    end += step
    while start < end < stop and content[end] & 0xC0 == 0x80:
        end += step
    return end if end - start >= field["least"] else -1
