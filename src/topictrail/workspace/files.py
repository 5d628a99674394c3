"""Read and write the Parquet and NumPy files that batches, results and releases are made of."""

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from topictrail.workspace.atomic import replacing


def scan(paths: Path | Iterable[Path], **options: Any) -> pl.LazyFrame:
    """Scan Parquet files by their plain names. By default, Polars takes brackets for a glob and `=` for a partition."""
    sources = paths if isinstance(paths, Path) else list(paths)
    return pl.scan_parquet(sources, glob=False, hive_partitioning=False, **options)


def scan_as(schema: pl.Schema, paths: Iterable[Path], **options: Any) -> pl.LazyFrame:
    """Scan stored tables, with nulls for the columns that were added after they were written."""
    files = list(paths)
    return scan(files, schema=schema, missing_columns="insert", **options) if files else pl.LazyFrame(schema=schema)


def read(path: Path) -> pl.DataFrame:
    return scan(path).collect()


def write(path: Path, table: pl.DataFrame, **options: Any) -> None:
    """Write a large table. The quickest Zstandard is nearly as quick as LZ4, and halves columns of ids."""
    table.write_parquet(path, compression="zstd", compression_level=1, **options)


def rewrite(path: Path, table: pl.DataFrame, **options: Any) -> None:
    """Replace a Parquet file, leaving any hard link to the old one as it is."""
    with replacing(path) as temporary:
        table.write_parquet(temporary, **options)


def save_arrays(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def load_arrays(folder: Path, names: Iterable[str]) -> list[np.ndarray]:
    """Map arrays into memory. They are copy-on-write, because numba compiles kernels again for read-only ones."""
    return [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in names]


class ArrayFile:
    """Reads ranges of a saved array. With a mapping, a long-lived process would come to hold all of it."""

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, mmap_mode="r")
        self._dtype, self._offset, self._descriptor = mapped.dtype, mapped.offset, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, start: int, stop: int) -> np.ndarray:
        size = self._dtype.itemsize
        return np.frombuffer(
            os.pread(self._descriptor, (stop - start) * size, self._offset + start * size), self._dtype
        )
