"""The backtests of purchases and categories on real shops."""

import tempfile
from datetime import timedelta
from pathlib import Path

import polars as pl

from benchmarks.timing import interval, table
from topictrail import track_intents
from topictrail.flows.server import prefect_server
from topictrail.workspace.summary import A_VISIT_EARLIER


def run(data):
    with tempfile.TemporaryDirectory() as temporary, prefect_server():
        folder, shops = Path(temporary), {"GA4 shop": data / "shop/ga4-store", "Taobao": data / "shop/taobao.csv.gz"}
        releases = {name: track_intents(shops[name], folder / name) for name in ("GA4 shop", "Taobao")}
        yield "category", _backtest(releases, "category", ["top-1 accuracy", "top-3 accuracy", A_VISIT_EARLIER])
        ga4 = releases["GA4 shop"]
        yield "purchase", _backtest({"GA4 shop": ga4}, "purchase", ["average precision", "top-decile lift"])
        yield "seeds", _seeds(shops["GA4 shop"], folder)
        yield "buyers", _buyers(shops["GA4 shop"], folder, ga4)
        deciles = ga4["calibration"]
        yield (
            "calibration",
            table(
                "|".join(["Decile", *map(str, deciles["decile"])]),
                [(name, *(f"{rate:.2%}" for rate in deciles[name])) for name in ("predicted", "actual")],
            ),
        )


def _backtest(releases, outcome, measures):
    rows = []
    for name, release in releases.items():
        results = release["backtest"].filter(pl.col("method") != "gain from intents", outcome=outcome)
        for (method,), own in results.partition_by("method", as_dict=True).items():
            served = " (served)" * (method == release.summary["prediction"]["served"][outcome])
            rows.append(
                (name, method + served, *(interval(*own.filter(measure=measure).row(0)[3:]) for measure in measures))
            )
    return table("|".join(["Shop", "Method", *map(str.capitalize, measures)]), rows)


def _seeds(source, folder):
    figures = pl.concat(track_intents(source, folder / f"seed {seed}", seed=seed)["backtest"] for seed in range(5))
    figures = figures.filter(pl.col("method") != "gain from intents", measure="average precision")
    means = figures.group_by("method", maintain_order=True).agg(
        pl.col("value").mean(), low=pl.min("value"), high=pl.max("value")
    )
    best = means.filter(pl.col("method").str.starts_with("recency"))["value"].max()
    rows = [(method, interval(*values), f"{values[0] / best:.2f}") for method, *values in means.rows()]
    return table("Method|Mean average precision (lowest to highest)|Times the best recency-frequency model's", rows)


def _buyers(source, folder, whole):
    """Score with the files up to a night alone, and count who bought in the week after."""
    rows = []
    for days_left in (14, 10, 7):
        release = track_intents(sorted(source.iterdir())[:-days_left], folder / f"{days_left} left")
        now = release["scores"]["as_of"].min()
        later = whole["orders"].filter(pl.col("time").is_between(now, now + timedelta(7), "right"))
        spent = later.sort("time").group_by("visitor").agg(spent=pl.first("revenue").fill_null(0))
        seen = release["sessions"].group_by("visitor").agg(lapsed=now - pl.max("end") > timedelta(30))
        scores = release["scores"].join(seen, "visitor").join(spent, "visitor", "left")
        cells = [
            f"{own['purchase_probability'].sum():.0f} ({own['spent'].count()})"
            for own in scores.sort("lapsed").partition_by("lapsed")
        ]
        rows.append(
            (str(now.date()), *cells, f"{scores['expected_revenue'].sum():,.0f} ({scores['spent'].sum():,.0f})")
        )
    return table("Night|Buyers, seen in the last 30 days|Buyers, away for longer|Revenue of their next orders", rows)
