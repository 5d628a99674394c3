"""Recommend from a shop as it stood at a cut-off, see what was bought after it, and train the winner."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.models.threads import in_parallel, one_blas_thread
from topictrail.prediction import metrics
from topictrail.prediction.backtest import LEAST_ORDERS
from topictrail.prediction.comparison import Comparison, compare
from topictrail.prediction.datasets import FittedShop
from topictrail.prediction.examples import holds
from topictrail.readers.times import microseconds
from topictrail.recommendation.recommender import rank_items
from topictrail.recommendation.training import EASE, MOMENTS, RANKERS, ItemTraining, Shoppers
from topictrail.recommendation.views import ItemViews
from topictrail.settings import PredictionSettings
from topictrail.shop.intents import Intents
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.summary import RECALL, Backtest, OutcomeTest

_SHOWN = 10
_TOO_FEW = f"fewer than {LEAST_ORDERS} orders on one side of a cut-off name their items"


def train_item_ranker(
    out: Path,
    fitted: FittedShop,
    items: TaskResult[None],
    past: FittedShop | None,
    tested: TaskResult[Backtest],
    settings: PredictionSettings,
    url_encoding: str,
) -> OutcomeTest:
    """Backtest the ways of ranking items, add their figures to the other predictions', and train the best."""
    with one_blas_thread():
        training = ItemTraining(fitted.shop, ItemViews.load(items), Intents.load(fitted.intents), settings)
        data, comparison = training.dataset(), None
        if past and not training.products.are_pages:
            intents = Intents.load(past.intents)
            earlier = ItemTraining(past.shop, ItemViews.of(past.shop, intents, url_encoding), intents, settings)
            comparison = _backtest(fitted.shop, earlier, settings)
        test, figures, _ = comparison or Comparison.untested(_TOO_FEW)
        test = test.replace(winner=EASE) if test.untested and data.too_small else test
        ranker = RANKERS[test.winner](data)
    np.savez(out / "ranker.npz", **ranker._asdict())
    pl.concat([read(tested / "backtest.parquet"), figures]).write_parquet(out / "backtest.parquet")
    return test


def _backtest(shop: Shop, training: ItemTraining, settings: PredictionSettings) -> Comparison | None:
    if len(training.shoppers.before_orders().order) < LEAST_ORDERS:
        return None
    products = training.products.with_new(pages := Pages.load(shop.all_pages))
    shoppers = Shoppers(shop, products, products.of_pages(pages), training.shoppers.intents, settings)
    future, moment = shoppers.moments()
    is_later = future.as_of > microseconds(training.shoppers.shop.as_of)
    future, moment = future.where(is_later), moment[is_later]
    if (orders := len(np.unique(future.order))) < LEAST_ORDERS:
        return None
    data, known = training.dataset(), training.statistics()
    found, wanted = shoppers.candidates(future, known), {}
    rankers = in_parallel(lambda fit: fit(data), RANKERS.values())
    for method, ranker in zip(RANKERS, rankers, strict=True):
        shown, _ = rank_items(found, ranker, known, _SHOWN)
        recall = holds(shoppers.baskets, future.order[:, None], shown).sum(axis=1) / shoppers.basket_sizes[future.order]
        wanted[method, RECALL] = metrics.accuracy(recall)
        for number in np.unique(moment):
            wanted[method, f"{RECALL}, {MOMENTS[number]}"] = metrics.accuracy(recall, moment == number)
    figures, winner, gains = compare("items", wanted, RECALL, future, settings.seed)
    return Comparison(OutcomeTest(winner=winner, orders=orders, gains=gains), figures)
