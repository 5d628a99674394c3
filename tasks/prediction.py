"""The prediction stage: score with the standing predictor, or backtest and train it again first."""

from dataclasses import replace
from datetime import timedelta

from topictrail.live.histories import index_histories
from topictrail.prediction.backtest import backtest, choose_cut_off
from topictrail.prediction.datasets import FittedShop
from topictrail.prediction.predictor import score_visitors
from topictrail.prediction.training import train_predictor
from topictrail.recommendation.backtest import train_item_ranker
from topictrail.recommendation.training import fit_recommender
from topictrail.recommendation.views import count_item_views
from topictrail.settings import IntentSettings, PredictionSettings, ShopSettings
from topictrail.shop.intents import fit_intents
from topictrail.shop.preparation import Shop, prepare
from topictrail.shop.snapshots import Snapshot, drift_since
from topictrail.tasks.run import Run
from topictrail.tasks.themes import fit_session_themes
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.policy import FIRST_FIT
from topictrail.workspace.store import Store
from topictrail.workspace.summary import Backtest, OutcomeTest, Prediction


def predict(run: Run[ShopSettings], store: Store, fitted: FittedShop, snapshot: TaskResult[Snapshot]) -> Prediction:
    shop, settings = fitted.shop, run.settings.part(PredictionSettings)
    model, data = run.standing("predictor", Prediction), run.standing("predictor-data", Snapshot)
    tested, ranker = run.standing("backtest", Backtest), run.standing("item-ranker", OutcomeTest)
    sizes = ["sessions", "orders", "categorised_orders"]
    drift = drift_since(data, snapshot, sizes, corrected=["orders", "events", "buyers"])
    due = timedelta(run.settings.backtest_every_days)
    is_due = bool(data and data.record != snapshot.record and abs(shop.as_of - data.record.as_of) >= due)
    drift = replace(drift, upgraded=drift.upgraded or not ranker, new_intents="intents" in run.refits)
    views = run(count_item_views, shop, fitted.intents, run.settings.url_encoding)
    if run.reason_to_fit("predictor", replace(drift, backtest_due=is_due)):
        tested = run(backtest, shop, past := _fit_at_cut_off(run, store, shop), settings)
        model, data = run(train_predictor, fitted, tested, settings), snapshot
        ranker = run(train_item_ranker, fitted, views, past, tested, settings, run.settings.url_encoding)
    assert model and data and tested and ranker
    recommender = run(fit_recommender, shop, fitted.intents, views, ranker, settings)
    run.models |= {"predictor": model, "predictor-data": data, "backtest": tested, "item-ranker": ranker}
    run.models |= {"recommender": recommender, "histories": run(index_histories, shop, model, recommender)}
    run.add_tables([tested], "calibration")
    run.add_tables([ranker], "backtest")
    run.add_tables(run.map(score_visitors, shop.partitions, shop.all_pages, model, shop.as_of), "scores")
    served, items = model.record.served | {"items": ranker.record.winner}, ranker.record
    return model.record.replace(served=served, backtest=model.record.backtest.replace(items=items))


def _fit_at_cut_off(run: Run[ShopSettings], store: Store, shop: Shop) -> FittedShop | None:
    """Prepare and fit the shop as a first run at the backtest's cut-off would have, by the same tasks and settings."""
    if (cut_off := choose_cut_off(shop, run.settings)) is None:
        return None
    with run.temporarily():
        past = prepare(run, run.workspace.store, store, run.settings, until=cut_off)
    intents = run(fit_intents, past, run.settings.part(IntentSettings), None, FIRST_FIT, 0, run.settings.memory_gb)
    return FittedShop(past, intents, fit_session_themes(run, past, None, FIRST_FIT))
