"""Train the predictor that is served."""

from pathlib import Path

from topictrail.models.prediction.classifier import Classifier
from topictrail.models.threads import in_parallel, one_blas_thread
from topictrail.prediction import candidates
from topictrail.prediction.calibration import calibrate, calibration_rows
from topictrail.prediction.datasets import FittedShop, TrainingData, TrainingSets
from topictrail.prediction.order_values import fit_order_values
from topictrail.prediction.predictor import Predictor
from topictrail.settings import PredictionSettings
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.summary import Backtest, Prediction, TrainingSample


def train_predictor(
    out: Path, fitted: FittedShop, tested: TaskResult[Backtest], settings: PredictionSettings
) -> Prediction:
    """Train the backtest's winners on everything known."""
    data = TrainingData(fitted, settings)
    for_purchase, for_category = tested.record.purchase.winner, tested.record.category.winner
    with one_blas_thread():
        encodings, purchase, category, _ = sets = data.training_sets()
        if as_lda := for_category == candidates.LDA:
            by_lda, _, category, _ = data.training_sets(as_lda=True)
            encodings = encodings._replace(category_by_intent=by_lda.category_by_intent)
        if category.too_small:
            for_category = "last viewed"
        fits = [
            lambda: purchase_classifier(for_purchase, data, sets),
            lambda: candidates.CATEGORY[for_category](category),
        ]
        buying, choosing = in_parallel(lambda fit: fit(), fits)
    if purchase.too_small:
        # No window has closed on enough purchases. The open ones give a floor, which is all there is to give.
        for_purchase, seen = "the rate so far", data.purchases
        buying = candidates.base_rate(purchase._replace(outcome=seen.order >= 0, weight=seen.weight))
    values = fit_order_values(read(fitted.shop.orders / "orders.parquet"), data.encoder.categories)
    Predictor(data.encoder, encodings, buying, choosing, values, as_lda).save(out)
    return Prediction(
        served={"purchase": for_purchase, "category": for_category},
        sample=TrainingSample(visitors=len(data.sample.weights), moments=len(purchase.rows)),
        trained_as_of=fitted.shop.as_of,
        horizon_days=settings.horizon_days,
        backtest=tested.record,
    )


def purchase_classifier(method: str, data: TrainingData, sets: TrainingSets) -> Classifier:
    """Train one of the `candidates.PURCHASE`, and calibrate it."""
    classifier = candidates.PURCHASE[method](sets.purchase)
    if sets.purchase.too_small:
        return classifier
    return calibrate(classifier, sets.purchase, calibration_rows(sets.purchase_examples, data.sample.events.time))
