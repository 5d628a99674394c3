"""What a collection's release shows: first what is new, then what is largest."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from topictrail.report.breakdown import breakdown_findings
from topictrail.report.wording import counted, percent, trend_sentence
from topictrail.workspace.release import Release

_ROOM = {("theme", True): 2, ("theme", False): 1, ("term", True): 3}
"""How many rises and falls of each kind get a sentence."""
_MOST_TRENDS = {"theme": 6, "term": 20}


def document_findings(release: Release) -> Iterator[str]:
    themes = release.table("themes").sort("share", "theme", descending=[True, False])
    names = dict(themes.select("theme", "name").rows())
    for subject in new_subjects(release):
        share = percent(subject["arrived"] / subject["arrivals"])
        yield (
            f"New theme: “{subject['name']}”. It has {subject['arrived']:,} of the "
            f"{counted(subject['arrivals'], 'documents')} just added ({share})"
            + f", and {subject['documents']:,} in all" * (subject["documents"] > subject["arrived"])
            + "."
        )
    yield from _trends(release)
    if total := themes["documents"].sum():
        largest = " and ".join(
            f"“{name}” ({percent(share)})" for name, share in themes.select("name", "share").head(2).rows()
        )
        none = (everything := release.scan("document_themes").select(pl.len()).collect().item()) - int(total)
        yield (
            f"The {counted(everything, 'documents')} fall into {counted(len(themes), 'themes')}, led by {largest}."
            + f" {none:,} ({percent(none / everything)}) {'fits' if none == 1 else 'fit'} no theme." * bool(none)
        )
    for theme in themes["theme"].head(2):
        if (covered := loose_themes(release).get(theme)) is not None:
            yield (
                f"“{names[theme]}” is a loose theme: only {percent(covered)} of its documents have any of its three "
                "leading terms."
            )
    yield from breakdown_findings(release, names)


def loose_themes(release: Release) -> dict[int, float]:
    return release.summary.loose_themes if release.summary.kind == "documents" else {}


def new_subjects(release: Release) -> list[dict[str, Any]]:
    names = dict(release.table("themes").select("theme", "name").rows())
    subjects = release.summary.new_subjects if release.summary.kind == "documents" else []
    return [each.model_dump() | {"name": names[each.theme]} for each in subjects]


def shown_trends(release: Release) -> list[dict[str, Any]]:
    """Return the clearest rises of each kind, then half as many falls, each with its `examples`."""
    if "trends" not in release.tables:
        return []
    trends, examples = (
        release.table("trends").with_columns(rose=pl.col("after") > pl.col("before")),
        release.table("trend_examples"),
    )
    # A common word that gains half again is surer than a rare one that doubles, but says less.
    is_slight = pl.max_horizontal("before", "after") < 2 * pl.min_horizontal("before", "after")
    trends = trends.sort(is_slight & (pl.col("kind") == "term"), maintain_order=True)
    parts = (
        trends.filter(kind=kind, rose=rose).head(most if rose else most // 2)
        for kind, most in _MOST_TRENDS.items()
        for rose in (True, False)
    )
    return [
        trend
        | {
            "examples": examples.filter(
                pl.col("id").eq_missing(trend["id"]), pl.col("term").fill_null(trend["name"]) == trend["name"]
            ).to_dicts()
        }
        for trend in pl.concat(parts).to_dicts()
    ]


def _trends(release: Release) -> Iterator[str]:
    """Yield the clearest changes, leaving out a term whose theme has been spoken of."""
    born, room = [subject["theme"] for subject in new_subjects(release)], dict(_ROOM)
    terms = release.table("theme_terms")
    said = set(terms.filter(pl.col("theme").is_in(born))["term"])
    for trend in shown_trends(release):
        if (
            room.get(key := (trend["kind"], trend["rose"]))
            and trend["id"] not in born
            and (trend["kind"] == "theme" or trend["name"] not in said)
        ):
            room[key] -= 1
            said |= set(terms.filter(pl.col("theme").eq_missing(trend["id"]))["term"])
            yield trend_sentence(trend, "documents")
