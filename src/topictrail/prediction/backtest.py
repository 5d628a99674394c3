"""Train on a shop as it stood at a cut-off, predict what came after, and compare with simple rules."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.models.threads import in_parallel, one_blas_thread
from topictrail.prediction import candidates, metrics
from topictrail.prediction.candidates import FULL, LDA, NO_INTENTS
from topictrail.prediction.datasets import FittedShop, TrainingData, TrainingSets
from topictrail.prediction.examples import Examples, category_examples, draw_sample, holds, purchase_examples
from topictrail.prediction.features import Features
from topictrail.prediction.predictor import rank_categories
from topictrail.prediction.training import purchase_classifier
from topictrail.readers.times import microseconds
from topictrail.settings import PredictionSettings
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.files import scan
from topictrail.workspace.summary import Backtest, Outcome, OutcomeTest

LEAST_ORDERS = 30
"""On each side of the cut-off."""
_PAST_SHARE = 0.7
_INTERVAL = dict.fromkeys(["low", "high"], pl.Float64)
_FIGURES = {"outcome": pl.String, "method": pl.String, "measure": pl.String, "value": pl.Float64} | _INTERVAL
_CALIBRATION = {"decile": pl.Int32, "predicted": pl.Float64, "actual": pl.Float64} | _INTERVAL


class Comparison(NamedTuple):
    """How the candidates for one outcome did."""

    test: OutcomeTest
    figures: pl.DataFrame = pl.DataFrame(schema=_FIGURES)
    calibration: pl.DataFrame = pl.DataFrame(schema=_CALIBRATION)

    @classmethod
    def untested(cls, because: str) -> "Comparison":
        return cls(OutcomeTest(winner=FULL, untested=because))


def choose_cut_off(shop: Shop, settings: PredictionSettings) -> datetime | None:
    """Return a time after most orders, but early enough, if it can be, for a week of outcome windows to close."""
    times = scan(shop.orders / "orders.parquet").select("time").collect()["time"].sort()
    if len(times) < 2 * LEAST_ORDERS:
        return None
    usual, early = times[int(_PAST_SHARE * len(times))], shop.as_of - timedelta(settings.horizon_days + 7)
    return (min(usual, early) if early > times[int(0.4 * len(times))] else usual).astimezone(UTC)


def backtest(out: Path, shop: Shop, past: FittedShop | None, settings: PredictionSettings) -> Backtest:
    """Predict the recent past from what came before it, and compare with simple rules."""
    purchase = category = Comparison.untested(f"fewer than {LEAST_ORDERS} orders fall on one side of the cut-off")
    visitors = None
    if past:
        with one_blas_thread():
            test = _Test(shop, past, settings)
            purchase, category, visitors = test.purchases(), test.categories(), len(test.sample.weights)
    pl.concat([purchase.figures, category.figures]).write_parquet(out / "backtest.parquet")
    purchase.calibration.write_parquet(out / "calibration.parquet")
    return Backtest(
        as_of=shop.as_of,
        orders=shop.orders.record.orders,
        purchase=purchase.test,
        category=category.test,
        cut_off=past.shop.as_of if past else None,
        sampled_visitors=visitors,
    )


class _Test:
    """Training data from before the cut-off, and a sample of the whole shop to test on."""

    def __init__(self, shop: Shop, past: FittedShop, settings: PredictionSettings) -> None:
        self.settings, self.cut_off, self.now = settings, microseconds(past.shop.as_of), microseconds(shop.as_of)
        self.data = TrainingData(past, settings)
        self.sets = self.data.training_sets()
        self.sample, pages = draw_sample(shop, settings), Pages.load(shop.pages)
        self.encoder = self.data.encoder.with_categories(pages.categories())  # As every scoring does.
        self.history = self.sample.events.history(pages.matrix(self.encoder.terms))
        self.examples = purchase_examples(self.sample, settings)

    def purchases(self) -> Comparison:
        future = self.examples
        future = future.where((future.as_of > self.cut_off) & (future.known_at <= self.now) & future.headline)
        bought = future.order >= 0
        if min(self.sets.purchase.outcome.sum(), bought.sum()) < LEAST_ORDERS:
            return Comparison.untested(
                f"a test needs {LEAST_ORDERS} visits on each side of the cut-off that bought nothing but led to an "
                f"order within {self.settings.horizon_days:g} days, and {bought.sum()} came after it"
            )
        rows = self._features(future, self.sets, as_lda=False).purchase
        fitted = in_parallel(lambda method: purchase_classifier(method, self.data, self.sets), candidates.PURCHASE)
        scores = {name: classifier.predict(rows) for name, classifier in zip(candidates.PURCHASE, fitted, strict=True)}
        deciles = {name: metrics.deciles(score, future.weight) for name, score in scores.items()}
        wanted = {(name, "average precision"): metrics.average_precision(own, bought) for name, own in scores.items()}
        wanted |= {(name, "top-decile lift"): metrics.lift(decile == 9, bought) for name, decile in deciles.items()}
        figures, winner = self._compare("purchase", wanted, "average precision", future)

        calibration = []
        for decile in np.unique(deciles[winner]):
            own = future.where(part := deciles[winner] == decile)
            (actual,) = metrics.with_intervals([metrics.accuracy(bought[part])], own.weight, own.visitor, 0)
            calibration.append((int(decile) + 1, np.average(scores[winner][part], weights=own.weight), *actual))
        rate = float(np.average(bought, weights=future.weight))
        test = OutcomeTest(winner=winner, moments=len(bought), purchases=int(bought.sum()), base_rate=rate)
        return Comparison(test, figures, pl.DataFrame(calibration, _CALIBRATION, orient="row"))

    def categories(self) -> Comparison:
        future = category_examples(self.sample, self.examples)
        future = future.where(future.as_of > self.cut_off)
        if future.headline.sum() < LEAST_ORDERS or self.sets.category.too_small:
            return Comparison.untested("too few orders have a category, or all have the same")
        baskets = self.sample.baskets(self.encoder.categories)
        sets = {False: self.sets, True: self.data.training_sets(as_lda=True)}
        features = {as_lda: self._features(future, own, as_lda) for as_lda, own in sets.items()}
        popularity = self.sets.encodings.widened(self.encoder).popularity

        def guesses(name: str) -> np.ndarray:
            classifier = candidates.CATEGORY[name](sets[name == LDA].category)
            return rank_categories(features[name == LDA], classifier, popularity)[0]

        wanted = {}
        for name, best in zip(candidates.CATEGORY, in_parallel(guesses, candidates.CATEGORY), strict=True):
            hits = holds(baskets, future.order[:, None], best)
            wanted[name, "top-1 accuracy"] = metrics.accuracy(hits[:, 0], future.headline)
            wanted[name, "top-3 accuracy"] = metrics.accuracy(hits.sum(axis=1) > 0, future.headline)
            if not future.headline.all():
                wanted[name, "top-1 accuracy, a visit earlier"] = metrics.accuracy(hits[:, 0], ~future.headline)
        figures, winner = self._compare("category", wanted, "top-1 accuracy", future)
        return Comparison(OutcomeTest(winner=winner, orders=int(future.headline.sum())), figures)

    def _features(self, examples: Examples, sets: TrainingSets, as_lda: bool) -> Features:
        mixes = self.encoder.mixes(self.history, examples.points, as_lda)
        return self.encoder.encode(self.history, examples.points, mixes, sets.encodings.widened(self.encoder))

    def _compare(
        self, outcome: Outcome, wanted: dict[tuple[str, str], metrics.Metric], decisive: str, future: Examples
    ) -> tuple[pl.DataFrame, str]:
        """Return the figures by method and measure, with what intents add, and the winner by the `decisive` one."""
        full, without = wanted[FULL, decisive], wanted[NO_INTENTS, decisive]
        wanted = wanted | {("gain from intents", decisive): lambda weights: full(weights) - without(weights)}
        values = metrics.with_intervals(list(wanted.values()), future.weight, future.visitor, self.settings.seed)
        rows = [(outcome, *key, *value) for key, value in zip(wanted, values.tolist(), strict=True)]
        figures = pl.DataFrame(rows, _FIGURES, orient="row")
        contest = figures.head(-1).filter(measure=decisive)
        return figures, contest["method"][int(contest["value"].to_numpy().argmax())]
