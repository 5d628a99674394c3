import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from benchmarks.preparation import prepare
from benchmarks.table5 import table5
from topictrail import TopicTrackingModel, simulator


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Visits so short that one alone often misleads, and intents that sometimes change."""
    shop = simulator.SimulatedShop(
        visitors=4000, buyers=4000, intents=6, days=400, buyer_sessions=7, buyer_pages=5, focus=0.55, persistence=0.8
    )
    simulation, path = simulator.simulate(shop), tmp_path_factory.mktemp("planted") / "events.parquet"
    simulator.event_table(simulation).write_parquet(path)
    return simulation, prepare(path, keep_activities="reviews")


@pytest.fixture(scope="module")
def steps():
    random = np.random.default_rng(0)
    return [csr_array(random.poisson(0.2, (700, 500)) * (random.random((700, 1)) < real)) for real in (0, 0.3, 1)]


@pytest.mark.parametrize("method", ["cvb0", "gibbs"])
def test_planted_intents_and_their_drift_are_recovered(planted, method):
    simulation, shop = planted
    _, steps, terms = shop.for_intents
    model = TopicTrackingModel(6, method, random_state=0).fit(steps)
    sections = [terms.index_of(name) for name in simulator.section_names(6)]
    planted_as = model.components_[-1][:, sections].argmax(axis=1)
    assert sorted(planted_as) == list(range(6))

    found = shop.sequences.with_columns(found=planted_as[model.transform(steps).argmax(axis=2).T.ravel()])
    truth = simulation.sessions.select(
        "intent", visitor=pl.format("u{}", "visitor"), step=(10 - pl.col("steps_left")).cast(pl.Int32)
    )
    both = found.drop_nulls("session").join(truth, on=["visitor", "step"])
    assert (both["found"] == both["intent"]).mean() > 0.8
    reviews = model.components_[:, :, terms.index_of("reviews")].mean(axis=1)
    assert reviews[9] > 1.5 * reviews[8] > 1.5 * reviews[5]


def test_tracking_predicts_the_purchase_better_than_either_lda(planted):
    accuracy = dict(table5(planted[1], 6, splits=5).filter(step=10).select("method", "accuracy").rows())
    assert accuracy["TTM"] > max(accuracy["LDA(all)"], accuracy["LDA(last)"]) + 0.01
    assert accuracy["LDA(last)"] > 2 * accuracy["commonest category"]


@pytest.mark.parametrize("method", ["cvb0", "gibbs"])
def test_threads_and_spilling_do_not_change_the_result(steps, method):
    options = [{"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 5, "state_mb": 0}]
    first, *others = (TopicTrackingModel(12, method, 7, 0, random_state=4, **option).fit(steps) for option in options)
    for other in others:
        np.testing.assert_array_equal(first.components_, other.components_)
        np.testing.assert_array_equal(first.transform(steps), other.transform(steps))
    assert not np.array_equal(first.components_, clone(first).set_params(random_state=5).fit(steps).components_)


def test_rows_are_distributions_and_a_dummy_keeps_the_mix_before_it(steps):
    model = TopicTrackingModel(5, max_iter=4, tol=0, random_state=0).fit(steps)
    mixes = model.transform([steps[2], steps[0], steps[1]])
    assert (model.components_.shape, mixes.shape, model.n_iter_.tolist()) == ((3, 5, 500), (3, 700, 5), [0, 4, 4])
    np.testing.assert_allclose(model.components_.sum(axis=2), 1, rtol=1e-4)
    np.testing.assert_allclose(mixes.sum(axis=2), 1, rtol=1e-4)
    np.testing.assert_array_equal(mixes[0], mixes[1])
    assert model.components_.min() > 0


def test_a_saved_model_carries_on_as_the_original_does(steps, tmp_path):
    model = TopicTrackingModel(5, max_iter=4, tol=0, random_state=0).fit(steps[1:])
    model.save(tmp_path / "model")
    wider = csr_array(np.hstack([steps[2].toarray(), np.ones((700, 1))]))
    loaded = TopicTrackingModel.load(tmp_path / "model").partial_fit(wider)
    np.testing.assert_array_equal(loaded.components_, model.partial_fit(wider).components_)
    assert loaded.components_.shape == (3, 5, 501)
    assert loaded.components_[-1, :, -1].max() > loaded.components_[-1, :, :-1].mean()


def test_it_stops_early_or_warns_that_it_could_not(steps):
    assert TopicTrackingModel(5, random_state=0).fit(steps[2:]).n_iter_[0] < 100
    with pytest.warns(ConvergenceWarning):
        TopicTrackingModel(5, max_iter=2, random_state=0).fit(steps[2:])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([np.ones((3, 3)), np.ones((3, 4))], "same shape"),
        ([-np.ones((3, 3))], "negative"),
        ([np.full((3, 3), np.nan)], "NaN"),
        ([np.zeros((3, 3))], "empty"),
    ],
)
def test_bad_counts_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        TopicTrackingModel(2).fit(given)
