"""Read the Parquet and array files that batches and steps are made of."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from topictrail.workspace.store import Store


def scan(paths: Path | Iterable[Path], **options: Any) -> pl.LazyFrame:
    """Polars takes brackets in a path for a glob, and `=` for a partition."""
    return pl.scan_parquet(
        paths if isinstance(paths, Path) else list(paths), glob=False, hive_partitioning=False, **options
    )


def read(path: Path) -> pl.DataFrame:
    return scan(path).collect()


def save_arrays(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def load_arrays(folder: Path, names: Iterable[str]) -> list[np.ndarray]:
    """Mapped, and writable in private, so that numba compiles one version of each kernel."""
    return [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in names]


def dropped_rows(folder: Path, store: Store, dropped_later: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    parts = [
        scan(folder / batch.key / "dropped.parquet").select(pl.lit(source.name).alias("file"), "line", "reason")
        for source in store.sources
        for batch in source.batches
        if batch.dropped and (folder / batch.key).exists()
    ]
    return pl.concat([*parts, *dropped_later]).sort("file", "line").collect()
