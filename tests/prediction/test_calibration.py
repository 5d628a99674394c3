import numpy as np

from reference.calibration import platt
from topictrail.models.prediction.classifier import Classifier
from topictrail.prediction.calibration import calibrate, calibration_rows
from topictrail.prediction.datasets import Dataset
from topictrail.prediction.examples import DAY, Examples


def test_calibration_is_platts_and_brings_the_recent_rate_into_line():
    random = np.random.default_rng(0)
    rows, weight = random.normal(size=(20_000, 1)).astype(np.float32), random.uniform(1, 5, 20_000)
    outcome, recent = random.random(20_000) < 1 / (1 + np.exp(3 - 1.4 * rows[:, 0])), np.arange(20_000) > 5000
    too_high = Classifier.linear(np.array([1, -2]))
    chances = calibrate(too_high, Dataset(["x"], rows, outcome, weight, 0), recent).predict(rows)
    np.testing.assert_allclose(
        chances, platt(too_high.predict(rows).astype(float), outcome, weight, recent, 15), rtol=1e-3
    )
    assert abs(np.average(chances - outcome, weights=weight * recent)) < 0.003


def test_only_the_last_fourteen_days_whose_windows_have_no_gap_count():
    days = np.arange(33)
    examples = Examples(*[days] * 8)._replace(as_of=days * DAY, known_at=(days + 7) * DAY)
    events = np.repeat(np.delete(np.arange(40), 30), 100) * DAY
    assert days[calibration_rows(examples, events)].tolist() == [*range(12, 24), 31, 32]
