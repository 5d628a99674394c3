"""What a release shows, in plain sentences. The report, the artifacts and the terminal all say the same."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from topictrail.report.wording import counted
from topictrail.workspace.release import Release
from topictrail.workspace.summary import Outcome

_OURS = "topictrail"


def findings(release: Release) -> list[str]:
    of_a_shop = [*_intent_findings(release), *prediction_findings(release)] if release.summary.kind == "shop" else []
    return [*of_a_shop, *_theme_findings(release)]


def prediction_findings(release: Release) -> Iterator[str]:
    prediction, results = release.shop.prediction, release.table("backtest")
    tested, served = prediction.backtest, prediction.served
    if not release.shop.orders:
        return

    def figure(outcome: str, method: str, measure: str) -> float:
        return results.filter(outcome=outcome, method=method, measure=measure)["value"].item()

    def ours(outcome: Outcome) -> str:
        return served[outcome] if served[outcome].startswith(_OURS) else _OURS

    def best_rival(outcome: str, measure: str) -> dict[str, Any]:
        rivals = results.filter(~pl.col("method").str.contains(f"^{_OURS}|^gain"), outcome=outcome, measure=measure)
        return rivals.sort("value").row(-1, named=True)

    if tested.purchase.untested:
        yield f"Purchase probabilities are untested, because {tested.purchase.untested}."
    else:
        winner, rival = tested.purchase.winner, best_rival("purchase", "average precision")
        if winner.startswith(_OURS):
            comparison = f"{rival['value']:.3f} from recency and frequency alone"
        else:
            comparison = f"{figure('purchase', _OURS, 'average precision'):.3f} when pages and intents were used too"
        yield (
            f"The tenth of visits that scored highest led to a purchase within {prediction.horizon_days:g} days "
            f"{figure('purchase', winner, 'top-decile lift'):.1f} times as often as the average visit. "
            f"Average precision was {figure('purchase', winner, 'average precision'):.3f}, against {comparison}."
        )
    if tested.category.untested:
        yield f"Predicted categories are untested, because {tested.category.untested}."
    else:
        rival = best_rival("category", "top-1 accuracy")
        yield (
            "Just before an order, the predicted category was among those bought "
            f"{figure('category', ours('category'), 'top-1 accuracy'):.0%} of the time, "
            f"against {rival['value']:.0%} for the best simpler method ({rival['method']})."
        )
    for outcome, method in served.items():
        if not method.startswith(_OURS) and (outcome == "purchase" or len(release.table("intent_categories"))):
            why = "did best" if method == getattr(tested, outcome).winner else "is all that so few orders allow"
            yield f"The {outcome} scores come from a simpler method, “{method}”, which {why}."
    if len(gains := results.filter(method="gain from intents")):
        if len(helped := gains.filter(pl.col("low") > 0)):
            amounts = (f"{row['value']:.3f} to {row['measure']}" for row in helped.iter_rows(named=True))
            yield f"Intents improve the predictions: they add {' and '.join(amounts)}."
        else:
            yield "Intents describe shoppers, but add nothing measurable to these predictions."


def _intent_findings(release: Release) -> Iterator[str]:
    intents = release.table("intents")
    if intents.is_empty():
        return
    top = intents.sort("orders").row(-1, named=True)
    yield (
        f"Buyers come with {len(intents)} intents. The one behind most orders is “{top['name']}”, "
        f"with {top['orders'] / max(intents['orders'].sum(), 1):.0%}."
    )
    judged = intents.filter(pl.col("conversion") * pl.col("visitors") >= 20).sort("conversion")
    if len(judged) > 1:
        low, high = judged.row(0, named=True), judged.row(-1, named=True)
        yield (
            f"Visitors whose intent is “{high['name']}” buy most often: {high['conversion']:.1%} have ordered, "
            f"against {low['conversion']:.1%} for “{low['name']}”."
        )
    # Three standard errors, since it is the largest of many differences.
    share = pl.col("orders") / pl.col("orders").sum()
    error = (share * (1 - share) * (4 + 4 / 3) / pl.col("orders").sum()).sqrt()
    if len(rising := intents.filter(pl.col("trend") > 3 * error).sort("trend")):
        yield (
            f"“{rising['name'][-1]}” is growing: its share of the latest quarter of orders is "
            f"{100 * rising['trend'][-1]:.0f} points higher than before."
        )


def _theme_findings(release: Release) -> Iterator[str]:
    themes = release.table("themes").sort("share", "theme", descending=[True, False])
    if not themes["documents"].sum():
        return
    unit = "sessions" if release.summary.kind == "shop" else "documents"
    largest = " and ".join(f"“{name}” ({share:.0%})" for name, share in themes.select("name", "share").head(2).rows())
    yield f"The {unit} fall into {counted(len(themes), 'themes')}, led by {largest}."
    born = release.summary.since.themes.born if release.summary.since else []
    for name, share in themes.filter(pl.col("theme").is_in(born)).select("name", "share").head(3).rows():
        yield f"A new theme has appeared: “{name}”, with {share:.0%} of {unit}."
    documents, gain = pl.col("documents"), pl.col("share") - pl.col("share_before")
    shares = release.table("theme_shares").with_columns(late=documents.cum_sum() > 0.75 * documents.sum())
    parts = shares.with_columns(pl.col("late").last().over("day")).group_by("theme", "late").agg(documents.sum())
    parts = parts.with_columns(share=documents / documents.sum().over("late"))
    moves = parts.filter("late").join(parts.filter(~pl.col("late")), on="theme", suffix="_before")
    moves = moves.join(themes.select("theme", "name"), on="theme").filter(documents >= 50, gain > 0.03)
    for name, before, after in moves.sort(gain).select("name", "share_before", "share").tail(1).rows():
        yield f"The theme “{name}” has grown from {before:.0%} to {after:.0%} of the latest {unit}."
