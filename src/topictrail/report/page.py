"""report.html: one file that works offline."""

import os
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from topictrail.report import findings
from topictrail.report.changes import change_sentences, choices
from topictrail.report.charts import ALL_BUYERS, charts, labels, main_categories, term_drift
from topictrail.report.ledgers import order_ledger_rows
from topictrail.report.wording import counted
from topictrail.workspace.atomic import replacing
from topictrail.workspace.release import Release

_MOST_ROWS = 12
_DRIFTING_TERMS = 5


def render_report(release: Release) -> str:
    loader = PackageLoader("topictrail", "report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "counted": counted,
        "count": _formatter("{:,.0f}"),
        "percent": _formatter("{:.1%}"),
        "times": _formatter("{:.1f}×"),
    }
    is_shop = release.summary.kind == "shop"
    return environment.get_template("report.html").render(
        summary=release.summary,
        findings=findings.findings(release),
        changes=list(change_sentences(release)),
        choices=list(choices(release)),
        charts={name: chart.spec for name, chart in charts(release).items()},
        themes=_themes(release),
        shop=_shop(release) if is_shop else None,
        library=_library(),
    )


def _themes(release: Release) -> dict[str, Any]:
    extras = {"examples": "theme_examples", "intents": "theme_intents", "categories": "theme_categories"}
    return {
        "rows": release.table("themes").sort("share", descending=True).to_dicts(),
        "labels": labels(release, "theme"),
        "terms": _by(release.table("theme_terms"), "theme", _MOST_ROWS),
        "history": release.table("theme_history").tail(40).to_dicts(),
    } | {
        name: _by(release.table(table), "theme", 4) if table in release.tables else defaultdict(list)
        for name, table in extras.items()
    }


def _shop(release: Release) -> dict[str, Any]:
    terms = release.table("intent_terms")
    relevance = pl.col("probability") * pl.col("lift").sqrt()
    last = terms.filter(pl.col("step") == pl.col("step").max()).sort(relevance, descending=True)
    drifting = last.group_by("intent", maintain_order=True).head(_DRIFTING_TERMS).select("intent", "term")
    drifts = drifting.join(terms, on=["intent", "term"], maintain_order="left").partition_by("intent", as_dict=True)
    searches = release.table("searches").with_columns(rate=pl.col("buyers") / pl.col("visitors"))
    missed = pl.col("visitors") * pl.col("buyers").sum() / pl.col("visitors").sum() - pl.col("buyers")
    return {
        "intents": release.table("intents").sort("share", descending=True).to_dicts(),
        "labels": labels(release, "intent"),
        "order_ledger": order_ledger_rows(release.shop),
        "terms": _by(last, "intent", 8),
        "drifts": {key[0]: term_drift(rows) for key, rows in drifts.items()},
        "categories": _by(release.table("intent_categories"), "intent", 5),
        "examples": _by(_example_journeys(release), "intent", 3),
        "buyers": [ALL_BUYERS, *main_categories(release)],
        "paths": release.table("intent_paths").filter(pl.col("path").list.len() > 1).head(_MOST_ROWS).to_dicts(),
        "predictions": list(findings.prediction_findings(release)),
        "backtest": release.table("backtest").filter(pl.col("method") != "gain from intents").to_dicts(),
        "searches": searches.filter(missed >= 0).sort(missed, "visitors", descending=True).head(_MOST_ROWS).to_dicts(),
    }


def _example_journeys(release: Release) -> pl.DataFrame:
    """Pick sequences of about four visits that end surely in each intent. Nothing in them says whose they are."""
    steps = release.table("session_intents").filter("informed").group_by("sequence", maintain_order=True)
    journeys = steps.agg(pl.col("intent", "probability").last(), path="intent")
    ends = release.table("sequences").unique("sequence").join(release.table("orders"), on=["visitor", "order"])
    journeys = journeys.join(ends.select("sequence", "category"), on="sequence", maintain_order="left")
    oddness = (pl.col("path").list.len().cast(pl.Int32) - 4).abs()
    return journeys.sort(oddness, -pl.col("probability")).select("intent", "path", "category")


def _by(table: pl.DataFrame, key: str, most: int) -> dict[int, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in table.group_by(key, maintain_order=True).head(most).iter_rows(named=True):
        groups[row[key]].append(row)
    return groups


def _formatter(layout: str) -> Any:
    return lambda value: "–" if value is None or value != value else layout.format(value)


def _library() -> str:
    """Return Vega and Vega-Lite as one script. Bundling takes over a second, so the user's cache keeps it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    path = cache / f"topictrail/charts-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text("utf-8")
    script = vl_convert.javascript_bundle().replace("</script", r"<\/script")  # type: ignore[call-arg]
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_text(script, "utf-8")
    return script
