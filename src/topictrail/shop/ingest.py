"""Read files into the store. What has been read before, under any name, is not read again."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_128

from topictrail.errors import InputError
from topictrail.readers.columns import ORDERS
from topictrail.readers.event_tables import order_rows
from topictrail.readers.events import to_events
from topictrail.readers.files import chunks
from topictrail.readers.paths import signature
from topictrail.readers.sources import OpenFile, Piece, open_events
from topictrail.readers.tables import open_table
from topictrail.settings import ShopSettings
from topictrail.shop.forgetting import without_forgotten
from topictrail.shop.intake import Pending, Reading, reading_recipe
from topictrail.workspace.atomic import new_folder, read_json, write_json
from topictrail.workspace.folder import Workspace
from topictrail.workspace.steps import digest
from topictrail.workspace.store import Batch, Role, Source, Store, facts, ledger

_ROWS_IN_A_GROUP = 20_000
"""Events are sorted by visitor, so small row groups let a partition skip the others' rows."""


class Content(NamedTuple):
    length: int
    chunk_digests: list[str]
    """Of everything up to the end of each chunk."""
    prefixes: set[str]
    """Of everything up to each length that was asked about."""


def read_file(
    workspace: Workspace, file: Pending, store: Store, settings: ShopSettings, strict: bool = True
) -> Reading:
    stamp, recipe = signature(file.path), reading_recipe(settings)
    content = _measure(file.path, {source.length for source in store.sources})
    whole = content.chunk_digests[-1]
    known = store.by_digest().get(whole)
    if known and (known.digest != whole or known.recipe == recipe):
        return Reading(file.path, stamp, whole, None)
    if file.role == "orders":
        table = open_table(file.path, ORDERS, settings)
        opened = OpenFile("orders", False, (rows.clone for rows in order_rows(table, settings)))
    else:
        opened = open_events(file.path, settings, content.length)

    def jobs() -> Iterator[Callable[[], Batch]]:
        for number, piece in enumerate(opened.pieces):
            so_far = content.chunk_digests[min(number, len(content.chunk_digests) - 1)] if opened.is_log else whole
            key = digest([recipe, file.role, so_far, number])
            yield partial(_store_batch, workspace, key, piece, file.role, settings)

    grown_from = [source for source in store.sources if source.digest in content.prefixes]
    source = Source(
        name=str(file.path),
        role=file.role,
        format=opened.format,
        is_log=opened.is_log,
        digest=whole,
        length=content.length,
        recipe=recipe,
        batches=_overlapped(jobs(), settings.jobs_at_once),
        earlier=[old for source in grown_from for old in (*source.earlier, source.digest) if old != whole],
    )
    if strict:
        refuse_unreadable(source)
    return Reading(file.path, stamp, whole, source)


def refuse_unreadable(source: Source) -> None:
    rows = ledger([source])
    unreadable = sum(rows["dropped"].get(reason, 0) for reason in ("unparsed", "line too long", "JSON too deep"))
    if unreadable > max(rows["read"] / 2, 1):
        remedy = (
            "Set `log_format` to the server's format string" if source.is_log else "Check its time and event columns"
        )
        raise InputError(
            f"{source.name}: {unreadable:,} of {rows['read']:,} rows cannot be read as {source.format}. "
            f"{remedy}, or leave the file out. `topictrail inspect --dropped FILE` lists them."
        )
    if not rows["kept"] and rows["dropped"].get("other event", 0) > rows["read"] / 2 and source.format != "GA4 export":
        names = [name.removeprefix("event:") for name, _ in facts([source]).most_common(5) if name.startswith("event:")]
        raise InputError(
            f"{source.name}: none of its event names ({', '.join(names)}) is known. "
            f'Say what they mean in a config, under [event_names], as {names[0]} = "view".'
        )


def _measure(path: Path, lengths: set[int]) -> Content:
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
    return Content(length, digests or [hasher.hexdigest()], prefixes)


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
        if role == "orders":
            rows = piece()
            tables, counted = (
                {"orders": rows.filter(pl.col("reason").is_null()).drop("reason")},
                Counter[str](),
            )
            tables["dropped"] = rows.select("line", "reason").drop_nulls()
        else:
            events, pages, dropped, counted = to_events(piece(), settings, workspace.key)
            tables = {"events": events.sort("who", "time"), "pages": pages, "dropped": dropped}
        with new_folder(path) as folder:
            write_batch(folder, without_forgotten(tables, workspace), key, counted)
    return Batch.model_validate(read_json(path / "batch.json"))


def write_batch(folder: Path, tables: dict[str, pl.DataFrame], key: str, counted: Counter[str]) -> None:
    for name, table in tables.items():
        group = _ROWS_IN_A_GROUP if name == "events" else None
        table.rechunk().write_parquet(folder / f"{name}.parquet", compression="lz4", row_group_size=group)
    kept = tables["events"] if "events" in tables else tables["orders"]
    days = kept.select("time").drop_nulls().group_by(day=pl.col("time").dt.date()).agg(pl.len(), pl.col("time").max())
    first, last = kept.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)
    batch = Batch(
        key=key,
        kept=len(kept),
        dropped=dict(sorted(tables["dropped"]["reason"].value_counts().rows())),
        facts=+counted,
        first=first,
        last=last,
        days={day: (count, time) for day, count, time in sorted(days.rows())},
    )
    write_json(folder / "batch.json", batch.model_dump(mode="json"))
