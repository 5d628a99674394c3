"""Themes by the columns that the setting `by` keeps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr

from topictrail.report.wording import counted, percent, quantity
from topictrail.topics.significance import FALSE_ALARMS, Counts, p_values
from topictrail.topics.trends import CLEAR_CHANGE
from topictrail.workspace.release import OWN_COLUMNS, Release

_BREAKDOWN = pl.Schema(
    {"column": pl.String, "value": pl.String, "theme": pl.Int32, "documents": pl.UInt32, "share": pl.Float64}
)
_MOST_VALUES, _LEAST_DOCUMENTS = 6, 10
_MOST_NUMBERS = 12
"""A column with more is a measurement, and only its means are shown."""


def kept_columns(release: Release) -> dict[str, Any]:
    """Return the name and type of each."""
    schema = release.scan("document_themes").collect_schema() if release.summary.kind == "documents" else {}
    return {name: dtype for name, dtype in schema.items() if name not in OWN_COLUMNS}


def theme_breakdown(release: Release) -> pl.DataFrame:
    """Count each theme's documents by each value of each kept column."""
    parts = [pl.DataFrame(schema=_BREAKDOWN)]
    for name in kept_columns(release):
        counts = (
            _values(release, name).group_by("value", "theme").len("documents").sort("value", "theme", nulls_last=True)
        )
        share = pl.col("documents") / pl.col("documents").sum().over("value")
        parts.append(counts.with_columns(column=pl.lit(name), share=share).select(_BREAKDOWN.names()).cast(_BREAKDOWN))
    return pl.concat(parts)


def breakdown_sections(release: Release) -> Iterator[dict[str, Any]]:
    """For each kept column, yield its commonest values, each theme's share of their documents, and any means."""
    for name, dtype in kept_columns(release).items():
        counts = release.table("theme_breakdown").filter(column=name)
        sizes = counts.group_by("value", maintain_order=True).agg(pl.col("documents").sum())
        common = sizes.filter(pl.col("documents").rank("ordinal", descending=True) <= _MOST_VALUES)
        common = common.clear() if dtype.is_numeric() and len(sizes) > _MOST_NUMBERS else common
        shown = counts.join(common, on="value", how="semi")
        yield {
            "name": name,
            "sizes": dict(common.rows()),
            "more": len(sizes) - len(common),
            "shares": {(theme, value): share for theme, value, share in shown.select("theme", "value", "share").rows()},
            "means": dict(_means(release, name).select("theme", "mean").rows()) if dtype.is_numeric() else {},
        }


def breakdown_findings(release: Release, names: dict[int, str]) -> Iterator[str]:
    """Yield each kept column's clearest difference between themes, unless chance would explain it."""
    for name, dtype in kept_columns(release).items():
        yield from (_of_means if dtype.is_numeric() else _of_shares)(release, name, names)


def _of_means(release: Release, name: str, names: dict[int, str]) -> Iterator[str]:
    means = _means(release, name).filter(
        pl.col("theme").is_not_null(), pl.min_horizontal("size", "others") >= _LEAST_DOCUMENTS
    )
    size, others = pl.col("size"), pl.col("others")
    # The greater spread of the two is taken for the theme's: a few documents may all agree by chance.
    error = (pl.max_horizontal("variance", "all_variance") / size + pl.col("all_variance") / others).sqrt()
    t = means.select((pl.col("mean") - pl.col("others_mean")).abs() / error).to_series().fill_nan(0).to_numpy()
    found = means.filter(2 * stdtr(means["size"].to_numpy() - 1, -t) * len(means) < FALSE_ALARMS).sort("mean", "theme")
    sides = (
        found.filter(pl.col("mean") < pl.col("others_mean")).head(1),
        found.filter(pl.col("mean") > pl.col("others_mean")).tail(1),
    )
    for row in pl.concat(sides).to_dicts():
        yield (
            f"The mean {name} is {quantity(row['mean'])} in the {counted(row['size'], 'documents')} of "
            f"“{names[row['theme']]}”, against {quantity(row['others_mean'])} in the others."
        )


def _of_shares(release: Release, name: str, names: dict[int, str]) -> Iterator[str]:
    documents = pl.col("documents").cast(pl.Float64)
    counts = release.table("theme_breakdown").filter(column=name)
    counts = counts.with_columns(size=documents.sum().over("value"), other=documents.sum().over("theme") - documents)
    counts = counts.with_columns(others=documents.sum() - pl.col("size")).drop_nulls("theme")
    own, rest = (
        Counts.independent(*counts.select(pair).to_numpy().T.astype(np.float64))
        for pair in (["documents", "size"], ["other", "others"])
    )
    tests = counts.with_columns(p_value=p_values(own, rest), rest=rest.share)
    found = tests.filter(pl.col("p_value") < FALSE_ALARMS, pl.col("share") > CLEAR_CHANGE * pl.col("rest"))
    for row in found.sort("p_value", -documents, "value", "theme").head(1).to_dicts():
        yield (
            f"“{names[row['theme']]}” is {percent(row['share'])} of the {counted(int(row['size']), 'documents')} whose "
            f"{name} is “{row['value']}”, against {percent(row['rest'])} of those with another."
        )


def _values(release: Release, name: str) -> pl.DataFrame:
    table = release.table("document_themes")
    return pl.DataFrame({"theme": table["theme"], "value": table[name]}).drop_nulls("value")


def _means(release: Release, name: str) -> pl.DataFrame:
    values, value = _values(release, name).cast({"value": pl.Float64}), pl.col("value")
    means = values.group_by("theme").agg(size=pl.len(), mean=value.mean(), variance=value.var(), sum=value.sum())
    others = len(values) - pl.col("size").cast(pl.Int64)
    return means.with_columns(
        others=others,
        others_mean=(pl.col("sum").sum() - pl.col("sum")) / others,
        all_variance=pl.lit(values["value"].var(), pl.Float64),
    )
