"""Keep the rows of files that are gone in step with a change of reading settings, so that none counts twice."""

from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from topictrail.errors import InputError
from topictrail.events.identity import without_stand_ins
from topictrail.readers.paths import still_there
from topictrail.readers.times import in_other_zone
from topictrail.settings import ReadSettings
from topictrail.shop.parsing import InputFile, readable, tables_of
from topictrail.workspace.batches import Tables, read_batch, revised_batch, without_rows
from topictrail.workspace.cache import hash_of
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Batch, Source


def in_zone(source: Source, zone: str, folder: Path) -> Source:
    """Return a source with its local times moved to where reading it again in another `zone` would put them."""
    read_in = source.settings.timezone
    if read_in == zone or not any(batch.tallies.local_times for batch in source.batches):
        return source

    def moved(tables: Tables) -> Tables:
        timed = {name: table for name, table in tables.items() if "time" in table}
        return {**tables, **{n: t.with_columns(in_other_zone(t["time"], read_in, zone)) for n, t in timed.items()}}

    batches = [
        revised_batch(folder, batch, moved, [read_in, zone]) if batch.tallies.local_times else batch
        for batch in source.batches
    ]
    return source.replace(batches=batches, settings=source.settings.updated({"timezone": zone}))


def without_repeats(stale: list[Source], fresh: Source, workspace: Workspace) -> list[Source]:
    """Return the `stale` sources without the rows that a `fresh` one has too.

    Under other settings a row has another time, visitor or kind. So the fresh file is read once more as each stale
    one was, only to recognise them.
    """
    readings: dict[str, dict[str, pl.DataFrame]] = {}

    def revised(source: Source, batch: Batch) -> Batch:
        is_a_correction = source.role == "orders" and source.age > fresh.age
        if source.role != fresh.role or is_a_correction or not _may_overlap(source, batch, fresh):
            return batch
        if (key := hash_of(source.settings)) not in readings:
            readings[key] = _read_as(fresh, source.settings, workspace)
        revision = [fresh.digest, fresh.reader_hash]
        return revised_batch(workspace.store, batch, partial(_without, readings[key]), revision)

    return [source.replace(batches=[revised(source, batch) for batch in source.batches]) for source in stale]


def _may_overlap(source: Source, batch: Batch, fresh: Source) -> bool:
    then, now = source.settings, fresh.settings
    if not batch.first or not batch.last or then.date_order not in ("auto", now.date_order):
        return bool(batch.kept or batch.tallies.refunds)
    slack = timedelta(days=2 * ((then.timezone, then.columns) != (now.timezone, now.columns)))
    spans = ((new.first, new.last) for new in fresh.batches if new.first and new.last)
    return any(first - slack <= batch.last and batch.first <= last + slack for first, last in spans)


def _read_as(fresh: Source, settings: ReadSettings, workspace: Workspace) -> dict[str, pl.DataFrame]:
    """Return how often a file has each row of each table, when it is read with some settings."""
    if settings == fresh.settings:
        parts = [_content(read_batch(workspace.store / batch.key)) for batch in fresh.batches]
    else:
        parts = []
        names = [member.name for member in fresh.members] or [fresh.name]
        files = [InputFile(file, fresh.role) for file in still_there(names).values()]
        with readable(files, workspace) as ready, suppress(InputError):  # Then it is no copy of what they could read.
            pieces = (piece for file in ready for piece in file.open(settings).pieces)
            parts = [_content(tables_of(piece(), fresh.role, settings, workspace.key)[0]) for piece in pieces]
    return (
        {name: pl.concat(part[name] for part in parts).group_by(pl.all()).len() for name in parts[0]} if parts else {}
    )


def _content(tables: Tables) -> Tables:
    """Return what identifies each row, leaving out what versions of topictrail read differently."""
    content = {name: tables[name].select("time", "order_id", "item") for name in {"orders", "refunds"} & set(tables)}
    if (events := tables.get("events")) is not None:
        pages = tables["pages"].select(pl.col("url").str.replace(r"\?.*", ""), "item")[events["page"]]
        rows = without_stand_ins(events.select("time", "kind", "device", user="visitor"))
        content["events"] = rows.drop("device").hstack(pages)
    return content


def _without(again: Tables, tables: Tables) -> Tables:
    for name, rows in _content(tables).items():
        if name in again:
            counted = rows.with_columns(copy=pl.int_range(pl.len()).over(rows.columns))
            counted = counted.join(again[name], on=rows.columns, how="left", nulls_equal=True, maintain_order="left")
            is_repeat = counted["copy"] < counted["len"].fill_null(0)
            if name == "refunds":
                tables = {**tables, name: tables[name].filter(~is_repeat)}
            else:
                tables = without_rows(tables, is_repeat, "repeated")
    return tables
