"""What Prefect's UI shows of a release. Markdown keeps links and images live, so users' text goes only into tables."""

import base64
from typing import Any

import polars as pl

from topictrail.report.campaigns import campaign_rows
from topictrail.report.changes import change_sentences
from topictrail.report.charts import Chart, intent_steps
from topictrail.report.findings import findings
from topictrail.report.ledgers import order_ledger_rows
from topictrail.report.term_names import with_names
from topictrail.workspace.records import Record
from topictrail.workspace.release import Release

_MOST_TRENDS = 50


class TableArtifact(Record):
    title: str
    rows: list[dict[str, Any]]


class MarkdownArtifact(Record):
    title: str
    markdown: str


class Artifacts(Record):
    """A release's artifacts.json, by key."""

    tables: dict[str, TableArtifact]
    pages: dict[str, MarkdownArtifact]


def describe_artifacts(release: Release) -> Artifacts:
    rows, pages = release.summary.rows, {}
    counts = {"read": rows.read, "kept": rows.kept} | {f"dropped: {why}": count for why, count in rows.dropped.items()}
    sentences = [*findings(release), *release.summary.notes]
    tables: dict[str, tuple[str, list[dict[str, Any]]]] = {
        "findings": ("What this release shows", [{"finding": sentence} for sentence in sentences]),
        "changes": ("What changed, and why", [{"change": sentence} for sentence in change_sentences(release)]),
        "ledger": ("What became of every row", [{"rows": name, "count": count} for name, count in counts.items()]),
        "themes": ("Themes and their leading terms", _with_terms(release, "theme", release.table("theme_terms"))),
    }
    if release.summary.kind == "shop":
        entries = [
            dict(zip(("orders", "count", "revenue"), row, strict=True)) for row in order_ledger_rows(release.shop)
        ]
        tables["campaigns"] = ("What each campaign added", campaign_rows(release))
        tables["order-ledger"] = ("What became of every order", entries)
    if "trends" in release.tables:
        trends = release.table("trends").select("kind", "name", pl.col("before", "after").round(4), "start", "end")
        tables["trends"] = ("Shares that rose or fell", trends.head(_MOST_TRENDS).cast({pl.Date: pl.String}).to_dicts())
    if release.summary.kind == "shop" and release.shop.intents:
        terms = release.table("intent_terms").filter(pl.col("step") == pl.col("step").max())
        tables["intents"] = ("Intents and their leading activities", _with_terms(release, "intent", terms))
        title, picture = "Intent shares by step", base64.b64encode(Chart(intent_steps(release)).png()).decode()
        pages["intent-shares"] = MarkdownArtifact(title=title, markdown=f"![{title}](data:image/png;base64,{picture})")
    filled = {key: TableArtifact(title=title, rows=table) for key, (title, table) in tables.items() if table}
    return Artifacts(tables=filled, pages=pages)


def _with_terms(release: Release, topic: str, terms: pl.DataFrame) -> list[dict[str, Any]]:
    leading = with_names(release, terms, "term").group_by(topic).agg(leading=pl.col("term").head(8).str.join(", "))
    table = release.table(f"{topic}s").join(leading, on=topic).sort("share", topic, descending=[True, False])
    sales = pl.selectors.by_name("sessions", "orders", "revenue", require_all=False)
    return table.select(topic, "name", pl.col("share").round(3), sales, "leading").to_dicts()
