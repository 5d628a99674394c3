"""One query a file, named for the table it yields, and the in-memory DuckDB that runs them."""

import tempfile
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import duckdb
import polars as pl


class _Stream:
    """Shows DuckDB only the Arrow stream. Handed the frame itself, it asks for pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def query(name: str, tables: Mapping[str, pl.DataFrame], memory_gb: float = 4, **parameters: Any) -> pl.DataFrame:
    """Run `name`.sql over `tables`, with bound parameters."""
    with tempfile.TemporaryDirectory(prefix="topictrail-") as spill:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": f"{memory_gb / 2}GB",
            "temp_directory": spill,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("set timezone = 'UTC'; set enable_progress_bar = false")
            for table, frame in tables.items():
                connection.register(table, _Stream(frame))
            text = files(__name__).joinpath(f"{name}.sql").read_text("utf-8")
            return pl.DataFrame(connection.sql(text, params=parameters or None))
