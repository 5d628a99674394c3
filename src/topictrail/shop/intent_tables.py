"""The tables of a fit of intents: the intents, their leading activities, and each session's intent."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail import lineage
from topictrail.models.topic_tracking import TopicTracker
from topictrail.workspace.batches import read

_MOST_MOVES = 0.08
"""How many old sessions may change their intent in one night, as a share of those that are informed."""
_SCHEMAS: dict[str, Any] = {
    "intents": {"intent": pl.Int32, "name": pl.String, "share": pl.Float64},
    "intent_terms": {
        "intent": pl.Int32,
        "step": pl.Int32,
        "term": pl.String,
        "probability": pl.Float64,
        "lift": pl.Float64,
    },
    "session_intents": {
        **dict.fromkeys(["sequence", "visitor", "session"], pl.String),
        **{"step": pl.Int32, "intent": pl.Int32, "probability": pl.Float64, "informed": pl.Boolean},
    },
}


def write_no_tables(out: Path) -> None:
    for name, schema in _SCHEMAS.items():
        pl.DataFrame(schema=schema).write_parquet(out / f"{name}.parquet")


def write_tables(
    out: Path,
    model: TopicTracker,
    ids: np.ndarray,
    steps: list[csr_array],
    terms: pl.Series,
    grid: pl.DataFrame,
    last_night: Path | None,
) -> tuple[list[str], int]:
    """The intents' names, and how many sessions are waiting to leave the intent that they had `last_night`."""
    schema = _SCHEMAS["session_intents"]
    old = read(last_night / "session_intents.parquet") if last_night else pl.DataFrame(schema=schema)
    old = old.select("sequence", "session", old="intent")
    sessions, shares = _tracked(
        model, ids, steps, grid.join(old, ["sequence", "session"], "left", maintain_order="left")
    )
    sessions = _steadied(sessions)

    pooled = model.pooled_components_
    lift = pooled / (model.shares_ @ pooled)
    distinctive = pooled * np.sqrt(lift)
    names, leading = lineage.name_topics(distinctive, terms), lineage.leading(distinctive)
    # The same terms at every step, so that each can be followed as the purchase nears.
    intent_terms = [
        pl.DataFrame(
            {
                "intent": np.repeat(ids, leading.shape[1]),
                "step": number + 1,
                "term": terms.gather(leading.ravel()),
                "probability": np.take_along_axis(components, leading, 1).ravel(),
                "lift": np.take_along_axis(lift, leading, 1).ravel(),
            }
        )
        for number, components in enumerate(model.components_)
    ]
    tables = {
        "intents": pl.DataFrame({"intent": ids, "name": names, "share": shares / shares.sum()}).sort("intent"),
        "intent_terms": pl.concat(intent_terms).sort(
            "intent", "step", "probability", descending=[False, False, True], maintain_order=True
        ),
        "session_intents": sessions,
    }
    for name, schema in _SCHEMAS.items():
        tables[name].select(list(schema)).cast(schema).write_parquet(out / f"{name}.parquet", compression="lz4")
    return names, int(sessions["waits"].sum())


def _tracked(
    model: TopicTracker, ids: np.ndarray, steps: list[csr_array], grid: pl.DataFrame
) -> tuple[pl.DataFrame, np.ndarray]:
    """Each real step's likeliest intent, and the chance of its `old` one (null if gone); and the intents' weights."""
    old_column = grid["old"].replace_strict(ids, np.arange(len(ids)), default=-1, return_dtype=pl.Int32).to_numpy()
    top, chances, informed = np.empty(len(grid), np.int32), np.empty((2, len(grid))), np.empty(len(grid), bool)
    shares = np.zeros(len(ids))
    for number, (counts, mixes) in enumerate(zip(steps, model.track(steps), strict=True)):
        rows = slice(number, None, len(steps))
        top[rows], informed[rows] = mixes.argmax(axis=1), np.diff(counts.indptr) > 0
        chances[:, rows] = mixes[np.arange(len(mixes)), [top[rows], old_column[rows]]]
        shares += mixes[informed[rows]].sum(axis=0, dtype=np.float64)
    old_probability = pl.when(pl.Series(old_column >= 0)).then(chances[1])
    tracked = grid.with_columns(
        intent=ids[top], probability=chances[0], old_probability=old_probability, informed=informed
    )
    return tracked.drop_nulls("session"), shares


def _steadied(sessions: pl.DataFrame) -> pl.DataFrame:
    """When the intents shift, as they do while a shop is young, the surest sessions move first and the rest wait."""
    moves = pl.col("intent") != pl.col("old")
    gain = pl.when(moves).then((pl.col("probability") - pl.col("old_probability")).fill_null(np.inf))
    late = gain.rank("ordinal", descending=True) > _MOST_MOVES * pl.col("old").filter("informed").count()
    waits = pl.when("waits")
    return sessions.with_columns(waits=(late & gain.is_finite()).fill_null(False)).with_columns(
        intent=waits.then("old").otherwise("intent"), probability=waits.then("old_probability").otherwise("probability")
    )
