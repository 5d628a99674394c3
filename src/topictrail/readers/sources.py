"""Recognise what a file of events is, from its content, and cut it into pieces that can be read separately."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.files import blocks, chunks, decoded
from topictrail.readers.ga4 import ga4_rows, is_ga4
from topictrail.readers.logs.recognition import recognise
from topictrail.readers.logs.requests import log_rows, with_directives
from topictrail.readers.tables.columns import EVENTS, ORDERS
from topictrail.readers.tables.rows import event_rows, order_rows
from topictrail.readers.tables.table import open_table, sniff
from topictrail.settings import ReadSettings

Piece = Callable[[], pl.DataFrame]
SIDE_FILE = "side file"
_SIDE_FILES = {
    "AWS load balancers": r"ELBAccessLogTestFile",
    "GA4's user tables": r"(?:pseudonymous_)?users_\d{8}.*",
    "Cloudflare Logpush": r"ownership-challenge-.*|test\.txt(?:\.gz)?",
    "Redshift and S3 exports": r"(?:.*[._-])?manifest(?:\.json|\.checksum)?",
    "Spark": r"_(?:common_)?metadata|_(?:started|committed)_\d+|.*\.crc",
    "nginx and Apache": r"(?:.*[._-])?error[._]log(?:[.-].*)?",
}
"""The names of files that hold no events, by who leaves them beside those that do."""


class OpenFile(NamedTuple):
    format: str
    is_log: bool
    """A log's pieces follow its chunks, so those of a file that has only grown need not be read again."""
    pieces: Iterator[Piece]


def is_side_file(path: Path) -> bool:
    return any(re.fullmatch(pattern, path.name) for pattern in _SIDE_FILES.values())


def open_events(path: Path, settings: ReadSettings, content: Iterable[bytes] | None = None) -> OpenFile:
    """Open a log, an export or an event table. A log is parsed from `content`, if that is given."""
    if is_side_file(path):
        return OpenFile(SIDE_FILE, False, iter(()))
    container, head = sniff(path, settings.encoding)
    if container == "text" and not head.strip():
        return OpenFile("empty", False, iter(()))
    if is_ga4(path, container, head):
        return OpenFile("GA4 export", False, _ready(ga4_rows(path, container, settings)))
    if container in ("text", "json lines") and (format := recognise(head, settings.log_format)):
        source = blocks(decoded(path, content or chunks(path), settings.encoding, "replace"))
        pieces = (partial(log_rows, block, format, settings) for block in with_directives(source, format))
        return OpenFile(format.name, True, pieces)
    try:
        table = open_table(path, EVENTS, settings)
    except InputError as error:
        if container not in ("text", "json lines"):
            raise
        remedy = "`log_format` does not fit it" if settings.log_format else "set `log_format` to the server's own"
        raise InputError(f"{error} If it is an access log, {remedy}.") from None
    return OpenFile(f"event table ({table.container})", False, _ready(event_rows(table, settings)))


def open_orders(path: Path, settings: ReadSettings) -> OpenFile:
    return OpenFile("orders", False, _ready(order_rows(open_table(path, ORDERS, settings), settings)))


def _ready(batches: Iterator[pl.DataFrame]) -> Iterator[Piece]:
    return (batch.clone for batch in batches)
