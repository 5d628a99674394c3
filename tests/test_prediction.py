import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from support import command, run, write
from topictrail import InputError, open_release, score_events
from topictrail.api.audience import build_audience
from topictrail.models.scorer import Scorer
from topictrail.prediction import measures
from topictrail.prediction.examples import DAY
from topictrail.prediction.predictor import gather_evidence
from topictrail.prediction.training import Course, Shop
from topictrail.settings import PredictionSettings, Selection
from topictrail.shop.intents import Intents
from topictrail.workspace.folder import Workspace


def figures(release, measure):
    return {row["method"]: row for row in release["backtest"].filter(measure=measure).to_dicts()}


def course_of(workspace, until, **settings):
    release = open_release(workspace)

    def folders(step):
        return [workspace / "cache" / name for name in release.state["cache"] if name.startswith(step)]

    shop = Shop(folders("split_sessions"), *folders("split_urls"), *folders("find_orders"), 1800 * 10**6)
    return Course(shop, PredictionSettings(**settings), until, Intents.load(release.path / "models/fit_intents"), None)


def test_exported_trees_predict_what_scikit_learn_does():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1003, 6)).astype(np.float32)
    model = HistGradientBoostingClassifier(max_depth=4, max_iter=30).fit(rows[:, [4, 1]], rows[:, 4] * rows[:, 1] > 0.2)
    np.testing.assert_allclose(
        Scorer.boosted(model, np.array([4, 1]), 6)(rows),
        model.predict_proba(rows[:, [4, 1]])[:, 1],
        atol=1e-5,
    )


def test_average_precision_is_scikit_learns():
    random = np.random.default_rng(0)
    scores, weights = random.random(500).round(1), random.random(500)
    outcome = random.random(500) < scores / 2
    assert measures.average_precision(scores, outcome)(weights) == pytest.approx(
        average_precision_score(outcome, scores, sample_weight=weights)
    )


def test_the_backtest_finds_the_planted_signal_and_the_winner_is_served(shop):
    release = open_release(shop)
    accuracy = figures(release, "top-1 accuracy")
    assert accuracy["topictrail"]["low"] > accuracy["last viewed"]["high"] > accuracy["commonest category"]["high"]
    assert {"most viewed", "last carted", "LDA", "topictrail without intents"} < set(accuracy)
    assert release.summary["prediction"]["served"]["category"] == max(
        accuracy, key=lambda name: accuracy[name]["value"]
    )
    assert (release["calibration"]["predicted"] - release["calibration"]["actual"]).abs().max() < 0.15


def test_shuffled_outcomes_give_chance_results(server, events, tmp_path):
    """Orders go to other visitors at other times, each just after an event, and their categories are shuffled."""
    browsing, orders = events.filter(pl.col("event") != "purchase"), events.filter(event="purchase")
    random = np.random.default_rng(0)
    moments = pl.Series(random.choice(browsing["timestamp"].to_physical(), 2500)).cast(browsing["timestamp"].dtype)
    shuffled = orders.sample(2500, with_replacement=True, seed=0).with_columns(
        user_id=browsing["user_id"].unique().sort().sample(2500, with_replacement=True, seed=1),
        timestamp=moments,
        order_id=None,
        url=None,
    )
    pl.concat([browsing, shuffled], how="vertical_relaxed").write_parquet(tmp_path / "shuffled.parquet")
    release = run(tmp_path / "shuffled.parquet", tmp_path / "w", intents=5)
    accuracy, rate = (
        figures(release, "top-1 accuracy"),
        release.summary["prediction"]["backtest"]["purchase"]["base_rate"],
    )
    assert accuracy["topictrail"]["value"] < accuracy["commonest category"]["high"]
    assert figures(release, "average precision")["topictrail"]["value"] < 1.3 * rate


def test_deleting_everything_after_a_cut_off_changes_no_score_as_of_it(shop, events):
    cut_off = events["timestamp"].median()
    whole, past = (
        score_events(table, shop, cut_off) for table in (events, events.filter(pl.col("timestamp") <= cut_off))
    )
    assert 1000 < len(whole) < 3000
    assert whole.equals(past)
    assert score_events(events, shop, events["timestamp"].max()).equals(open_release(shop)["scores"])


def test_training_sees_no_event_after_its_moment_and_no_open_window(shop, events):
    cut_off = int(events["timestamp"].to_physical().median())
    course = course_of(shop, cut_off)
    associations, lesson, _, taught = course.study()
    assert taught.as_of.max() <= cut_off - 7 * DAY
    assert 0 < lesson.outcome.sum() < len(lesson.outcome)
    assert course.sample.visits.evidence[course.choices.stop[course.choices.benchmark] - 1].all()

    future = course.history.time > cut_off
    scrambled = course.history._replace(
        page=np.where(future, 0, course.history.page).astype(np.int32),
        activities=course.history.activities * ~future.repeat(np.diff(course.history.entries)),
        time=course.history.time + future * DAY,
    )
    moments = course.purchases.where(course.purchases.as_of <= cut_off).moments
    first, second = (
        gather_evidence(course.lens, associations, past, moments, course.lens.mixes(past, moments))
        for past in (course.history, scrambled)
    )
    for left, right in zip(first, second, strict=True):
        np.testing.assert_array_equal(left, right)


def test_a_page_unlike_any_in_training_gets_a_modest_score(server, events, tmp_path):
    events.filter(pl.col("url") != "/").write_parquet(tmp_path / "events.parquet")
    run(tmp_path / "events.parquet", tmp_path / "w", intents=5)
    stranger = pl.DataFrame({"user_id": "new", "timestamp": "2026-03-03 10:00", "event": "view", "url": "/"})
    scores = score_events(stranger, tmp_path / "w").row(0, named=True)
    assert (scores["intent"], scores["purchase_probability"] < 0.1, scores["category_probability"] > 0.1) == (
        None,
        True,
        True,
    )


def test_a_bounded_sample_is_reweighted_to_the_whole(shop):
    sample = course_of(shop, 2**62, training_sample=3000).sample
    assert len(sample.visits.session_starts) < 1800
    assert sample.weights.sum() == pytest.approx(open_release(shop).summary["visitors"], rel=0.15)


def test_an_audience_is_ranked_filtered_and_keeps_its_holdout(shop, tmp_path):
    workspace, release = Workspace.at(shop), open_release(shop)
    everyone = build_audience(workspace, Selection())
    recent = release["orders"].filter(pl.col("time") > release["scores"]["as_of"].max() - pl.duration(days=7))
    assert set(everyone["visitor"]) == set(release["scores"]["visitor"]) - set(recent["visitor"])
    assert everyone["purchase_probability"].is_sorted(descending=True)
    assert 0.07 < everyone["holdout"].mean() < 0.13

    tents = build_audience(workspace, Selection(category="Tents", top=50, min_probability=0.001))
    assert (tents["category"].unique().item(), len(tents.join(everyone, on=["visitor", "holdout"]))) == (
        "tents",
        50,
    )
    for lines in (tents["visitor"].head(2), ["Name;User ID", *("Pat;" + tents["visitor"].head(2))]):
        rest = build_audience(workspace, Selection(category="tents", suppress=write(tmp_path / "no.csv", *lines)))
        assert rest["visitor"][0] == tents["visitor"][2]
    assert build_audience(workspace, Selection(intent=2))["intent"].unique().item() == 2
    with pytest.raises(InputError, match="The commonest are: tents"):
        build_audience(workspace, Selection(category="yachts"))


def test_exported_text_is_never_a_formula(shop, tmp_path):
    write(tmp_path / "new.csv", "user_id,timestamp,event,url", "=1+1,2026-03-03 10:00,view,/c/kayaks")
    assert command("score", tmp_path / "new.csv", "-w", shop, "--to", tmp_path / "scores.csv").returncode == 0
    assert pl.read_csv(tmp_path / "scores.csv").select("visitor", "category").rows() == [("'=1+1", "kayaks")]
