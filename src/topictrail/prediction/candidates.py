"""Every way of predicting that the backtest compares. Each yields a Classifier, so whichever wins can be served."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from topictrail.models.prediction.boosting import boost
from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.features import RFM_FEATURES
from topictrail.prediction.datasets import Dataset
from topictrail.prediction.features import ABSENCE_FEATURES, CATEGORY_FEATURES, PURCHASE_FEATURES
from topictrail.workspace.summary import CART_RULE

FULL, NO_INTENTS, LDA = "topictrail", "topictrail without intents", "LDA"


def base_rate(data: Dataset) -> Classifier:
    rate = (data.weight @ data.outcome + 0.5) / (data.weight.sum() + 1)
    return Classifier.linear(np.append(np.zeros(len(data.names)), logit(rate)))


def logistic(data: Dataset, names: Sequence[str]) -> Classifier:
    columns = data.columns(names)
    return _logistic(data, np.eye(len(data.names))[:, columns])


def boosted(data: Dataset, names: Sequence[str]) -> Classifier:
    if data.too_small:
        return base_rate(data)
    return boost(data.rows, data.columns(names), data.outcome, data.relative_weight, data.seed)


def blend(data: Dataset, names: Sequence[str]) -> Classifier:
    """Average boosted trees, which find interactions, with a logistic regression, which is steadier on few orders."""
    return boosted(data, names).blended(logistic(data, names), 0.5)


def purchase_blend(data: Dataset, names: Sequence[str]) -> Classifier:
    """Blend in a model of the pages seen, because cart and visit counts shift with the season and with tracking."""
    steady = ["pages_seen", "distinct_activities", "events_since_purchase", "hours_idle", *ABSENCE_FEATURES]
    return blend(data, names).blended(logistic(data, steady), 0.4)


def rule(data: Dataset, name: str) -> Classifier:
    """Rank by one feature, and ties by popularity."""
    direction = np.zeros((len(data.names), 1))
    direction[data.names.index("popularity")] = 1e-3 if name == "intent" else 0.25
    direction[data.names.index(name)] = 1
    return in_order_of(data, direction)


def latest_cart(data: Dataset) -> Classifier:
    """Rank by how lately a visitor carted or began checkout, and those who did neither by how lately they came."""
    direction = np.zeros((len(data.names), 1))
    direction[data.columns(["hours_since_cart_or_checkout", "hours_idle"]), 0] = -1, -1e-3
    return in_order_of(data, direction)


def in_order_of(data: Dataset, direction: np.ndarray) -> Classifier:
    """Learn only the probabilities of a (features, 1) combination of features, so that its order stands."""
    classifier = _logistic(data, direction)
    if classifier.weights[:-1] @ direction[:, 0] > 0:
        return classifier
    return Classifier.linear(np.append(direction, base_rate(data).weights[-1]))


def _logistic(data: Dataset, directions: np.ndarray) -> Classifier:
    """Fit a logistic regression on (features, inputs) combinations of the features."""
    if data.too_small:
        return base_rate(data)
    inputs = data.rows @ directions
    centre, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    model = LogisticRegression(alpha=1 / 0.3, solver="newton-cholesky", tol=1e-6)
    model.fit((inputs - centre) / scale, data.outcome, data.relative_weight)
    slopes = model.coef_[0] / scale
    return Classifier.linear(np.append(directions @ slopes, model.intercept_[0] - slopes @ centre), data.rows)


def without_intents(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.startswith("intent")]


Candidate = Callable[[Dataset], Classifier]
PURCHASE: dict[str, Candidate] = {
    FULL: partial(purchase_blend, names=PURCHASE_FEATURES),
    NO_INTENTS: partial(purchase_blend, names=without_intents(PURCHASE_FEATURES)),
    "recency and frequency, logistic": partial(logistic, names=RFM_FEATURES),
    "recency and frequency, boosted": partial(boosted, names=RFM_FEATURES),
    CART_RULE: latest_cart,
}
CATEGORY: dict[str, Candidate] = {
    FULL: partial(blend, names=CATEGORY_FEATURES),
    NO_INTENTS: partial(blend, names=without_intents(CATEGORY_FEATURES)),
    "commonest category": partial(rule, name="popularity"),
    "last viewed": partial(rule, name="last_viewed"),
    "most viewed": partial(rule, name="most_viewed"),
    "last carted": partial(rule, name="last_carted"),
    LDA: partial(rule, name="intent"),
}
