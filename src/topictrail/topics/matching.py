"""Follow intents and themes from one fit to the next: their ids, which are never used twice, and what moved."""

from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.similarity import best_pairs
from topictrail.readers.distinct import positions
from topictrail.readers.times import TIME
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.records import Record
from topictrail.workspace.release import Release
from topictrail.workspace.summary import Choice, Topic

_SAME_TOPIC = 0.5
"""The least cosine at which a topic is still the one it was."""
_HISTORY = pl.Schema({"id": pl.Int32(), "change": pl.String(), "name": pl.String(), "time": TIME})
_MOVES = pl.Schema({"kind": pl.String, "from": pl.Int32, "to": pl.Int32, "count": pl.UInt32})
_LABELS = {"intent": ("session_intents", ["sequence", "session"]), "theme": ("document_themes", ["document"])}


class TopicsRecord(Record):
    """What is stored about a fit of intents or themes. `ids` and the suggested `names` follow the model's rows."""

    ids: list[int] = []
    names: list[str] = []
    next_id: int
    agreement: float | None = None
    choice: Choice | None = None
    added: int | None = None


class TopicMatching(NamedTuple):
    ids: list[int]
    next_id: int
    agreement: float | None
    """The mean cosine of the earlier topics with their nearest successors."""


def realigned(topics: np.ndarray, terms: pl.Series, onto: pl.Series) -> np.ndarray:
    """Return (topics, terms) weights under another vocabulary. New terms get zero."""
    columns = positions(onto, terms)
    return np.where(columns >= 0, topics[:, columns], 0)


def continued(earlier: np.ndarray, later: np.ndarray) -> dict[int, int]:
    """Return, for each row of `later` that continues a row of `earlier`, which row that is."""
    pairs = zip(*(part.tolist() for part in best_pairs(later, earlier)), strict=True)
    return {row: earlier_row for row, earlier_row, cosine in pairs if cosine >= _SAME_TOPIC}


def match_topics(earlier: np.ndarray, earlier_ids: list[int], later: np.ndarray, next_id: int) -> TopicMatching:
    """Give `later`'s rows the ids of the topics that they continue, and new ids to the rest."""
    pairs, new_ids = continued(earlier, later), count(next_id)
    ids = [earlier_ids[pairs[row]] if row in pairs else next(new_ids) for row in range(len(later))]
    agreement = round(float(best_pairs(later, earlier)[2].mean()), 4) if earlier_ids else None
    return TopicMatching(ids, next(new_ids), agreement)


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
