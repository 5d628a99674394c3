"""What a release shows, in plain sentences. The report, the artifacts and the terminal all say the same."""

from collections.abc import Iterator

import polars as pl

from topictrail.report.prediction_findings import PredictionFindings
from topictrail.report.shop_findings import shop_findings
from topictrail.report.wording import counted
from topictrail.workspace.release import Release


def findings(release: Release) -> list[str]:
    if release.summary.kind == "shop":
        return [*shop_findings(release), *PredictionFindings(release).leading()]
    return list(_theme_findings(release))


def _theme_findings(release: Release) -> Iterator[str]:
    themes = release.table("themes").sort("share", "theme", descending=[True, False])
    if not themes["documents"].sum():
        return
    largest = " and ".join(f"“{name}” ({share:.0%})" for name, share in themes.select("name", "share").head(2).rows())
    yield f"The documents fall into {counted(len(themes), 'themes')}, led by {largest}."
    born = release.summary.since.themes.born if release.summary.since else []
    for name, share in themes.filter(pl.col("theme").is_in(born)).select("name", "share").head(3).rows():
        yield f"A new theme has appeared: “{name}”, with {share:.0%} of documents."
    documents, gain = pl.col("documents"), pl.col("share") - pl.col("share_before")
    shares = release.table("theme_shares").with_columns(late=documents.cum_sum() > 0.75 * documents.sum())
    parts = shares.with_columns(pl.col("late").last().over("day")).group_by("theme", "late").agg(documents.sum())
    parts = parts.with_columns(share=documents / documents.sum().over("late"))
    moves = parts.filter("late").join(parts.filter(~pl.col("late")), on="theme", suffix="_before")
    moves = moves.join(themes.select("theme", "name"), on="theme").filter(documents >= 50, gain > 0.03)
    for name, before, after in moves.sort(gain).select("name", "share_before", "share").tail(1).rows():
        yield f"The theme “{name}” has grown from {before:.0%} to {after:.0%} of the latest documents."
