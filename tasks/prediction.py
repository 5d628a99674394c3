"""The prediction stage: score with the standing predictor, or backtest and train it again first."""

from dataclasses import replace
from datetime import timedelta

from topictrail.prediction.backtest import backtest, choose_cut_off
from topictrail.prediction.datasets import FittedShop
from topictrail.prediction.predictor import score_visitors
from topictrail.prediction.training import train_predictor
from topictrail.settings import IntentSettings, PredictionSettings, ShopSettings
from topictrail.shop.intents import fit_intents
from topictrail.shop.preparation import Shop, prepare
from topictrail.shop.snapshots import Snapshot, drift_since
from topictrail.tasks.run import Run
from topictrail.tasks.themes import fit_session_themes
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.policy import FIRST_FIT
from topictrail.workspace.store import Store
from topictrail.workspace.summary import Backtest, Prediction


def predict(
    run: Run[ShopSettings], store: Store, fitted: FittedShop, snapshot: TaskResult[Snapshot]
) -> TaskResult[Prediction]:
    shop, settings = fitted.shop, run.settings.part(PredictionSettings)
    model, data = run.standing("predictor", Prediction), run.standing("predictor-data", Snapshot)
    tested = run.standing("backtest", Backtest)
    sizes = ["sessions", "orders", "categorised_orders"]
    drift = drift_since(data, snapshot, sizes, corrected=["orders", "events", "buyers"])
    due = timedelta(run.settings.backtest_every_days)
    is_due = bool(data and data.record != snapshot.record and abs(shop.as_of - data.record.as_of) >= due)
    if run.reason_to_fit("predictor", replace(drift, new_intents="intents" in run.refits, backtest_due=is_due)):
        tested = run(backtest, shop, _fit_at_cut_off(run, store, shop), settings)
        model, data = run(train_predictor, fitted, tested, settings), snapshot
    assert model and data and tested
    run.models |= {"predictor": model, "predictor-data": data, "backtest": tested}
    run.add_tables([tested], "backtest", "calibration")
    run.add_tables(run.map(score_visitors, shop.partitions, shop.all_pages, model, shop.as_of), "scores")
    return model


def _fit_at_cut_off(run: Run[ShopSettings], store: Store, shop: Shop) -> FittedShop | None:
    """Prepare and fit the shop as a first run at the backtest's cut-off would have, by the same tasks and settings."""
    if (cut_off := choose_cut_off(shop, run.settings)) is None:
        return None
    past = prepare(run, run.workspace.store, store, run.settings, until=cut_off)
    intents = run(fit_intents, past, run.settings.part(IntentSettings), None, FIRST_FIT, 0, run.settings.memory_gb)
    return FittedShop(past, intents, fit_session_themes(run, past, None, FIRST_FIT))
