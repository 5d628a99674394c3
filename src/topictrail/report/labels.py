"""A release's intents and themes under the labels that people see."""

import polars as pl

from topictrail.workspace.release import Release

OTHERS = "others"


def labels(release: Release, topic: str) -> dict[int, str]:
    """Return each topic's label, which is its id and name, largest first."""
    table = release.table(f"{topic}s").sort("share", topic, descending=[True, False])
    return {number: f"{number} · {name}" for number, name in table.select(topic, "name").rows()}


def labelled(column: str, names: dict[int, str], most: int | None = None) -> pl.Expr:
    """Replace ids by labels. Past the `most` largest, topics are lumped together, since a chart has few colours."""
    shown = dict(list(names.items())[:most])
    return pl.col(column).replace_strict(shown, default=OTHERS, return_dtype=pl.String)
