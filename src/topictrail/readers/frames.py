"""Users' own frames, Polars' or pandas', as input."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_128_hexdigest

from topictrail.errors import InputError
from topictrail.locations import FRAME

_given: list[tuple[str, bytes]] = []


def is_frame(data: Any) -> bool:
    return isinstance(data, pl.DataFrame | pl.LazyFrame) or _is_pandas(data)


def as_frame(data: Any) -> pl.DataFrame:
    """Return a user's frame as a Polars one."""
    if _is_pandas(data):
        columns = data.reset_index(drop=not any(data.index.names) or bool(set(data.index.names) & set(data))).items()
        return pl.DataFrame({str(name): _from_pandas(column) for name, column in columns})
    return data.collect() if isinstance(data, pl.LazyFrame) else pl.DataFrame(data)


@contextmanager
def as_input(data: Any, name: str) -> Iterator[str]:
    """Yield a URL under which the readers find a frame. It depends on the content alone. `name` is for messages."""
    as_frame(data).rechunk().write_parquet(content := io.BytesIO(), compression="lz4")
    url = FRAME + xxh3_128_hexdigest(content.getbuffer())[:20]
    _given.append(entry := (url, content.getvalue()))
    try:
        yield url
    except InputError as error:
        raise InputError(str(error).replace(url, name)) from None
    finally:
        _given.remove(entry)


def frame_content(url: str) -> bytes | None:
    """Return a frame as Parquet, while the call that gave it lasts."""
    return dict(_given).get(url)


def _is_pandas(data: Any) -> bool:
    return any(kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas") for kind in type(data).__mro__)


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow, and fails on a column that mixes numbers with text."""
    if getattr(column.dtype, "tz", None):
        return _from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "Mm":
        return pl.Series(column.to_numpy(f"{column.dtype.kind}8[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    values = column.astype(object).where(column.notna(), None).tolist()
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 and (typed := pl.Series(values, strict=False)).dtype != pl.Object:
        return typed
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
