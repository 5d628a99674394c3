"""The days that data covers, for shops and documents alike. "Now" is its end, leaving out stray later dates."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

_BUSY = 50


class Day(NamedTuple):
    rows: int
    last: datetime


def count_days(times: pl.Series) -> dict[date, Day]:
    time = pl.col("time")
    days = times.drop_nulls().to_frame("time").group_by(day=time.dt.date()).agg(pl.len(), time.max())
    return {day: Day(rows, last) for day, rows, last in sorted(days.rows())}


def present_days(counts: np.ndarray) -> np.ndarray:
    """Mark the days that the input covers. Only if a usual day is busy can a missing one be told from a quiet one."""
    return counts > (np.median(counts) / 20 if _is_busy(counts) else 0)


def missing_days(days: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the days between the first and the last that the input lacks, given the `counts` of some rising `days`."""
    present = days[present_days(counts)]
    return np.setdiff1d(np.arange(present[0], present[-1]), present) if _is_busy(counts) else days[:0]


def _is_busy(counts: np.ndarray) -> bool:
    return len(counts) > 0 and bool(np.median(counts) >= _BUSY)


def end_of_data(parts: Iterable[Mapping[date, Day]]) -> datetime | None:
    """Return the last time in some counts of days. A few rows after a gap are taken for a wrong clock.

    The longer the gap, the more rows it takes to be believed: a 500th of those that would have filled it.
    """
    days: dict[date, Day] = {}
    for part in parts:
        for day, (rows, last) in part.items():
            known = days.get(day, Day(0, last))
            days[day] = Day(known.rows + rows, max(known.last, last))
    if not days:
        return None
    counts, newest_first = [day.rows for day in days.values()], sorted(days, reverse=True)
    total, end, doubted, strays = sum(counts), newest_first[0], 0, 0
    few, usual = max(max(counts) / 200, min(3, total / 30)), total / len(counts)
    for day, before in pairwise(newest_first):
        doubted, gap = doubted + days[day].rows, (day - before).days
        if strays + doubted > total / 10:
            break
        if gap > 1 and doubted <= max(few - strays, usual * gap / 500):
            end, doubted, strays = before, 0, strays + doubted
    return days[end].last
