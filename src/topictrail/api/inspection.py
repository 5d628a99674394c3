"""Read input as a run would, or a sample of it, without changing any workspace."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.errors import InputError
from topictrail.events.schema import KINDS
from topictrail.readers.files import chunks
from topictrail.readers.remote import Location
from topictrail.readers.sources import is_side_file
from topictrail.readers.tables.table import scan_parquet, sniff
from topictrail.readers.times import TIME
from topictrail.settings import ShopSettings
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.parsing import InputFile
from topictrail.shop.preparation import ShopSessions, prepare_sessions, scratch_store
from topictrail.workspace.batches import dropped_rows
from topictrail.workspace.files import read, scan
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Ledger, Store

_SAMPLED_FILES = 6
_SAMPLED_BYTES = 48 * 1024**2
_SAMPLED_ROWS = 300_000
_EVENTS = pl.Schema(
    {"visitor": pl.String(), "time": TIME, "event": pl.String(), "url": pl.String(), "activities": pl.List(pl.String)}
)


@dataclass(frozen=True)
class Inspection:
    """Some files, read and cut into sessions. `shop` is None if no row was kept."""

    folder: Path
    store: Store
    shop: ShopSessions | None

    def ledger(self) -> Ledger:
        partitions = self.shop.partitions if self.shop else []
        return Ledger.of(self.store.sources).without(*(partition.record.dropped for partition in partitions))

    def dropped(self) -> pl.DataFrame:
        partitions = self.shop.partitions if self.shop else []
        later = (scan(part / "dropped_with_sessions.parquet") for part in partitions)
        return dropped_rows(self.folder, self.store, later)

    def events(self) -> pl.DataFrame:
        """Return the kept events in order of time, each with its activities."""
        if not self.shop:
            return pl.DataFrame(schema=_EVENTS)
        pages = Pages.load(self.shop.pages)
        starts, columns = pages.activities.rows()
        page = np.arange(len(starts) - 1, dtype=np.uint32).repeat(np.diff(starts))
        rows = pl.DataFrame({"page": page, "activities": pages.terms.gather(columns)})
        described = pages.columns("url").with_row_index("page")
        described = described.join(rows.group_by("page").agg("activities"), "page", "left", maintain_order="left")
        parts = []
        for partition in self.shop.partitions:
            events, visitors = EventArrays.load(partition), read(partition / "visitors.parquet")["visitor"]
            parts.append(
                described[events.page].select(
                    visitor=visitors.gather(events.visitors_of(np.arange(len(events.time)))),
                    time=pl.Series(events.time).cast(TIME),
                    event=KINDS.categories.gather(events.kind),
                    url="url",
                    activities=pl.when(pl.Series(events.is_browsing)).then("activities").fill_null([]),
                )
            )
        return pl.concat(parts).sort("time", maintain_order=True)


@contextmanager
def inspected(files: Sequence[Location], settings: ShopSettings, like: Workspace | None = None) -> Iterator[Inspection]:
    with scratch_store([InputFile(path, "events") for path in files], settings, like) as scratch:
        yield Inspection(scratch.folder, scratch.store, prepare_sessions(*scratch) if scratch.store.batches() else None)


def few_of(files: list[Location]) -> list[Location]:
    return [files[place] for place in np.unique(np.linspace(0, len(files) - 1, _SAMPLED_FILES).round().astype(int))]


@contextmanager
def sampled(files: list[Path], settings: ShopSettings) -> Iterator[tuple[Inspection, bool]]:
    """Inspect the start of some files. Also yields whether that is all that they hold."""
    with tempfile.TemporaryDirectory(prefix="topictrail-") as folder:
        heads = {
            _head(path, Path(folder, f"{place}-{path.name}"), len(files), settings): path
            for place, path in enumerate(files)
        }
        try:
            with inspected(list(heads), settings) as inspection:
                yield inspection, list(heads) == files
        except InputError as error:
            message = str(error)
            for head, path in heads.items():
                message = message.replace(str(head), str(path))
            raise InputError(message) from None


def _head(path: Path, copy: Path, files: int, settings: ShopSettings) -> Path:
    if is_side_file(path):
        return path
    container, most = sniff(path, settings.encoding)[0], _SAMPLED_BYTES // files // 2 * 2
    if container == "parquet":
        rows = scan_parquet(path).head(_SAMPLED_ROWS // files + 1).collect()
        if len(rows) > _SAMPLED_ROWS // files:
            rows.write_parquet(copy, compression="lz4")
    elif container in ("text", "json lines") and len(start := list(islice(chunks(path, size=most), 2))) > 1:
        end = start[0].rfind(b"\n") + 1
        end += start[0][end : end + 1] == b"\0"  # UTF-16 has a second byte to its line break.
        copy.write_bytes(start[0][:end])
    return copy if copy.exists() else path
