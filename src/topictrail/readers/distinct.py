"""Work on each distinct value once: a log repeats its URLs, agents and times many times over."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import polars as pl


def factorise(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct strings, and each row's position among them (null for null)."""
    if not values.count():  # Many columns are only nulls.
        return values.clear().cast(pl.String), values.cast(pl.UInt32)
    fresh = values.dtype if isinstance(values.dtype, pl.Categorical) else pl.Categorical(pl.Categories.random())
    coded = values.cast(fresh)
    codes = coded.to_physical()
    count = cast(int, codes.max()) + 1
    return pl.int_range(count, dtype=pl.UInt32, eager=True).cat.to(fresh).cast(pl.String).alias(values.name), codes


def on_distinct(values: pl.Series, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct, codes = factorise(values)
    return function(distinct).gather(codes).alias(values.name)


def map_distinct(values: pl.Series, function: Callable[[str], Any], dtype: Any) -> pl.Series:
    return on_distinct(values, lambda distinct: pl.Series(list(map(function, distinct.to_list())), dtype=dtype))


def where_matching(texts: pl.Series, pattern: str, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply a slow function only to the texts in which a quick search finds a pattern."""
    found = texts.to_frame("text").lazy().select(pl.col("text").str.contains(pattern)).collect()["text"]
    return texts.clone().scatter(found.arg_true(), function(texts.filter(found))) if found.any() else texts


def positions(values: pl.Series, among: pl.Series) -> np.ndarray:
    """Return where each value stands in `among`, or -1."""
    places = among.to_frame("value").with_row_index("place")
    found = values.to_frame("value").join(places, on="value", how="left", maintain_order="left")["place"]
    return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
