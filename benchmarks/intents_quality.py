"""The intent paper's Table 5, where intents start from, and how stable they are from night to night."""

import shutil
import tempfile
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.sparse import vstack
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.heldout import HeldOut
from benchmarks.preparation import prepare
from benchmarks.table5 import table5
from benchmarks.timing import interval, table
from topictrail import TopicTrackingModel, simulator, track_intents
from topictrail.flows.server import prefect_server
from topictrail.models.sparse import non_empty
from topictrail.models.ttm.selection import starting_topics
from topictrail.readers.times import microseconds
from topictrail.settings import ShopSettings
from topictrail.shop import preparation
from topictrail.shop.event_arrays import at_random, sample_sessions
from topictrail.shop.ingest import input_files
from topictrail.shop.intents import step_counts, training_counts
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import scratch_store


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
            for dummies, tokens in (("masked", 0), ("tokens", 10)):
                for (step,), scores in (
                    table5(prepare(path, dummy_tokens=tokens), 20).partition_by("step", as_dict=True).items()
                ):
                    rows.append((name, dummies, step, *(interval(*row[2:]) for row in scores.rows())))
        yield "table-five", table("Shop|Dummies|Step|TTM|LDA(all)|LDA(last)|Commonest", rows)

        yield (
            "starts",
            table(
                "Shop|Intents start from|Later sessions|Later buyers' sessions|Agreement of two seeds",
                [row for name in ("GA4 shop", "Taobao") for row in _starts(name, shops[name])],
            ),
        )

        ga4 = track_intents(shops["GA4 shop"], folder / "whole")
        yield (
            "nights",
            table(
                "Files|Nights|Tables equal one run's|Intents at the end (one run's)|Refits"
                "|Sessions moved at a refit, mean|At the last refit|Sessions moved on other nights",
                [_night_by_night(shops["GA4 shop"], folder / str(delay), ga4, delay) for delay in (0, 3)],
            ),
        )


def _starts(name, path, seeds=4):
    """Fit 12 intents to the first 70% of orders and the sessions up to then, and judge them on what came after."""
    with scratch_store(input_files([str(path)], ShopSettings()), ShopSettings()) as scratch:
        whole = preparation.prepare(*scratch)
        times = pl.read_parquet(whole.orders / "orders.parquet")["time"]
        cut_off = times[int(0.7 * len(times))]
        everyone, steps, terms = training_counts(preparation.prepare(*scratch, until=cut_off), 0)

        def later(events):
            return np.where(events.time[events.sessions[0]] > microseconds(cut_off), at_random(events), np.inf)

        sessions = sample_sessions(whole.partitions, Pages.load(whole.pages).matrix(terms), 10_000, later)
        bought = vstack([step[steps[0].shape[0] :] for step in step_counts(whole, terms, 0)], format="csr")
    tests, buyers = (
        [HeldOut.of(counts[non_empty(counts)]) for counts in (sessions, bought)],
        vstack(steps, format="csr"),
    )
    for start, pool, merges in (
        ("buyers", buyers, False),
        ("buyers, merged down", buyers, True),
        ("everyone, merged down", everyone, True),
    ):
        figures, labels = [], []
        for seed in range(seeds):
            first = starting_topics(pool, 12, np.empty((0, len(terms))), seed) if merges else None
            model = TopicTrackingModel(12, random_state=seed).fit(steps, start=first, sessions=pool)
            figures.append([test.perplexity(model.pooled_components_) for test in tests])
            labels.append(model.transform(steps)[-1].argmax(axis=1))
        tables = [contingency_matrix(*pair) for pair in pairwise(labels)]
        same = np.mean([each[linear_sum_assignment(each, maximize=True)].sum() / each.sum() for each in tables])
        yield name, start, *np.mean(figures, axis=0).tolist(), f"{same:.0%}"


def _unlabelled(table):
    return table.drop("intent", strict=False).sort(pl.all())


def _night_by_night(source, folder, whole, delay):
    """Every day is a run. Every fifth file comes `delay` nights late, and each is renamed and seen again."""
    days, inbox, moves, before = sorted(source.iterdir()), folder / "inbox", {True: [], False: []}, None
    inbox.mkdir(parents=True)
    for night in range(len(days) + delay):
        for old in list(inbox.iterdir()):
            old.unlink() if old.suffix == ".1" else old.rename(f"{old}.1")
        for number, day in enumerate(days):
            if number + delay * (number % 5 == 4) == night:
                shutil.copy(day, inbox)
        if not any(inbox.iterdir()):
            continue
        release = track_intents(inbox, folder / "nightly")
        if before is not None:
            both = before.join(release["session_intents"], on=["sequence", "session"])
            moves["intents" in release.summary["refits"]].append(both["intent"] != both["intent_right"])
        before = release["session_intents"]
    tables = ("sessions", "orders", "sequences")
    equal = all(_unlabelled(release[name]).equals(_unlabelled(whole[name])) for name in tables)
    return (
        "Some late" if delay else "In order",
        sum(map(len, moves.values())) + 1,
        "yes" if equal else "**no**",
        f"{release.summary['intents']} ({whole.summary['intents']})",
        len(moves[True]),
        f"{np.mean([moved.mean() for moved in moves[True]]):.0%}",
        f"{moves[True][-1].mean():.0%}",
        sum(moved.sum() for moved in moves[False]),
    )
