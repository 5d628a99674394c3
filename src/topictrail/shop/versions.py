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
    else:
        column, period = "line", _shared_lines(before, after)
    if period is None:
        return old.replace(name=new.name)
    start, end = period
    within, later = before[column].is_between(start, end).sum(), (before[column] > end).sum()
    if start <= before[column].min() and later < within and later <= max(3, within / 20):
        end = before[column].max()  # The same export, less its last few rows.
    covered = pl.col(column).is_between(start, end)
    batches = [revised_batch(folder, batch, partial(_without, covered), [column, start, end]) for batch in old.batches]
    if not any(batch.kept or batch.tallies.refunds for batch in batches):
        return None
    return old.replace(name=new.name, batches=batches, overwritten=True, earlier=[])


def _rows(source: Source, folder: Path) -> pl.DataFrame:
    """Return the `line` and `time` of a file's rows, and what each counts `as_one` with: its order, or itself."""
    table, line = source.role, pl.col("line").cast(pl.String)
    as_one = pl.coalesce("order_id", line) if table == "orders" else pl.col("line")
    files = (folder / batch.key / f"{table}.parquet" for batch in source.batches if batch.kept)
    return pl.concat(scan(file).select("line", "time", as_one=as_one) for file in files).collect()


def _period(before: pl.DataFrame, after: pl.DataFrame) -> tuple[Any, Any] | None:
    """Return the first and last time that a new version covers, if it overlaps the old.

    It begins on the first day from which it keeps up with half of the old one's events or orders. So an export of
    what has been added or changed since the last does not wipe out the days that it reaches back to.
    """
    time, day, count = pl.col("time"), pl.col("time").dt.date().alias("day"), pl.col("as_one").n_unique().cast(pl.Int64)
    first, last = after.select(time.min().alias("first"), time.max()).row(0)
    if before.select((time.min() < first) & (time.max() <= first)).item() is not False:
        return None
    old = before.filter(time.is_between(first, last)).group_by(day).agg(old=count)
    days = old.join(after.group_by(day).agg(time.min(), new=count), on="day", how="left").sort("day")
    lead = (2 * pl.min_horizontal(pl.col("new").fill_null(0), "old") - pl.col("old")).cum_sum()
    earlier = lead.shift(fill_value=0)
    starts = days.with_row_index().filter(lead.cum_min(reverse=True) >= earlier, lead.last() > earlier)
    if starts.is_empty():
        return None
    return first if starts["index"][0] == 0 else starts["time"][0], last


def _shared_lines(before: pl.DataFrame, after: pl.DataFrame) -> tuple[Any, Any] | None:
    """Return the stretch of an old orders file that a new one with no times has most of, if there is one."""
    shared = before.join(after, on="as_one", how="semi")
    start, end = shared["line"].min(), shared["line"].max()
    stretch = before.filter(pl.col("line").is_between(start, end)) if len(shared) else shared
    return (start, end) if 2 * shared["as_one"].n_unique() > stretch["as_one"].n_unique() else None


def _without(covered: pl.Expr, tables: Tables) -> Tables:
    result = without_rows(tables, kept_rows(tables).select(covered).to_series(), REPLACED)
    return {**result, "refunds": result["refunds"].filter(~covered)} if "refunds" in result else result
