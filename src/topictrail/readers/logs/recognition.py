"""Recognise a log's format from its first lines."""

import re
from collections.abc import Iterator

import polars as pl

from topictrail import limits
from topictrail.readers import json_lines
from topictrail.readers.lines import Lines
from topictrail.readers.logs.format_strings import to_layouts
from topictrail.readers.logs.formats import NESTED_JSON, SCANNED, W3C, LogFormat, Scanned, flat_json
from topictrail.readers.logs.scanner import count_fitting
from topictrail.readers.logs.variables import CLIENT_HEADERS
from topictrail.readers.logs.wrappers import WRAPPERS, Wrapped

OWN_FORMAT = "log_format"


def own_format(log_format: str) -> Scanned:
    return Scanned(OWN_FORMAT, to_layouts([log_format]))


def recognise(head: str, log_format: str | None) -> LogFormat | None:
    """Return the user's `log_format` if it fits any of a file's first lines, or else the format that reads most."""
    if re.search("^#Fields:", head, re.MULTILINE):
        return W3C()
    first = [line[: limits.LOG_LINE_BYTES] for line in head.splitlines()[:200]]
    lines = Lines.of("\n".join(first))
    wrappers = [each for each in WRAPPERS if 2 * lines.texts.str.contains(each.mark).sum() > len(lines)]
    if log_format:
        own = own_format(log_format)
        # Wrapped first, since a format that begins with free text would take the wrapper for that.
        formats: list[LogFormat] = [*(Wrapped(wrapper, own) for wrapper in wrappers), own]
        for format in formats:
            if _fitting(format, lines):
                return format
    wrapped = (Wrapped(wrapper, inner) for wrapper in wrappers for inner in _candidates(wrapper.unwrap(lines)))
    fits = [(_fitting(format, lines), format) for format in (*wrapped, *_candidates(lines))]
    count, best = max(fits, key=lambda fit: fit[0], default=(0, None))
    return best if count else None


def _candidates(lines: Lines) -> Iterator[LogFormat]:
    for format in SCANNED:
        # The strictest layout that fits most lines goes first, but never one that would read no line's request.
        for usual in (layout for layout in format.layouts if any(field.variable == "request_uri" for field in layout)):
            if 2 * count_fitting(lines, usual) > len(lines):
                yield Scanned(format.name, (usual, *(layout for layout in format.layouts if layout != usual)))
                return
    yield from SCANNED
    if lines.texts.str.contains(r"^\s*\{").any():
        yield from NESTED_JSON
        flat = flat_json(json_lines.keys(json_lines.within_limits(lines.frame(), limits.LOG_LINE_BYTES)))
        yield from [flat] * ("time" in flat.pointers)


def _fitting(format: LogFormat, lines: Lines) -> int:
    parsed = format.parse(lines)
    if "dropped" not in parsed or format.name.startswith(OWN_FORMAT):
        return parsed["time"].count()
    # An address and an HTTP status tell a JSON log from a table of events.
    addresses = [name for name in ("remote_addr", *CLIENT_HEADERS) if name in parsed]
    if not addresses or "status" not in parsed:
        return 0
    has_status = pl.col("status").str.contains(r"^\d{3}$")
    return len(parsed.drop_nulls("time").filter(has_status, pl.coalesce(addresses).is_not_null()))
