"""Tables that describe buyers' journeys: what intents buy, how they follow one another, and their themes."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from topictrail.shop.preparation import Shop
from topictrail.sql import query
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, scan

TABLES = (
    "intents",
    "intent_categories",
    "intent_steps",
    "intent_flows",
    "intent_paths",
    "theme_intents",
    "theme_categories",
)
_FREQUENT = 5


def describe_journeys(
    out: Path,
    shop: Shop,
    intents: TaskResult[None],
    labels: Sequence[TaskResult[None]],
    scores: Sequence[TaskResult[None]],
) -> None:
    """Tabulate what each intent buys, how intents follow one another, and the themes of buyers' sessions."""
    bought, grid = read(shop.orders / "orders.parquet"), read(shop.sequences / "grid.parquet")
    sequences = grid.filter(pl.col("step") == pl.col("step").max()).join(bought, on=["visitor", "order"])
    steps = read(intents / "session_intents.parquet").filter("informed").drop("probability")
    steps = steps.join(sequences.select("sequence", "time", "category", "revenue", last_step="step"), on="sequence")
    steps = steps.with_columns(is_last=pl.col("step") == pl.col("last_step"))

    is_buyer = pl.col("visitor").is_in(bought["visitor"].unique().implode())
    audiences = (
        scan(folder / "scores.parquet" for folder in scores)
        .group_by("intent")
        .agg(visitors=pl.len(), conversion=is_buyer.mean())
    )
    tables = {name: query(name, {"steps": steps}) for name in ("intent_categories", "intent_steps", "intent_flows")}
    tables["intent_paths"] = query("intent_paths", {"steps": steps}, least=_FREQUENT)
    tables["intents"] = query(
        "intents", {"steps": steps, "intents": read(intents / "shares.parquet"), "audiences": audiences.collect()}
    )

    themed = pl.concat(
        _with_themes(grid.filter(partition_number=number), folder) for number, folder in enumerate(labels)
    )
    for name, column, rows in (("theme_intents", "intent", steps), ("theme_categories", "category", sequences)):
        counts = rows.join(themed, on="session").group_by("theme", column).agg(sessions=pl.len())
        counts = counts.with_columns(share=pl.col("sessions") / pl.col("sessions").sum().over("theme"))
        tables[name] = counts.sort("theme", "sessions", column, descending=[False, True, False])
    for name, table in tables.items():
        table.write_parquet(out / f"{name}.parquet")


def _with_themes(steps: pl.DataFrame, labels: TaskResult[None]) -> pl.DataFrame:
    """Return the `session` and `theme` of some steps of one partition, each session once."""
    themes = scan(labels / "document_themes.parquet").select("theme").collect()["theme"]
    sessions = steps.select("session", "session_number").unique("session_number")
    return sessions.select("session", themes.gather(sessions["session_number"])).drop_nulls()
