"""Parse files into batches in the store. Content that has been read before, under any name, is not parsed again."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_128

from topictrail.events.normaliser import normalise
from topictrail.readers.files import chunks
from topictrail.readers.paths import signature
from topictrail.readers.sources import OpenFile, Piece, open_events
from topictrail.readers.tables.columns import ORDERS
from topictrail.readers.tables.rows import order_rows
from topictrail.readers.tables.table import open_table
from topictrail.settings import ReadSettings, ShopSettings
from topictrail.workspace.batches import write_batch
from topictrail.workspace.cache import hash_of, logic_hash
from topictrail.workspace.erasure import without_forgotten
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Batch, Role, SeenFile, Source, Store, Tallies


class InputFile(NamedTuple):
    path: Path
    role: Role


class ReadResult(NamedTuple):
    path: Path
    seen: SeenFile
    source: Source | None
    """None if this content had been read already."""


class _Digests(NamedTuple):
    length: int
    by_chunk: list[str]
    """Of everything up to the end of each chunk."""
    prefixes: set[str]
    """Of everything up to each length that was asked about."""


def reader_hash(settings: ShopSettings) -> str:
    """Hash all that decides what a file's stored rows are."""
    return hash_of([logic_hash("readers", "events", "limits.py"), settings.part(ReadSettings), settings.history_days])


def read_files(file: InputFile, workspace: Workspace, store: Store, settings: ShopSettings) -> ReadResult:
    """Parse a new or changed file into the workspace's store."""
    stamp, reader = signature(file.path), reader_hash(settings)
    content = _digests(file.path, {source.length for source in store.sources})
    whole = content.by_chunk[-1]
    known = store.by_digest().get(whole)
    if known and (known.digest != whole or known.reader_hash == reader):
        return ReadResult(file.path, SeenFile(stamp, whole), None)
    if file.role == "orders":
        table = open_table(file.path, ORDERS, settings)
        opened = OpenFile("orders", False, (rows.clone for rows in order_rows(table, settings)))
    else:
        opened = open_events(file.path, settings, content.length)

    def jobs() -> Iterator[Callable[[], Batch]]:
        for number, piece in enumerate(opened.pieces):
            so_far = content.by_chunk[min(number, len(content.by_chunk) - 1)] if opened.is_log else whole
            key = hash_of([reader, file.role, so_far, number])
            yield partial(_store_batch, workspace, key, piece, file.role, settings)

    grown_from = [source for source in store.sources if source.digest in content.prefixes]
    source = Source(
        name=str(file.path),
        role=file.role,
        format=opened.format,
        is_log=opened.is_log,
        digest=whole,
        length=content.length,
        reader_hash=reader,
        batches=_overlapped(jobs(), settings.jobs_at_once),
        earlier=[old for source in grown_from for old in (*source.earlier, source.digest) if old != whole],
    )
    return ReadResult(file.path, SeenFile(stamp, whole), source)


def _digests(path: Path, lengths: set[int]) -> _Digests:
    hasher, length, digests, prefixes = xxh3_128(), 0, [], set()
    for chunk in chunks(path):
        view, done = memoryview(chunk), 0
        for stop in sorted(asked - length for asked in lengths if length < asked <= length + len(chunk)):
            hasher.update(view[done:stop])
            prefixes.add(hasher.hexdigest())
            done = stop
        hasher.update(view[done:])
        digests.append(hasher.hexdigest())
        length += len(chunk)
    return _Digests(length, digests or [hasher.hexdigest()], prefixes)


def _overlapped(jobs: Iterator[Callable[[], Batch]], at_once: int) -> list[Batch]:
    """Run jobs a few at a time, so that the file is read no faster than it is parsed."""
    running: deque[Future[Batch]] = deque()
    batches = []
    with ThreadPoolExecutor(at_once) as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) >= at_once:
                batches.append(running.popleft().result())
        return batches + [future.result() for future in running]


def _store_batch(workspace: Workspace, key: str, piece: Piece, role: Role, settings: ShopSettings) -> Batch:
    path = workspace.store / key
    if not path.is_dir():
        rows = piece()
        if role == "orders":
            kept = rows.filter(pl.col("reason").is_null()).drop("reason")
            tables, tallies = {"orders": kept, "dropped": rows.select("line", "reason").drop_nulls()}, Tallies()
        else:
            batch, tallies = normalise(rows, settings, workspace.key)
            tables = batch._replace(events=batch.events.sort("visitor_hash", "time"))._asdict()
        write_batch(path, without_forgotten(tables, workspace), tallies)
    return Batch.load(path / "batch.json")
