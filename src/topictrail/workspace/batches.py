"""A batch's folder in the store: its Parquet tables, and the record that counts them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from topictrail.workspace.atomic import new_folder
from topictrail.workspace.clock import count_days
from topictrail.workspace.files import scan
from topictrail.workspace.store import Batch, Store, Tallies

EVENTS_IN_A_ROW_GROUP = 20_000
"""Events are sorted by visitor, so small row groups let a partition skip the others' rows."""
Tables = Mapping[str, pl.DataFrame]
"""Those of an `EventBatch`, or `orders` and `dropped`."""


def write_batch(path: Path, tables: Tables, tallies: Tallies) -> None:
    kept = tables["events"] if "events" in tables else tables["orders"]
    first, last = kept.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)
    dropped = dict(sorted(tables["dropped"]["reason"].value_counts().rows()))
    days = count_days(kept["time"])
    batch = Batch(key=path.name, kept=len(kept), dropped=dropped, tallies=tallies, first=first, last=last, days=days)
    with new_folder(path) as folder:
        for name, table in tables.items():
            group = EVENTS_IN_A_ROW_GROUP if name == "events" else None
            table.rechunk().write_parquet(folder / f"{name}.parquet", compression="lz4", row_group_size=group)
        batch.save(folder / "batch.json")


def dropped_rows(folder: Path, store: Store, dropped_later: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    """Return the `file`, `line` and `reason` of each row that was dropped when it was read, or later."""
    none = pl.LazyFrame(schema={"file": pl.String, "line": pl.UInt32, "reason": pl.String})
    parts = [
        scan(folder / batch.key / "dropped.parquet").select(pl.lit(source.name).alias("file"), "line", "reason")
        for source in store.sources
        for batch in source.batches
        if batch.dropped and (folder / batch.key).exists()
    ]
    return pl.concat([none, *parts, *dropped_later]).sort("file", "line").collect()
