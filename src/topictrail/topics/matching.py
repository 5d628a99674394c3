"""Keep the ids of intents and themes from one fit to the next. An id is never used twice."""

from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.similarity import best_pairs
from topictrail.readers.distinct import positions
from topictrail.workspace.records import Record
from topictrail.workspace.summary import Choice

_SAME_TOPIC = 0.5
"""The least cosine at which a topic is still the one it was."""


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
