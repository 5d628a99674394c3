import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from topictrail.models.prediction.classifier import Classifier


def test_exported_trees_predict_what_scikit_learn_does():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1003, 6)).astype(np.float32)
    model = HistGradientBoostingClassifier(max_depth=4, max_iter=30).fit(rows[:, [4, 1]], rows[:, 4] * rows[:, 1] > 0.2)
    np.testing.assert_allclose(
        Classifier.from_boosting(model, np.array([4, 1]), 6).predict(rows),
        model.predict_proba(rows[:, [4, 1]])[:, 1],
        atol=1e-5,
    )
