"""Which of many shares have risen or fallen between two dated periods, beyond chance."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.topics.significance import FALSE_ALARMS, Counts, p_values

CLEAR_CHANGE = 1.25
Periods = list[tuple[np.ndarray, np.ndarray]]
"""Pairs of earlier and later days, as numbers."""
TRENDS = pl.Schema(
    {"kind": pl.String(), "id": pl.Int32(), "name": pl.String()}
    | dict.fromkeys(["start", "end", "before_start", "before_end"], pl.Date())
    | dict.fromkeys(["before", "after", "p_value"], pl.Float64())
)


def subjects(kind: str, ids: Sequence[int | None], names: list[str]) -> pl.DataFrame:
    return pl.DataFrame({"id": ids, "name": names}, {"id": pl.Int32, "name": pl.String}).with_columns(kind=pl.lit(kind))


def one_hot(labels: pl.Series, ids: list[int]) -> csr_array:
    columns = labels.drop_nulls().replace_strict(ids, range(len(ids)), return_dtype=pl.Int32).to_numpy()
    return csr_array((np.ones(len(columns)), (np.flatnonzero(labels.is_not_null()), columns)), (len(labels), len(ids)))


def compare(tested: pl.DataFrame, periods: Periods, before: Counts, after: Counts) -> pl.DataFrame:
    """Test each of some subjects in each pair of periods. The counts list all subjects for one pair after another."""
    tests = pl.concat(
        tested.with_columns(before_start=old[0], before_end=old[-1], start=new[0], end=new[-1]) for old, new in periods
    )
    return tests.with_columns(before=before.share, after=after.share, hits=after.hits, p_value=p_values(before, after))


def clearest(tests: pl.DataFrame) -> pl.DataFrame:
    """Keep each subject's clearest change, if it has one."""
    old, new = pl.col("before"), pl.col("after")
    is_clear = pl.max_horizontal(old, new) > CLEAR_CHANGE * pl.min_horizontal(old, new)
    found = tests.filter(is_clear, pl.col("p_value") < FALSE_ALARMS).sort("p_value", -(new - old).abs(), "name")
    return found.unique(["kind", "id", "name"], keep="first", maintain_order=True)
