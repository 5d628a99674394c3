"""The tables of how topics change: births and retirements, and moves at a refit."""

from datetime import datetime
from pathlib import Path

import polars as pl

from topictrail.readers.times import TIME
from topictrail.topics.matching import TopicsRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.release import Release
from topictrail.workspace.summary import Topic

_HISTORY = pl.Schema({"id": pl.Int32(), "change": pl.String(), "name": pl.String(), "time": TIME})
_MOVES = pl.Schema({"kind": pl.String, "from": pl.Int32, "to": pl.Int32, "count": pl.UInt32})
_LABELS = {"intent": ("session_intents", ["sequence", "session"]), "theme": ("document_themes", ["document"])}


def write_history(
    out: Path, topic: Topic, previous: TaskResult[TopicsRecord] | None, fit: TopicsRecord, time: datetime | None
) -> None:
    """Write the `previous` fit's births and retirements, with those of this `fit` added."""
    before = dict(zip(previous.record.ids, previous.record.names, strict=True)) if previous else {}
    after = dict(zip(fit.ids, fit.names, strict=True))
    rows = [(id, "born", after[id], time) for id in sorted(after.keys() - before.keys())]
    rows += [(id, "retired", before[id], time) for id in sorted(before.keys() - after.keys())]
    earlier = [read(previous / f"{topic}_history.parquet")] if previous else []
    pl.concat([*earlier, pl.DataFrame(rows, _HISTORY, orient="row")]).write_parquet(out / f"{topic}_history.parquet")


def topic_moves(before: Release | None, after: Release, refitted: list[Topic]) -> pl.DataFrame:
    """Count the sessions or documents of both releases whose topic differs, for each kind that was `refitted`."""
    moves = [pl.DataFrame(schema=_MOVES)]
    for topic in refitted:
        assert before
        table, keys = _LABELS[topic]
        old, new = (
            release.scan(table).select(*keys, pl.col(topic).alias(side))
            for release, side in ((before, "from"), (after, "to"))
        )
        moved = old.join(new, on=keys, maintain_order="left").filter(pl.col("from").ne_missing(pl.col("to")))
        # Once each, though a session that spans an order is in two sequences.
        moved = moved.unique(keys[-1], keep="first").group_by("from", "to").len("count")
        moves.append(moved.with_columns(kind=pl.lit(topic)).select(_MOVES.names()).collect())
    return pl.concat(moves).sort("kind", "count", "from", "to", descending=[False, True, False, False])
