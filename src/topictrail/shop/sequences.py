"""The paper's preparation: keep buyers, cut their visits at each order, pad, and count activities."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.models.compiling import in_parallel
from topictrail.readers.spellings import TIME
from topictrail.shop.pages import page_matrix
from topictrail.shop.visits import Visits, first_after
from topictrail.sql import query
from topictrail.workspace.batches import read, scan


def build_sequences(out: Path, partitions: list[Path], orders: Path, memory_gb: float = 4) -> None:
    bought = read(orders / "orders.parquet")
    sessions = pl.concat(in_parallel(lambda at: _buyers_sessions(partitions[at], at, bought), range(len(partitions))))
    query("sequence_sessions", {"orders": bought, "sessions": sessions}, memory_gb).write_parquet(
        out / "sessions.parquet"
    )


def pad_sequences(out: Path, sequences: Path, steps: int, memory_gb: float = 4) -> dict[str, Any]:
    grid = query("sequences", {"sequence_sessions": read(sequences / "sessions.parquet")}, memory_gb, steps=steps)
    grid.write_parquet(out / "grid.parquet", compression="lz4")
    grid.select("sequence", "visitor", "order", "step", "session").write_parquet(out / "sequences.parquet")
    return {"sequences": len(grid) // steps}


def count_activities(out: Path, padded: Path, partitions: list[Path], pages: Path) -> dict[str, Any]:
    """One row of counts for each row of the grid. A session that spans an order gives each side its part."""
    grid, matrix = read(padded / "grid.parquet").with_row_index("row"), page_matrix(pages)
    parts, rows = [csr_array((1, matrix.shape[1]), dtype=np.float32)], np.zeros(len(grid), np.int64)
    for number, folder in enumerate(partitions):
        visits, steps = Visits.load(folder), grid.filter(partition_number=number)
        sessions = steps["session_number"].to_numpy()
        bounds = visits.time, visits.session_starts[sessions], visits.session_starts[sessions + 1]
        starts = first_after(*bounds, steps["after"].to_physical().fill_null(-1).to_numpy())
        stops = first_after(*bounds, steps["until"].to_physical().to_numpy())
        rows[steps["row"].to_numpy()] = sum(part.shape[0] for part in parts) + np.arange(len(steps))
        parts.append(visits.activity_counts(starts, stops, matrix))
    counts = vstack(parts, format="csr")[rows]
    save_npz(out / "counts.npz", counts, compressed=False)
    return {"activities": int(counts.data.sum(dtype=np.float64))}


def load_steps(counted: Path, steps: int) -> list[csr_array]:
    """One (sequences, activities) matrix a step."""
    counts = load_npz(counted / "counts.npz")
    return [counts[step::steps] for step in range(steps)]


def _buyers_sessions(folder: Path, number: int, orders: pl.DataFrame) -> pl.DataFrame:
    everyones = scan(folder / "sessions.parquet", row_index_name="session_number")
    sessions = everyones.filter(pl.col("visitor").is_in(orders["visitor"].unique().implode())).collect()
    visits = Visits.load(folder)
    last = np.maximum.reduceat(visits.time * visits.evidence, visits.session_starts[:-1])
    last_evidence = pl.Series(last[sessions["session_number"].to_numpy()]).cast(TIME)
    return sessions.with_columns(partition_number=number, last_evidence=last_evidence)
