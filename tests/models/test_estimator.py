"""Both estimators follow scikit-learn's conventions."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from topictrail import IndependentTopicAnalysis, TopicTrackingModel

pytestmark = pytest.mark.parametrize("kind", [IndependentTopicAnalysis, TopicTrackingModel])
COUNTS = np.random.default_rng(0).poisson(0.05 + 2 * (np.arange(30) // 10 == np.arange(120)[:, None] % 3))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks_pass(kind):
    results = check_estimator(kind(), on_fail=None)
    assert len(results) > 40
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_pipelines_have_names_frames_and_a_score_that_prefers_the_planted_number(kind, tmp_path):
    frame = pl.DataFrame(COUNTS, [f"term{number}" for number in range(30)], orient="row")
    pipeline = make_pipeline(kind(3, random_state=0)).set_output(transform="polars")
    topics = pipeline.fit_transform(X=frame)
    assert (len(topics), topics.columns) == (120, [f"{kind.__name__.lower()}{number}" for number in range(3)])
    assert GridSearchCV(kind(random_state=0), {"n_topics": [1, 3]}, cv=2).fit(COUNTS).best_params_ == {"n_topics": 3}

    pipeline[0].partial_fit(frame.with_columns(later=1)).save(tmp_path / "model")
    assert kind.load(tmp_path / "model").feature_names_in_.tolist() == [*frame.columns, "later"]
    with pytest.raises(ValueError, match="feature names should match"):
        pipeline.transform(frame.with_columns(later=1).select(pl.all().name.suffix("x")))
