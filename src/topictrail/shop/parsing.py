"""Parse files into batches in the store. Content that has been read before, under any name, is not parsed again."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_128

from topictrail import limits
from topictrail.errors import InputError
from topictrail.events.normaliser import normalise
from topictrail.events.purchases import filed_lines
from topictrail.readers.files import chunks
from topictrail.readers.paths import signature
from topictrail.readers.remote import Location, on_disk
from topictrail.readers.sources import OpenFile, Piece, open_events, open_orders
from topictrail.readers.times import are_local
from topictrail.settings import ReadSettings, ShopSettings
from topictrail.shop.erasure import without_forgotten
from topictrail.workspace.atomic import remove
from topictrail.workspace.batches import Tables, is_whole_batch, kept_rows, write_batch
from topictrail.workspace.cache import hash_of, logic_hash
from topictrail.workspace.damage import damaged_file
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Batch, Role, SeenFile, Source, Store, Tallies


class InputFile(NamedTuple):
    location: Location
    role: Role
    copy: Path | None = None
    """Of a remote file, while it is being read."""

    @property
    def path(self) -> Path:
        return self.copy or Path(str(self.location))

    def open(self, settings: ReadSettings, content: Iterator[bytes] | None = None) -> OpenFile:
        return open_orders(self.path, settings) if self.role == "orders" else open_events(self.path, settings, content)


@contextmanager
def readable(files: list[InputFile], workspace: Workspace) -> Iterator[list[InputFile]]:
    """Download any remote files into the workspace, which is private, and is cleaned up after a kill."""
    with on_disk((file.location for file in files), workspace.cache) as paths:
        yield [file._replace(copy=path) for file, path in zip(files, paths, strict=True)]


class ReadResult(NamedTuple):
    location: Location
    seen: SeenFile
    source: Source | None
    """None if this content had been read already."""


class _Digest:
    """A running hash of a file's bytes, which also notes its value at some `lengths`."""

    def __init__(self, lengths: set[int]) -> None:
        self._hasher, self._lengths, self.length = xxh3_128(), lengths, 0
        self.prefixes: set[str] = set()

    @classmethod
    def of(cls, path: Path, lengths: set[int]) -> _Digest:
        digest = cls(lengths)
        deque(digest.following(path), 0)
        return digest

    @property
    def so_far(self) -> str:
        return self._hasher.hexdigest()

    def following(self, path: Path) -> Iterator[bytes]:
        """Yield a file's chunks, and hash each as it passes."""
        for chunk in chunks(path):
            view, done = memoryview(chunk), 0
            for stop in sorted(asked - self.length for asked in self._lengths if 0 < asked - self.length <= len(chunk)):
                self._hasher.update(view[done:stop])
                self.prefixes.add(self.so_far)
                done = stop
            self._hasher.update(view[done:])
            self.length += len(chunk)
            yield chunk


def reader_hash(settings: ShopSettings) -> str:
    """Hash all that decides what a file's stored rows are."""
    return hash_of([logic_hash("readers", "events", "limits.py"), settings.part(ReadSettings), settings.history_days])


def read_files(file: InputFile, workspace: Workspace, store: Store, settings: ShopSettings) -> ReadResult:
    """Parse a new or changed file into the workspace's store."""
    stamp, modified, reader = signature(file.location), int(file.path.stat().st_mtime), reader_hash(settings)
    lengths = {source.length for source in store.sources}
    whole, parsed = cache(partial(_Digest.of, file.path, lengths)), _Digest(lengths)
    known = store.by_digest().get(whole().so_far) if store.sources else None
    if known and is_stored(file, whole().so_far, known, reader):
        return ReadResult(file.location, SeenFile(stamp, whole().so_far), None)
    opened = file.open(settings, parsed.following(file.path))
    content = parsed if opened.is_log else whole()

    def jobs() -> Iterator[Callable[[], Batch]]:
        for number, piece in enumerate(opened.pieces):
            # A log may be rotated at any moment, so it is known by the very bytes that were parsed.
            key = hash_of([reader, file.role, parsed.so_far if opened.is_log else [content.so_far, stamp], number])
            yield partial(store_batch, workspace, key, piece, file.role, settings)

    batches = []
    for batch in _overlapped(jobs(), settings.jobs_at_once):
        batches.append(batch)
        _refuse_junk(file.path, batches)
    has_changed = not opened.is_log and signature(file.location) != stamp
    if has_changed and content.so_far not in _Digest.of(file.path, {content.length}).prefixes:
        # A table is read in several passes, which have seen different files. Flows try an OSError again.
        raise OSError(f"{file.path}: it was rewritten while it was being read. Run again.")
    grown_from = [source for source in store.sources if source.digest in content.prefixes]
    source = Source(
        name=str(file.location),
        role=file.role,
        format=opened.format,
        is_log=opened.is_log,
        digest=content.so_far,
        length=content.length,
        reader_hash=reader,
        settings=settings.part(ReadSettings),
        batches=batches,
        modified=modified,
        earlier=[old for source in grown_from for old in (*source.earlier, source.digest) if old != content.so_far],
    )
    return ReadResult(file.location, SeenFile(stamp, content.so_far), source)


def tables_of(rows: pl.DataFrame, role: Role, settings: ReadSettings, key: bytes) -> tuple[Tables, Tallies]:
    """Return the tables that a piece of a file is stored as."""
    if role == "orders":
        return filed_lines(rows), Tallies()
    batch, tallies = normalise(rows, settings, key)
    return batch._replace(events=batch.events.sort("visitor_hash", "time"))._asdict(), tallies


def is_stored(file: InputFile, digest: str, known: Source, reader: str) -> bool:
    """Say whether the store holds this content as it would be read now. `known` is it, or has grown from it."""
    if known.members:
        return known.reader_hash == reader
    if not known.is_log and known.name == str(file.location) and (known.overwritten or known.digest != digest):
        return False  # A table has been put back as it once was.
    return known.digest != digest or known.reader_hash == reader


def _overlapped(jobs: Iterator[Callable[[], Batch]], at_once: int) -> Iterator[Batch]:
    """Run jobs a few at a time, so that the file is read no faster than it is parsed."""
    running: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(at_once) as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) >= at_once:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _refuse_junk(path: Path, batches: list[Batch]) -> None:
    """Give up early on a file that would be refused once it had all been read."""
    unparsed, rows = sum(batch.dropped.get("unparsed", 0) for batch in batches), sum(batch.rows for batch in batches)
    if unparsed > max(limits.UNREADABLE_ROWS, 0.9 * rows):
        raise InputError(
            f"{path}: {unparsed:,} of its first {rows:,} rows cannot be read. Check its format, or leave the file out."
        )


def store_batch(workspace: Workspace, key: str, piece: Piece, role: Role, settings: ShopSettings) -> Batch:
    path = workspace.store / key
    if path.is_dir() and (
        damaged_file(path, ["batch.json"]) or not is_whole_batch(workspace.store, Batch.load(path / "batch.json"), role)
    ):
        remove(path)
    if not path.is_dir():
        rows = piece()
        tables, tallies = tables_of(rows, role, settings, workspace.key)
        if "written_time" in rows and are_local(rows["written_time"]):
            tallies = tallies.replace(local_times=len(kept_rows(tables)))
        tables, to_forget = without_forgotten(tables, workspace)
        write_batch(path, tables, tallies.replace(to_forget=to_forget))
    return Batch.load(path / "batch.json")
