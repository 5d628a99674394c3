"""A table that is overwritten in place replaces its earlier versions, for the period that it covers."""

from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.workspace.batches import Tables, kept_rows, revised_batch, without_rows
from topictrail.workspace.clock import end_of_data
from topictrail.workspace.files import scan
from topictrail.workspace.store import Ledger, Source

REPLACED = "replaced"


def overwritten(old: Source, new: Source, folder: Path) -> Source | None:
    """Return what is left of an earlier version of a table, or None if nothing is. `folder` is the store's."""
    if not Ledger.of([old]).read:
        return None
    last = max((batch.last for batch in old.batches if batch.last), default=None)
    first = min((batch.first for batch in new.batches if batch.first), default=None)
    if (first and last and last < first) or not all(Ledger.of([each]).kept for each in (old, new)):
        return old.replace(name=new.name)
    before, after = _rows(old, folder), _rows(new, folder)
    if after["time"].count():
        after = after.filter(pl.col("time") <= end_of_data(batch.days for batch in new.batches))
        column, period = "time", _period(before, after)
    else:  # With no times, the order of the old rows stands in for them.
        shared = before.join(after, on="who", how="semi")["line"]
        column, period = "line", (shared.min(), shared.max()) if len(shared) else None
    if period is None:
        return old.replace(name=new.name)
    start, end = period
    within, later = before[column].is_between(start, end).sum(), (before[column] > end).sum()
    if start <= before[column].min() and later < within and later <= max(3, within / 20):
        end = before[column].max()  # The same export, less its last few rows.
    covered = pl.col(column).is_between(start, end)
    batches = [revised_batch(folder, batch, partial(_without, covered), [column, start, end]) for batch in old.batches]
    if not any(batch.kept for batch in batches):
        return None
    return old.replace(name=new.name, batches=batches, overwritten=True, earlier=[])


def _rows(source: Source, folder: Path) -> pl.DataFrame:
    """Return the `line` and `time` of a file's rows, and `who` each is about: a visitor or an order."""
    table, who = ("events", ["visitor"]) if source.role == "events" else ("orders", ["order_id", "visitor"])
    files = (folder / batch.key / f"{table}.parquet" for batch in source.batches if batch.kept)
    return pl.concat(scan(file).select("line", "time", who=pl.coalesce(who)) for file in files).collect()


def _period(before: pl.DataFrame, after: pl.DataFrame) -> tuple[Any, Any] | None:
    """Return the first and last time that a new version covers, if it overlaps the old.

    It begins on the first day for which it has half as many rows as the old, or mostly the same ones. So an export
    of what has come in since the last does not wipe out the days to which it adds a few late rows.
    """
    time, day = pl.col("time"), pl.col("time").dt.date().alias("day")
    first, last = after.select(time.min().alias("first"), time.max()).row(0)
    if before.select((time.min() < first) & (time.max() <= first)).item() is not False:
        return None
    old = before.filter(time.is_between(first, last))
    marked = after.join(old.select("time", "who").unique().with_columns(same=True), ["time", "who"], "left")
    days = marked.group_by(day).agg(time.min(), new=pl.len(), same=pl.col("same").sum())
    days = days.join(old.group_by(day).agg(old=pl.len()), on="day", how="left").sort("day")
    is_covered = (2 * pl.col("new") >= pl.col("old")) | (2 * pl.col("same") > pl.col("new"))
    if (covered := days.filter(is_covered)).is_empty():
        return None
    starts_whole = days.drop_nulls("old")["day"][0] == covered["day"][0] and first <= before["time"].min()
    return first if starts_whole else covered["time"][0], last


def _without(covered: pl.Expr, tables: Tables) -> Tables:
    result = without_rows(tables, kept_rows(tables).select(covered).to_series(), REPLACED)
    return {**result, "refunds": result["refunds"].filter(~covered)} if "refunds" in result else result
