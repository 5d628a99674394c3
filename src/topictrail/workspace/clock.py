"""What "now" is, for shops and documents alike: the end of the data, leaving out stray later dates."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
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
    """Return the last time in some counts of days. A few rows after a gap are taken for a wrong clock."""
    days: dict[date, Day] = {}
    for part in parts:
        for day, (rows, last) in part.items():
            known = days.get(day, Day(0, last))
            days[day] = Day(known.rows + rows, max(known.last, last))
    counts, newest_first = [day.rows for day in days.values()], sorted(days, reverse=True)
    few, later, end = max(max(counts, default=0) / 200, min(3, sum(counts) / 30)), 0, None
    for day, before in zip(newest_first, [*newest_first[1:], None], strict=False):
        end, later = end or days[day].last, later + days[day].rows
        if later > few:
            break
        if before and day - before > timedelta(1):
            end = None
    return end
