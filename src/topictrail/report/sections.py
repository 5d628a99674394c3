"""The rows that each section of report.html shows."""

from collections import defaultdict
from typing import Any

import polars as pl

from topictrail.report.breakdown import breakdown_sections
from topictrail.report.campaigns import campaign_rows
from topictrail.report.charts import intent_flows, intent_steps, labels, term_drift
from topictrail.report.document_findings import loose_themes, new_subjects, shown_trends
from topictrail.report.ledgers import order_ledger_rows
from topictrail.report.prediction_findings import PredictionFindings
from topictrail.report.term_names import TermNames, with_names
from topictrail.shop.funnel import STAGES
from topictrail.workspace.release import Release

Section = dict[str, Any]
_MOST_ROWS, _MOST_CATEGORIES, _MOST_TRENDS = 12, 30, 6
_DRIFTING_TERMS, _LEAST_ORDERS_ON_A_PATH = 5, 5
_DISTINCTIVE_LIFT = 1.5


def theme_section(release: Release) -> Section:
    themes, has_examples = release.table("themes"), "theme_examples" in release.tables
    everything = release.scan("document_themes").select(pl.len()).collect().item()
    return {
        "rows": themes.sort("share", descending=True).to_dicts(),
        "none": (none := everything - themes["documents"].sum(), none / max(everything, 1)),
        "labels": labels(release, "theme"),
        "terms": _by(with_names(release, release.table("theme_terms"), "term"), "theme", _MOST_ROWS),
        "loose": loose_themes(release),
        "history": release.table("theme_history").tail(40).to_dicts(),
        "examples": _by(release.table("theme_examples"), "theme", 3) if has_examples else defaultdict(list),
    }


def document_sections(release: Release) -> Section:
    return {
        "subjects": new_subjects(release),
        "trends": shown_trends(release),
        "is_dated": not release.table("theme_shares").is_empty(),
        "breakdowns": list(breakdown_sections(release)),
        "boilerplate": release.table("boilerplate")["text"].to_list() if "boilerplate" in release.tables else [],
    }


def shop_sections(release: Release) -> Section:
    predictions, has_funnel = PredictionFindings(release), release.shop.calendar is not None
    searches = release.table("searches").with_columns(rate=pl.col("buyers") / pl.col("visitors"))
    return {
        "labels": labels(release, "intent") | {None: "No intent"},
        "money": _money(release) if has_funnel else None,
        "drop_offs": _drop_offs(release.table("intent_drop_offs")) if has_funnel else None,
        "recent_drop_offs": _drop_offs(release.table("recent_drop_offs")) if has_funnel else None,
        "channels": _channels(release) if has_funnel else None,
        "trends": _trends(release) if has_funnel else None,
        "searches": searches.head(2 * _MOST_ROWS).to_dicts(),
        "intents": _intents(release),
        "journeys": _journeys(release),
        "predictions": [*predictions.leading(), *predictions.further()],
        "measures": list(predictions.for_analysts()),
        "backtest": release.table("backtest").filter(pl.col("method") != "gain from intents").to_dicts(),
        "campaigns": campaign_rows(release),
        "order_ledger": order_ledger_rows(release.shop),
    }


def _money(release: Release) -> Section:
    sales = release.table("intent_sales")
    rows = sales.sort(pl.col("intent").is_not_null(), "revenue", "orders", descending=True, nulls_last=True)
    return {"rows": rows.to_dicts(), "total": _totals(sales.with_columns(all=0), "all")[0]}


def _drop_offs(table: pl.DataFrame) -> Section:
    table = table.cast({"stage": pl.Enum(STAGES)})
    steps = table.group_by("stage", "next_stage").agg(pl.col("sessions").sum(), rate=pl.first("average")).sort("stage")
    worth = table.group_by("intent").agg(pl.col("worth").filter(pl.col("is_leak") & ~pl.col("is_past")).sum())
    order = worth.sort(pl.col("intent").is_null(), -pl.col("worth"), "intent")
    cells = {(row["intent"], row["stage"]): row for row in table.to_dicts()}
    return {"steps": steps.to_dicts(), "rows": order.to_dicts(), "cells": cells}


def _channels(release: Release) -> Section:
    table = release.table("intent_channels")
    largest = table.drop_nulls("intent").sort("stands_out", "sessions", descending=True)
    return {"rows": _totals(table, "channel"), "intents": _by(largest, "channel", 3)}


def _trends(release: Release) -> dict[str, list[dict[str, Any]]]:
    """Return the clearest rises of each kind, then the clearest falls."""
    trends = release.table("trends").with_columns(fell=pl.col("after") < pl.col("before"))
    shown = trends.group_by("kind", "fell", maintain_order=True).head(_MOST_TRENDS)
    return dict(_by(shown.sort("fell", maintain_order=True), "kind", len(shown)))


def _totals(table: pl.DataFrame, key: str) -> list[dict[str, Any]]:
    totals = table.group_by(key).agg(pl.col("sessions", "orders", "revenue").sum())
    totals = totals.with_columns(conversion=pl.col("orders") / pl.col("sessions"))
    return totals.sort("sessions", key, descending=[True, False]).to_dicts() or [defaultdict(int)]


def _intents(release: Release) -> Section:
    terms = with_names(release, release.table("intent_terms"), "term").unique(["intent", "step", "term"], keep="first")
    relevance = pl.col("probability") * pl.col("lift").sqrt()
    last = terms.filter(pl.col("step") == pl.col("step").max()).sort(relevance, "term", descending=True)
    last = last.filter(pl.col("lift") >= pl.col("lift").max().over("intent").clip(upper_bound=_DISTINCTIVE_LIFT))
    drifting = last.group_by("intent", maintain_order=True).head(_DRIFTING_TERMS).select("intent", "term")
    drifts = drifting.join(terms.sort("step"), on=["intent", "term"], maintain_order="left_right")
    categories = release.table("intent_categories").with_columns(all=pl.col("orders").sum().over("intent"))
    return {
        "rows": release.table("intents").sort("revenue", "orders", descending=True, nulls_last=True).to_dicts(),
        "terms": _by(last, "intent", 8),
        "drifts": {key[0]: term_drift(rows) for key, rows in drifts.partition_by("intent", as_dict=True).items()},
        "categories": _by(categories, "intent", 5),
        "category_names": TermNames(release, release.table("orders")["category"].drop_nulls().unique()),
        "examples": _by(_example_journeys(release), "intent", 3),
    }


def _journeys(release: Release) -> list[Section]:
    """Return what the picker shows for all buyers, and for the buyers of each of the commonest categories."""
    lengths = release.table("sequences").group_by("visitor", "order").agg(once=pl.col("session").count() == 1)
    orders = release.table("orders").join(lengths, on=["visitor", "order"])
    common = orders["category"].drop_nulls().value_counts().sort("count", "category", descending=[True, False])
    by_category = "category_paths" in release.tables  # Releases that an earlier version made have only the totals.

    def journeys(category: str | None) -> Section:
        own = orders if category is None else orders.filter(category=category)
        if category is None:
            paths = release.table("intent_paths").select("path", orders="sequences")
        else:
            paths = release.table("category_paths").filter(
                pl.col("orders") >= _LEAST_ORDERS_ON_A_PATH, category=category
            )
        return {
            "category": category,
            "orders": len(own),
            "once": own["once"].mean(),
            "steps": intent_steps(release, category),
            "flows": intent_flows(release, category),
            "paths": paths.head(2 * _MOST_ROWS).to_dicts(),
        }

    return list(map(journeys, [None, *common["category"].head(_MOST_CATEGORIES * by_category)]))


def _example_journeys(release: Release) -> pl.DataFrame:
    """Pick sequences of about three sessions that end surely in each intent. Nothing in them says whose they are."""
    steps = release.table("session_intents").filter("informed").group_by("sequence", maintain_order=True)
    journeys = steps.agg(pl.col("intent", "probability").last(), path="intent")
    ends = release.table("sequences").unique("sequence").join(release.table("orders"), on=["visitor", "order"])
    journeys = journeys.join(ends.select("sequence", "category"), on="sequence", maintain_order="left")
    oddness = (pl.col("path").list.len().cast(pl.Int32) - 3).abs()
    journeys = journeys.sort(oddness, -pl.col("probability"), "sequence").select("intent", "path", "category")
    return journeys.unique(maintain_order=True)


def _by(table: pl.DataFrame, key: str, most: int) -> dict[Any, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in table.group_by(key, maintain_order=True).head(most).iter_rows(named=True):
        groups[row[key]].append(row)
    return groups
