"""report.html: one file that works offline."""

import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from topictrail.report import wording
from topictrail.report.changes import change_sentences, choices
from topictrail.report.charts import charts
from topictrail.report.findings import findings
from topictrail.report.sections import document_sections, shop_sections, theme_section
from topictrail.workspace.atomic import replacing
from topictrail.workspace.release import Release


def render_report(release: Release) -> str:
    loader = PackageLoader("topictrail", "report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "counted": wording.counted,
        "day": wording.day,
        "days": wording.days,
        "count": _formatter("{:,.0f}"),
        "percent": _formatter("{:.1%}"),
        "quantity": wording.quantity,
        "share": wording.percent,
        "rate": _formatter("{:.2%}"),
        "times": _formatter("{:.1f}×"),
    }
    return environment.get_template("report.html").render(
        summary=release.summary,
        findings=findings(release),
        changes=list(change_sentences(release)),
        choices=list(choices(release)),
        charts={name: chart.spec for name, chart in charts(release).items()},
        themes=theme_section(release),
        shop=shop_sections(release) if release.summary.kind == "shop" else None,
        documents=document_sections(release) if release.summary.kind == "documents" else None,
        library=_library(),
    )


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
