from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from topictrail.workspace.clock import count_days, end_of_data

START = datetime(2026, 1, 1, tzinfo=UTC)


def end(*runs):
    """Each run is a first day, a number of days, and the rows in each."""
    times = [START + timedelta(first + day) for first, days, rows in runs for day in range(days) for _ in range(rows)]
    return (end_of_data([count_days(pl.Series(times))]) - START).days


@pytest.mark.parametrize("strays", [[(26_000, 1, 6)], [(26_000, 3, 200)], [(400, 1, 40), (9000, 1, 1)], [(45, 1, 2)]])
def test_stray_dates_are_not_the_present(strays):
    assert end((-9000, 1, 5), (0, 42, 330), *strays) == 41


@pytest.mark.parametrize("later", [(42, 1, 1), (50, 1, 30), (200, 1, 330), (3000, 9, 330)])
def test_a_quiet_day_and_a_feed_that_resumes_are(later):
    assert end((0, 42, 330), later) == later[0] + later[1] - 1
