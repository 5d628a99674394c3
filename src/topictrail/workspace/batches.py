"""A batch's folder in the store: its Parquet tables, and the record that counts them."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import polars as pl

from topictrail.workspace.atomic import new_folder
from topictrail.workspace.cache import hash_of
from topictrail.workspace.clock import count_days
from topictrail.workspace.damage import damaged_file
from topictrail.workspace.files import scan, write
from topictrail.workspace.store import Batch, Member, OptionalTable, Role, Store, Tallies

EVENTS_IN_A_ROW_GROUP = 20_000
"""Events are sorted by visitor, so small row groups let a partition skip the others' rows."""
Tables = Mapping[str, pl.DataFrame]
"""Those of an `EventBatch`, or `orders` and `dropped`."""


def write_batch(path: Path, tables: Tables, tallies: Tallies) -> None:
    kept = kept_rows(tables)
    first, last = kept.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)
    dropped = dict(sorted(tables["dropped"]["reason"].value_counts().rows()))
    tallies = tallies.replace(**{name: len(tables[name]) for name in get_args(OptionalTable) if name in tables})
    days = count_days(kept["time"])
    batch = Batch(
        key=path.name, kept=kept["line"].n_unique(), dropped=dropped, tallies=tallies, first=first, last=last, days=days
    )
    with new_folder(path) as folder:
        for name, table in tables.items():
            group = EVENTS_IN_A_ROW_GROUP if name == "events" else None
            write(folder / f"{name}.parquet", table.rechunk(), row_group_size=group)
        batch.save(folder / "batch.json")


def is_whole_batch(store: Path, batch: Batch, role: Role) -> bool:
    tables = ["events", "pages", "purchases"] if role == "events" else ["orders"]
    tables += [name for name in get_args(OptionalTable) if getattr(batch.tallies, name)]
    return not damaged_file(store / batch.key, ["batch.json", *(f"{name}.parquet" for name in ["dropped", *tables])])


def in_members(rows: pl.LazyFrame, name: str, members: list[Member]) -> pl.LazyFrame:
    """Give the rows whose `file` is a bundle of small logs the `file` and `line` that they really have."""
    if not members:
        return rows
    names, _, firsts = map(pl.Series, zip(*members, strict=True))
    is_bundled, place = pl.col("file") == name, (pl.lit(firsts).search_sorted(pl.col("line"), "right") - 1).clip(0)
    line = (pl.col("line") - pl.lit(firsts).gather(place) + 1).cast(pl.UInt32, strict=False)
    return rows.with_columns(
        file=pl.when(is_bundled).then(pl.lit(names).gather(place)).otherwise("file"),
        line=pl.when(is_bundled).then(line).otherwise("line"),
    )


def read_batch(path: Path) -> Tables:
    files = list(path.glob("*.parquet"))
    return dict(zip((file.stem for file in files), pl.collect_all(map(scan, files)), strict=True))


def kept_rows(tables: Tables) -> pl.DataFrame:
    return tables["events"] if "events" in tables else tables["orders"]


def without_rows(tables: Tables, unwanted: pl.Series, reason: str) -> Tables:
    """Return a batch's tables with some of its kept rows moved to `dropped`, and the pages that only they used gone."""
    rows, unwanted = kept_rows(tables), unwanted.fill_null(False)
    moved = rows.filter(unwanted).select("line", reason=pl.lit(reason)).drop_nulls().unique()
    result = {**tables, "dropped": pl.concat([tables["dropped"], moved]).sort("line")}
    if "orders" in tables:
        return result | {"orders": rows.filter(~unwanted)}
    events = rows.filter(~unwanted)
    used = events.group_by("page").len().sort("page")
    pages = tables["pages"][used["page"]].with_columns(hits=used["len"])
    return result | {
        "events": events.with_columns(page=used["page"].search_sorted(events["page"])),
        "pages": pages,
        "purchases": tables["purchases"].join(pages, "purchase", "semi", maintain_order="left"),
    }


def revised_batch(store: Path, batch: Batch, revise: Callable[[Tables], Tables], revision: Any) -> Batch:
    """Store a batch again as `revise` changes it. It gets a new key, so that the old stays whole while it is in use.

    `revision` is whatever decides the change.
    """
    tables = read_batch(store / batch.key)
    revised = revise(tables)
    if all(revised[name].equals(table) for name, table in tables.items()):
        return batch
    path = store / hash_of([batch.key, revision])
    write_batch(path, revised, batch.tallies)
    return Batch.load(path / "batch.json")


def dropped_rows(folder: Path, store: Store, dropped_later: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    """Return the `file`, `line` and `reason` of each row that was dropped when it was read, or later."""
    none = pl.LazyFrame(schema={"file": pl.String, "line": pl.UInt32, "reason": pl.String})
    parts = [
        scan(folder / batch.key / "dropped.parquet")
        .select(pl.lit(source.name).alias("file"), "line", "reason")
        .pipe(in_members, source.name, source.members)
        for source in store.sources
        for batch in source.batches
        if batch.dropped and (folder / batch.key).exists()
    ]
    return pl.concat([none, *parts, *dropped_later]).sort("file", "line").collect()
