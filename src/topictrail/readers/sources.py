"""Recognise what a file of events is, from its content, and cut it into pieces that can be read separately."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.files import blocks, chunks, decoded
from topictrail.readers.ga4 import ga4_rows, is_ga4
from topictrail.readers.logs.formats import recognise
from topictrail.readers.logs.requests import log_rows, with_directives
from topictrail.readers.tables.columns import EVENTS
from topictrail.readers.tables.rows import event_rows
from topictrail.readers.tables.table import open_table, sniff
from topictrail.settings import ReadSettings

Piece = Callable[[], pl.DataFrame]


class OpenFile(NamedTuple):
    format: str
    is_log: bool
    """A log's pieces follow its chunks, so those of a file that has only grown need not be read again."""
    pieces: Iterator[Piece]


def open_events(path: Path, settings: ReadSettings, length: int | None = None) -> OpenFile:
    container, head = sniff(path, settings.encoding)
    if container == "text" and not head.strip():
        return OpenFile("empty", False, iter(()))
    if is_ga4(path, container, head):
        return OpenFile("GA4 export", False, _ready(ga4_rows(path, container, settings)))
    if container in ("text", "json lines") and (format := recognise(head, settings)):
        source = blocks(decoded(path, chunks(path, length), settings.encoding, "replace"))
        pieces = (partial(log_rows, block, format, settings) for block in with_directives(source, format))
        return OpenFile(format.name, True, pieces)
    try:
        table = open_table(path, EVENTS, settings)
    except InputError as error:
        if container != "text":
            raise
        raise InputError(f"{error} If it is an access log, set `log_format` to the server's format string.") from None
    return OpenFile(f"event table ({table.container})", False, _ready(event_rows(table, settings)))


def _ready(batches: Iterator[pl.DataFrame]) -> Iterator[Piece]:
    return (batch.clone for batch in batches)
