"""Train on a shop as it stood at a cut-off, predict what came after, and compare with simple rules."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.history import CART, CHECKOUT
from topictrail.models.threads import in_parallel, one_blas_thread
from topictrail.prediction import candidates, metrics
from topictrail.prediction.calibration import whole_windows
from topictrail.prediction.candidates import LDA
from topictrail.prediction.comparison import CALIBRATION, Comparison, compare
from topictrail.prediction.datasets import FittedShop, TrainingData, TrainingSets
from topictrail.prediction.examples import DAY, Examples, category_examples, draw_sample, holds, purchase_examples
from topictrail.prediction.features import Features
from topictrail.prediction.predictor import rank_categories
from topictrail.prediction.training import purchase_classifier
from topictrail.readers.times import microseconds
from topictrail.settings import PredictionSettings
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.files import scan
from topictrail.workspace.summary import A_VISIT_EARLIER, CART_RULE, LAPSED_DAYS, Backtest, Buyers, OutcomeTest

LEAST_ORDERS = 30
"""On each side of the cut-off."""
_PAST_SHARE = 0.7
_MIDNIGHTS = 2
"""The times of day that bare dates can have in UTC, given summer time."""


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
            purchase, category, visitors = test.purchases(), test.categories(), len(test.visitors)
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
        self.visitors: set[int] = set()
        """Those whose visits or orders have been predicted."""

    def purchases(self) -> Comparison:
        closed = self.examples.where((self.examples.as_of > self.cut_off) & (self.examples.known_at <= self.now))
        future = closed.where(closed.headline)
        bought = future.order >= 0
        if min(before := self.sets.purchase.outcome.sum(), bought.sum()) < LEAST_ORDERS:
            days = f"{self.settings.horizon_days:g} days"
            if not len(bought) or not len(self.sets.purchase.outcome):
                return Comparison.untested(f"the data is too short to learn for {days} and then test for {days} more")
            return Comparison.untested(
                f"a test needs {LEAST_ORDERS} orders that came within {days} of an earlier visit on each side of a "
                f"cut-off, and there are {before} before it and {bought.sum()} after"
            )
        self.visitors |= set(future.visitor.tolist())
        rows = self._features(future, self.sets, as_lda=False).purchase
        has_carts = np.isin(self.sample.events.kind, [CART, CHECKOUT]).any()
        methods = [method for method in candidates.PURCHASE if has_carts or method != CART_RULE]
        fitted = in_parallel(lambda method: purchase_classifier(method, self.data, self.sets), methods)
        classifiers = dict(zip(methods, fitted, strict=True))
        scores = {name: classifier.predict(rows) for name, classifier in classifiers.items()}
        wanted = {(name, "average precision"): metrics.average_precision(own, bought) for name, own in scores.items()}
        wanted |= {
            (name, "top-decile lift"): metrics.top_decile_lift(own, future.weight, bought)
            for name, own in scores.items()
        }
        figures, winner, gains = compare("purchase", wanted, "average precision", future, self.settings.seed)

        calibration, deciles = [], metrics.deciles(scores[winner], future.weight)
        for decile in np.unique(deciles):
            own = future.where(part := deciles == decile)
            (actual,) = metrics.with_intervals([metrics.accuracy(bought[part])], own.weight, own.visitor, 0)
            calibration.append((int(decile) + 1, np.average(scores[winner][part], weights=own.weight), *actual))
        rate = float(np.average(bought, weights=future.weight))
        test = OutcomeTest(winner=winner, moments=len(bought), purchases=int(bought.sum()), base_rate=rate, gains=gains)
        test = test.replace(buyers=self._buyers(closed, classifiers[winner]))
        return Comparison(test, figures, pl.DataFrame(calibration, CALIBRATION, orient="row"))

    def categories(self) -> Comparison:
        future = category_examples(self.sample, self.examples)
        future = future.where(future.as_of > self.cut_off)
        # With dates alone, what was seen just before an order cannot be told from what was seen after it.
        has_times = len(np.unique(self.sample.events.time % DAY)) > _MIDNIGHTS
        future = future if has_times else future.where(~future.headline)
        orders, earlier = (len(np.unique(future.order[part])) for part in (future.headline, ~future.headline))
        if max(orders, earlier) < LEAST_ORDERS or self.sets.category.too_small:
            few = (
                "too few orders have a category"
                if has_times
                else "events have no times, and too few orders follow an earlier day's"
            )
            return Comparison.untested(f"{few}, or all have the same")
        self.visitors |= set(future.visitor.tolist())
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
            if orders:
                wanted[name, "top-1 accuracy"] = metrics.accuracy(hits[:, 0], future.headline)
                wanted[name, "top-3 accuracy"] = metrics.accuracy(hits.sum(axis=1) > 0, future.headline)
            if earlier:
                wanted[name, A_VISIT_EARLIER] = metrics.accuracy(hits[:, 0], ~future.headline)
        decisive, tie_breaker = "top-1 accuracy" if orders else A_VISIT_EARLIER, A_VISIT_EARLIER if earlier else None
        figures, winner, gains = compare("category", wanted, decisive, future, self.settings.seed, tie_breaker)
        return Comparison(OutcomeTest(winner=winner, orders=orders, earlier_orders=earlier, gains=gains), figures)

    def _buyers(self, closed: Examples, classifier: Classifier) -> dict[str, Buyers]:
        """Add up the chances and the buyers of visitors who were away, in windows that have no missing day."""
        times = self.sample.events.time
        away = closed.where((closed.as_of > times[closed.stop - 1]) & whole_windows(closed, times))
        chances = classifier.predict(self._features(away, self.sets, as_lda=False).purchase)
        is_lapsed = away.as_of - times[away.stop - 1] > LAPSED_DAYS * DAY
        return {
            name: Buyers(expected=round(weight @ chances, 1), actual=round(weight @ (away.order >= 0), 1))
            for name, weight in {"recent": away.weight * ~is_lapsed, "lapsed": away.weight * is_lapsed}.items()
            if weight.any()
        }

    def _features(self, examples: Examples, sets: TrainingSets, as_lda: bool) -> Features:
        mixes = self.encoder.mixes(self.history, examples.points, as_lda)
        return self.encoder.encode(self.history, examples.points, mixes, sets.encodings.widened(self.encoder))
