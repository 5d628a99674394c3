import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from topictrail.models.prediction import boosting


def test_boosted_trees_predict_what_scikit_learns_do():
    random = np.random.default_rng(0)
    rows, weight = random.integers(-5, 6, size=(5003, 6)).astype(np.float32), random.uniform(0.5, 2, 5003)
    outcome, columns = rows[:, 4] * rows[:, 1] + rows[:, 2] > random.normal(3, 5, 5003), np.array([4, 1, 2])
    peer = HistGradientBoostingClassifier(
        learning_rate=boosting.RATE,
        max_iter=boosting.TREES,
        max_depth=4,
        min_samples_leaf=boosting.LEAST_IN_A_LEAF,
        l2_regularization=boosting.RIDGE,
    ).fit(rows[:, columns], outcome, weight)
    ours = boosting.boost(rows, columns, outcome, weight, seed=0, share=1)
    np.testing.assert_allclose(ours.predict(rows), peer.predict_proba(rows[:, columns])[:, 1], atol=1e-4)
