import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from topictrail.prediction import metrics


def test_average_precision_is_scikit_learns():
    random = np.random.default_rng(0)
    scores, weights = random.random(500).round(1), random.random(500)
    outcome = random.random(500) < scores / 2
    assert metrics.average_precision(scores, outcome)(weights) == pytest.approx(
        average_precision_score(outcome, scores, sample_weight=weights)
    )
