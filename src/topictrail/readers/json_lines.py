"""Fields out of JSON lines, by DuckDB, whose parser survives a bad line."""

import polars as pl

from topictrail import limits
from topictrail.sql import query


def within_limits(lines: pl.DataFrame, most_bytes: int) -> pl.DataFrame:
    """Add `dropped`, and blank the text of a line that is too long or nested too deeply."""
    text = pl.col("text")
    crowded = lines.filter(text.str.len_bytes() <= most_bytes, text.str.count_matches(r"[\[{]") > limits.JSON_DEPTH)
    brackets = crowded["text"].str.replace_all(r'"(?:[^"\\]|\\.)*"|[^\[\]{}"]+', "")
    brackets = brackets.str.replace_many(["{", "}"], ["[", "]"])
    for _ in range(limits.JSON_DEPTH - 1):  # Each pass takes off the innermost level.
        brackets = brackets.str.replace_all("[]", "", literal=True)
    deep = crowded["line"].filter(brackets.str.contains(r"\[\[.*\]|\[{32}"))
    too_long = pl.when(text.str.len_bytes() > most_bytes).then(pl.lit("line too long"))
    dropped = too_long.when(pl.col("line").is_in(deep.implode())).then(pl.lit("JSON too deep"))
    return lines.with_columns(dropped=dropped, text=pl.when(dropped.is_null()).then(text))


def keys(lines: pl.DataFrame) -> list[str]:
    return query("json_keys", {"lines": lines.select("text")})["key"].to_list()


def fields(lines: pl.DataFrame, pointers: dict[str, str]) -> pl.DataFrame:
    """Replace `text` by one text column for each JSON pointer."""
    found = query("json_fields", {"lines": lines.select("text")}, pointers=list(pointers.values()))
    columns = found.select(pl.col("fields").list.get(place).alias(name) for place, name in enumerate(pointers))
    return lines.drop("text").hstack(columns)


def pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
