"""What Prefect's UI shows of a release. Its tables do not wrap, so they have few and short columns."""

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

_MOST_TRENDS, _WIDTH_OF_TERMS = 50, 70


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
        "themes": ("Themes and their leading terms", _themes(release)),
    }
    if release.summary.kind == "shop":
        entries = [
            dict(zip(("orders", "count", "revenue"), row, strict=True)) for row in order_ledger_rows(release.shop)
        ]
        tables["campaigns"] = (
            "What each campaign added",
            [{"campaign": f"{row['campaign']}: {row['verdict']}"} for row in campaign_rows(release)],
        )
        tables["order-ledger"] = ("What became of every order", entries)
    if "trends" in release.tables:
        trends = release.table("trends").select("kind", "name", pl.col("before", "after").round(4), "start", "end")
        tables["trends"] = ("Shares that rose or fell", trends.head(_MOST_TRENDS).cast({pl.Date: pl.String}).to_dicts())
    if release.summary.kind == "shop" and release.shop.intents:
        # Releases from before sessions had intents do not count them.
        sessions = pl.selectors.by_name("sessions", require_all=False)
        intents = _largest_first(release, "intent").select(
            "intent", "name", sessions, "orders", pl.col("revenue").round(2)
        )
        tables["intents"] = ("Intents, and what they brought", intents.to_dicts())
        title, picture = "Intent shares by step", base64.b64encode(Chart(intent_steps(release)).png()).decode()
        pages["intent-shares"] = MarkdownArtifact(title=title, markdown=f"![{title}](data:image/png;base64,{picture})")
    filled = {key: TableArtifact(title=title, rows=table) for key, (title, table) in tables.items() if table}
    return Artifacts(tables=filled, pages=pages)


def _largest_first(release: Release, topic: str) -> pl.DataFrame:
    return release.table(f"{topic}s").sort("share", topic, descending=[True, False])


def _themes(release: Release) -> list[dict[str, Any]]:
    """Give each theme as many more of its leading terms as fit beside the longest name."""
    themes, term = _largest_first(release, "theme"), pl.col("term")
    terms = with_names(release, release.table("theme_terms"), "term").join(themes, on="theme", maintain_order="left")
    room = _WIDTH_OF_TERMS - pl.col("name").str.len_chars().max()
    terms = terms.filter(~term.is_in(pl.col("name").str.split(", "))).filter(
        (term.str.len_chars() + 2).cum_sum().over("theme") <= room
    )
    more = terms.group_by("theme").agg(term.str.join(", ").alias("more terms"))
    table = themes.select("theme", "name", pl.col("share").round(3)).join(more, "theme", "left", maintain_order="left")
    return table.fill_null("").to_dicts()
