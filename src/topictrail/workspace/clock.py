"""What "now" is, for shops and documents alike: the end of the data, leaving out stray later dates."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple

import polars as pl


class Day(NamedTuple):
    rows: int
    last: datetime


def count_days(times: pl.Series) -> dict[date, Day]:
    time = pl.col("time")
    days = times.drop_nulls().to_frame("time").group_by(day=time.dt.date()).agg(pl.len(), time.max())
    return {day: Day(rows, last) for day, rows, last in sorted(days.rows())}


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
