"""What Prefect's UI shows of a release. Markdown keeps links and images live, so users' text goes only into tables."""

import base64
from typing import Any

import polars as pl

from topictrail.report.charts import Chart, intent_steps
from topictrail.report.findings import change_sentences, findings
from topictrail.workspace.release import Release


def describe_artifacts(release: Release) -> dict[str, dict[str, Any]]:
    rows = release.summary["rows"]
    counts = {"read": rows["read"], "kept": rows["kept"]} | {
        f"dropped: {reason}": count for reason, count in rows["dropped"].items()
    }
    sentences = [*findings(release), *change_sentences(release), *release.summary["notes"]]
    tables = {
        "findings": ("What this release shows", [{"finding": sentence} for sentence in sentences]),
        "ledger": (
            "What became of every row",
            [{"rows": name, "count": count} for name, count in counts.items()],
        ),
        "themes": (
            "Themes and their leading terms",
            _with_terms(release, "theme", release.table("theme_terms")),
        ),
    }
    artifacts: dict[str, dict[str, Any]] = {}
    if release.summary.get("intents"):
        terms = release.table("intent_terms").filter(pl.col("step") == pl.col("step").max())
        tables["intents"] = ("Intents and their leading activities", _with_terms(release, "intent", terms))
        picture = base64.b64encode(Chart(intent_steps(release)).png()).decode()
        artifacts["intent-shares"] = {
            "title": "Intent shares by step",
            "markdown": f"![Intent shares by step](data:image/png;base64,{picture})",
        }
    return {key: {"title": title, "rows": table} for key, (title, table) in tables.items() if table} | artifacts


def _with_terms(release: Release, topic: str, terms: pl.DataFrame) -> list[dict[str, Any]]:
    leading = terms.group_by(topic).agg(leading=pl.col("term").head(8).str.join(", "))
    table = release.table(f"{topic}s").join(leading, on=topic).sort("share", topic, descending=[True, False])
    return table.select(topic, "name", pl.col("share").round(3), "leading").to_dicts()
