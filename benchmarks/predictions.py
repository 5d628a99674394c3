"""The intent paper's Table 5, the backtest on real shops, and how stable intents are from night to night."""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.preparation import prepare
from benchmarks.table5 import table5
from benchmarks.timing import table
from topictrail import open_release, simulator
from topictrail.flows.server import prefect_server
from topictrail.flows.shop import track_intents
from topictrail.settings import ShopSettings


def interval(value, low, high):
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def run(data):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary, prefect_server():
        folder = Path(temporary)
        simulator.event_table(simulator.simulate(simulator.SimulatedShop())).write_parquet(folder / "simulated.parquet")
        shops = {
            "GA4 shop": data / "shop/ga4-store",
            "Taobao": data / "shop/taobao.csv.gz",
            "Simulated": folder / "simulated.parquet",
        }
        rows = []
        for name, path in shops.items():
            shop = prepare(path)
            for dummies, tokens in (("masked", 0), ("tokens", 10)):
                for (step,), scores in table5(shop, 20, tokens).partition_by("step", as_dict=True).items():
                    rows.append((name, dummies, step, *(interval(*row[2:]) for row in scores.rows())))
        yield "table-five", table("Shop|Dummies|Step|TTM|LDA(all)|LDA(last)|Commonest", rows)

        releases = {name: _run([shops[name]], folder / name) for name in ("GA4 shop", "Taobao")}
        yield "category", _backtest(releases, "category", ["top-1 accuracy", "top-3 accuracy"])
        ga4 = releases["GA4 shop"]
        yield "purchase", _backtest({"GA4 shop": ga4}, "purchase", ["average precision", "top-decile lift"])
        deciles = ga4["calibration"]
        yield (
            "calibration",
            table(
                "|".join(["Decile", *map(str, deciles["decile"])]),
                [(name, *(f"{rate:.2%}" for rate in deciles[name])) for name in ("predicted", "actual")],
            ),
        )
        yield (
            "nights",
            table(
                "Intents|Nights|Tables equal one run's|Sessions keeping their intent, mean|Worst night"
                "|Nights when some wait|Most that wait|Waiting at the end",
                [_night_by_night(shops["GA4 shop"], folder / str(intents), ga4, intents) for intents in ("auto", 20)],
            ),
        )


def _run(inputs, workspace, **settings):
    track_intents(list(map(str, inputs)), workspace, ShopSettings(**settings))
    return open_release(workspace)


def _backtest(releases, outcome, measures):
    rows = []
    for name, release in releases.items():
        results = release["backtest"].filter(pl.col("method") != "gain from intents", outcome=outcome)
        for (method,), own in results.partition_by("method", as_dict=True).items():
            served = " (served)" * (method == release.summary["prediction"]["served"][outcome])
            rows.append(
                (
                    name,
                    method + served,
                    *(interval(*own.filter(measure=measure).row(0)[3:]) for measure in measures),
                )
            )
    return table("|".join(["Shop", "Method", *map(str.capitalize, measures)]), rows)


def _night_by_night(source, folder, whole, intents):
    """Every day is a run. Every fifth file comes three nights late, and each is renamed and seen again."""
    days, inbox, kept, before = sorted(source.iterdir()), folder / "inbox", [], None
    inbox.mkdir(parents=True)
    for night in range(len(days) + 3):
        for old in list(inbox.iterdir()):
            old.unlink() if old.suffix == ".1" else old.rename(f"{old}.1")
        for number, day in enumerate(days):
            if number + 3 * (number % 5 == 4) == night:
                shutil.copy(day, inbox)
        if not any(inbox.iterdir()):
            continue
        release = _run([inbox], folder / "nightly", intents=intents if night else "auto")
        after = release["session_intents"]
        if night > 1:
            both = before.join(after, on=["sequence", "session"])
            kept.append(
                (
                    (both["intent"] == both["intent_right"]).mean(),
                    release.summary["changes"]["intents"]["waiting"] / len(after),
                )
            )
        before = after
    equal = all(
        release[name].sort(pl.all()).equals(whole[name].sort(pl.all())) for name in ("sessions", "orders", "sequences")
    )
    shares, waiting = np.array(kept).T
    return (
        intents,
        len(kept),
        "yes" if equal else "**no**",
        f"{shares.mean():.1%}",
        f"{shares.min():.1%} (target 90%{'' if shares.min() >= 0.9 else ', **missed**'})",
        np.count_nonzero(waiting),
        f"{waiting.max():.0%}",
        f"{waiting[-1]:.0%}",
    )
