"""The paper's preparation: keep buyers, cut their visits at each order, pad, and count activities."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.models.sparse import expand_ranges
from topictrail.models.threads import in_parallel
from topictrail.readers.times import TIME
from topictrail.shop.event_arrays import EventArrays, first_after
from topictrail.shop.orders import OrdersRecord
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord, scan_sessions
from topictrail.sql import query
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.records import Record


class SequencesRecord(Record):
    sequences: int
    steps: int


def build_sequences(
    out: Path, partitions: list[TaskResult[SessionsRecord]], orders: TaskResult[OrdersRecord], memory_gb: float
) -> None:
    """Keep buyers, and cut their sessions into one sequence an order."""
    bought = read(orders / "orders.parquet")
    sessions = pl.concat(in_parallel(lambda at: _buyers_sessions(partitions[at], at, bought), range(len(partitions))))
    sequences = query("sequence_sessions", {"orders": bought, "sessions": sessions}, memory_gb)
    sequences.write_parquet(out / "sessions.parquet")


def pad_sequences(out: Path, unpadded: TaskResult[None], steps: int, memory_gb: float) -> SequencesRecord:
    """Put dummy sessions in front of short sequences. The grid has one row for each step of each sequence."""
    grid = query("sequences", {"sequence_sessions": read(unpadded / "sessions.parquet")}, memory_gb, steps=steps)
    grid.write_parquet(out / "grid.parquet", compression="lz4")
    grid.select("sequence", "visitor", "order", "step", "session").write_parquet(out / "sequences.parquet")
    return SequencesRecord(sequences=len(grid) // steps, steps=steps)


def count_activities(
    out: Path,
    sequences: TaskResult[SequencesRecord],
    partitions: list[TaskResult[SessionsRecord]],
    pages: TaskResult[None],
) -> SequencesRecord:
    """Count the activities of each row of the grid. A session that spans an order gives each side its part."""
    grid, matrix = read(sequences / "grid.parquet").with_row_index("row"), Pages.load(pages).activities
    parts, rows = [csr_array((1, matrix.width), dtype=np.float32)], np.zeros(len(grid), np.int64)
    for number, events in enumerate(map(EventArrays.load, partitions)):
        steps = grid.filter(partition_number=number)
        sessions = steps["session_number"].to_numpy()
        bounds = events.time, events.session_starts[sessions], events.session_starts[sessions + 1]
        starts = first_after(*bounds, steps["after"].to_physical().fill_null(-1).to_numpy())
        stops = first_after(*bounds, steps["until"].to_physical().to_numpy())
        rows[steps["row"].to_numpy()] = sum(part.shape[0] for part in parts) + np.arange(len(steps))
        parts.append(events.activity_counts(starts, stops, matrix))
    save_npz(out / "counts.npz", vstack(parts, format="csr")[rows], compressed=False)
    return sequences.record


def load_steps(counts: TaskResult[SequencesRecord]) -> list[csr_array]:
    """Return one (sequences, activities) matrix a step."""
    matrix, steps = load_npz(counts / "counts.npz"), counts.record.steps
    return [matrix[step::steps] for step in range(steps)]


def _buyers_sessions(partition: TaskResult[SessionsRecord], number: int, orders: pl.DataFrame) -> pl.DataFrame:
    sessions = scan_sessions(partition, orders["visitor"]).collect()
    events = EventArrays.load(partition)
    starts, stops = (bounds[sessions["session_number"].to_numpy()] for bounds in events.sessions)
    theirs, firsts = expand_ranges(starts, stops), np.r_[0, (stops - starts).cumsum()][:-1]
    last_browsed = pl.Series(np.maximum.reduceat(events.time[theirs] * events.is_browsing[theirs], firsts)).cast(TIME)
    return sessions.with_columns(partition_number=number, last_browsed=last_browsed)
