"""Tables that describe visitors' journeys: what they search for, what intents buy, and how those follow each other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.activities import SEARCH_KEYS, search_phrases
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.sql import query
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, scan
from topictrail.workspace.summary import Calendar

_FREQUENT = 5
_MOST_PHRASES = 5000


def describe_journeys(
    out: Path,
    shop: Shop,
    intents: TaskResult[None],
    sessions: Sequence[TaskResult[None]],
    labels: Sequence[TaskResult[None]],
    scores: Sequence[TaskResult[None]],
    funnel: TaskResult[None],
    trends: TaskResult[Calendar],
) -> None:
    """Tabulate what each intent buys, how intents follow one another, and the themes of buyers' sessions."""
    bought, grid = read(shop.orders / "orders.parquet"), read(shop.sequences / "grid.parquet")
    sequences = grid.filter(pl.col("step") == pl.col("step").max()).join(bought, on=["visitor", "order"])
    steps = read(intents / "session_intents.parquet").filter("informed").drop("probability")
    steps = steps.join(sequences.select("sequence", "category"), on="sequence")
    tables = {name: query(name, {"steps": steps}) for name in ("intent_steps", "category_flows", "category_paths")}
    tables |= {
        "intent_flows": query("intent_flows", tables),
        "intent_paths": query("intent_paths", tables, least=_FREQUENT),
    }

    ordering = scan(part / "sessions.parquet" for part in sessions).filter(stage="order").select("session", "intent")
    tables["intent_categories"] = query("intent_categories", {"orders": sequences.join(ordering.collect(), "session")})
    sources = {
        "intents": read(intents / "shares.parquet"),
        "sales": read(funnel / "intent_sales.parquet"),
        "audiences": scan(part / "scores.parquet" for part in scores).group_by("intent").len("visitors").collect(),
        "trends": read(trends / "trends.parquet").filter(kind="intent").select("id", "before", "after"),
    }
    tables["intents"] = query("intents", sources)

    themed = pl.concat(_with_themes(grid.filter(partition_number=at), folder) for at, folder in enumerate(labels))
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


def count_searches(out: Path, shop: Shop, url_encoding: str, least_visitors: int) -> None:
    """List each `search` with its `visitors`, and the `buyers` among them who bought anything afterwards."""
    described = Pages.load(shop.pages).columns("url", "query").with_row_index("page")
    has_key = pl.col("url").str.contains(f"(?i)[?&](?:{'|'.join(SEARCH_KEYS)})=")
    found = described.filter(pl.col("query").is_not_null() | has_key)
    phrases = search_phrases(found["url"], found["query"], url_encoding)
    distinct = phrases.drop_nulls().unique().sort()
    phrase_of = np.full(len(described), -1)
    phrase_of[found["page"].to_numpy()] = (phrases.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()

    visitors, buyers = np.zeros(len(distinct), np.int64), np.zeros(len(distinct), np.int64)
    last_orders = read(shop.orders / "orders.parquet").group_by("visitor").agg(pl.col("time").max().to_physical())
    for partition in shop.partitions:
        own = EventArrays.load(partition)
        events = np.flatnonzero((phrase_of >= 0)[own.page])
        owner = own.visitors_of(events)
        searchers = read(partition / "visitors.parquet")[owner].join(
            last_orders, "visitor", "left", maintain_order="left"
        )
        bought = searchers["time"].fill_null(-1).to_numpy() >= own.time[events]
        pairs = pl.DataFrame({"owner": owner, "phrase": phrase_of[own.page[events]], "bought": bought})
        pairs = pairs.unique(["owner", "phrase"], keep="first")
        visitors += np.bincount(pairs["phrase"].to_numpy(), minlength=len(distinct))
        buyers += np.bincount(pairs.filter("bought")["phrase"].to_numpy(), minlength=len(distinct))
    table = pl.DataFrame({"search": distinct, "visitors": visitors, "buyers": buyers})
    common = table.filter(pl.col("visitors") >= least_visitors).sort("visitors", "search", descending=[True, False])
    common.head(_MOST_PHRASES).write_parquet(out / "searches.parquet")
