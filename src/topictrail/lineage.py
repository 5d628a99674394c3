"""Keep the ids of intents and themes from one fit to the next. An id is never used twice."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topictrail.readers.distinct import positions
from topictrail.readers.spellings import TIME

_SAME_TOPIC = 0.5
"""The least cosine at which a topic is still the one it was."""
_LEADING_TERMS = 20


class Succession(NamedTuple):
    ids: list[int]
    next_id: int
    born: list[int]
    retired: list[int]
    agreement: float | None
    """The mean cosine of the earlier topics with their nearest successors."""


def realigned(topics: np.ndarray, terms: pl.Series, onto: pl.Series) -> np.ndarray:
    """(topics, terms) under another vocabulary. New terms get zero."""
    columns = positions(onto, terms)
    return np.where(columns >= 0, topics[:, columns], 0)


def pair_up(earlier: np.ndarray, later: np.ndarray) -> tuple[dict[int, int], np.ndarray]:
    """The row of `earlier` that each row of `later` continues, and the cosines of the best pairing."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and a first fit needs none.

    cosines = _unit(later) @ _unit(earlier).T
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: column for row, column in pairs if cosines[row, column] >= _SAME_TOPIC}, cosines[rows, columns]


def succeed(earlier: np.ndarray | None, earlier_ids: list[int], later: np.ndarray, next_id: int) -> Succession:
    """Give `later`'s rows the ids of the topics that they continue, and new ids to the rest."""
    pairs, cosines = pair_up(earlier, later) if earlier is not None else ({}, None)
    new_rows = [row for row in range(len(later)) if row not in pairs]
    born = dict(zip(new_rows, range(next_id, next_id + len(new_rows)), strict=True))
    ids = [born[row] if row in born else earlier_ids[pairs[row]] for row in range(len(later))]
    agreement = None if cosines is None else round(float(cosines.mean()), 4)
    return Succession(ids, next_id + len(born), list(born.values()), sorted(set(earlier_ids) - set(ids)), agreement)


def extend_history(history: pl.DataFrame | None, succession: Succession, names: list[str], time: Any) -> pl.DataFrame:
    """`id`, `change` ("born" or "retired"), `name` and `time`, with this succession's rows added."""
    schema = pl.Schema({"id": pl.Int32(), "change": pl.String(), "name": pl.String(), "time": TIME})
    known = dict(history.select("id", "name").rows()) if history is not None else {}
    known |= dict(zip(succession.ids, names, strict=True))
    changes = [(topic, "born") for topic in succession.born] + [(topic, "retired") for topic in succession.retired]
    rows = pl.DataFrame([(topic, change, known[topic], time) for topic, change in changes], schema, orient="row")
    return rows if history is None else pl.concat([history, rows])


def leading(scores: np.ndarray, count: int = _LEADING_TERMS) -> np.ndarray:
    """Each row's columns with the highest scores, best first."""
    count = min(count, scores.shape[1])
    top = np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count], axis=1)
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable"), 1)


def name_topics(scores: np.ndarray, terms: pl.Series) -> list[str]:
    """Up to three leading terms, leaving out faint ones and those that repeat a word of the name."""
    names = []
    for row, columns in zip(scores, leading(scores, 8), strict=True):
        chosen: list[str] = []
        for term, score in zip(terms.gather(columns), row[columns], strict=True):
            repeats = any(set(term.split()) <= set(other.split()) for other in chosen)
            if not chosen or (score > 0.1 * row[columns[0]] and not repeats and len(", ".join([*chosen, term])) <= 60):
                chosen.append(term)
        names.append(", ".join(chosen[:3]))
    return names


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
