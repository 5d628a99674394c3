"""A release's intents and themes under the labels that people see."""

import polars as pl

from topictrail.workspace.release import Release

OTHERS = "others"


def labels(release: Release, topic: str) -> dict[int, str]:
    """Id and name, largest first."""
    table = release.table(f"{topic}s").sort("share", topic, descending=[True, False])
    return {number: f"{number} · {name}" for number, name in table.select(topic, "name").rows()}


def labelled(column: str, names: dict[int, str], most: int | None = None) -> pl.Expr:
    """Past the `most` largest, topics are lumped together, since a chart has only so many colours."""
    shown = dict(list(names.items())[:most])
    return pl.col(column).replace_strict(shown, default=OTHERS, return_dtype=pl.String)
