"""Give each step of each buyer's sequence its likeliest intent."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.shop.intents import Intents, IntentsRecord, steps_under
from topictrail.shop.preparation import Shop
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read


def label_sequences(out: Path, shop: Shop, fitted: TaskResult[IntentsRecord], dummy_tokens: int) -> None:
    """Track every sequence under the intents. A sequence's labels depend on its own sessions and the model alone."""
    grid, intents = read(shop.sequences / "grid.parquet"), Intents.load(fitted)
    grid = grid if intents else grid.clear()
    intent, probability, informed = np.empty(len(grid), np.int32), np.empty(len(grid)), np.empty(len(grid), bool)
    weights = np.zeros(len(fitted.record.ids))
    if intents and len(grid):
        steps = steps_under(shop, intents.terms, dummy_tokens)
        for number, (counts, mixes) in enumerate(zip(steps, intents.model.track(steps), strict=True)):
            rows = slice(number, None, len(steps))
            intent[rows], probability[rows] = intents.ids[mixes.argmax(axis=1)], mixes.max(axis=1)
            informed[rows] = np.diff(counts.indptr) > 0
            weights += mixes[informed[rows]].sum(axis=0, dtype=np.float64)
    labelled = grid.select(
        "sequence", "visitor", "session", "step", intent=intent, probability=probability, informed=informed
    )
    labelled.drop_nulls("session").write_parquet(out / "session_intents.parquet", compression="lz4")
    shares = {"intent": fitted.record.ids, "name": fitted.record.names, "share": weights / max(weights.sum(), 1e-9)}
    pl.DataFrame(shares, schema_overrides={"intent": pl.Int32, "name": pl.String}).write_parquet(out / "shares.parquet")
