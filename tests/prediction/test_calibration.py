import numpy as np

from reference.calibration import platt
from topictrail.models.prediction.classifier import Classifier
from topictrail.prediction.calibration import calibrate, calibration_rows
from topictrail.prediction.datasets import Dataset
from topictrail.prediction.examples import DAY, Examples

NAMES = ["x", "weeks_idle", "months_idle"]
TOO_HIGH = Classifier.linear(np.array([1, 0, 0, -2]))


def dataset(days_idle):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(size=len(days_idle)), np.log1p(days_idle / 7), np.log1p(days_idle / 30)])
    outcome = random.random(len(rows)) < 1 / (1 + np.exp(3 - 1.4 * rows[:, 0] + days_idle / 30))
    return Dataset(NAMES, rows.astype(np.float32), outcome, random.uniform(1, 5, len(rows)), 0)


def test_calibration_is_platts_and_brings_the_recent_rate_into_line():
    (_, rows, outcome, weight, _), recent = (data := dataset(np.zeros(20_000))), np.arange(20_000) > 5000
    chances = calibrate(TOO_HIGH, data, recent).predict(rows)
    np.testing.assert_allclose(
        chances, platt(TOO_HIGH.predict(rows).astype(float), outcome, weight, recent, 15), rtol=1e-3
    )
    assert abs(np.average(chances - outcome, weights=weight * recent)) < 0.003


def test_the_lapsed_are_not_overestimated():
    data = dataset(idle := np.arange(40_000) % 90.0)
    chances = calibrate(TOO_HIGH, data, idle >= 0).predict(data.rows)
    for part in (idle <= 30, idle > 30):
        assert 0.9 < chances[part].sum() / data.outcome[part].sum() < 1.1


def test_only_the_last_fourteen_days_count_and_only_if_their_windows_have_no_gap():
    days = np.arange(33)
    examples = Examples(*[days] * 8)._replace(as_of=days * DAY, known_at=(days + 7) * DAY)
    events = np.repeat(np.delete(np.arange(40), 30), 100) * DAY
    assert days[calibration_rows(examples, events)].tolist() == [*range(19, 24), 31, 32]
