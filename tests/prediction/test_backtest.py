import numpy as np
import polars as pl

from support import save
from topictrail import open_release, track_intents


def figures(release, measure):
    return {row["method"]: row for row in release["backtest"].filter(measure=measure).to_dicts()}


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
    release = track_intents(tmp_path / "shuffled.parquet", tmp_path / "w", intents=5)
    accuracy, rate = (
        figures(release, "top-1 accuracy"),
        release.summary["prediction"]["backtest"]["purchase"]["base_rate"],
    )
    assert accuracy["topictrail"]["value"] < accuracy["commonest category"]["high"]
    assert figures(release, "average precision")["topictrail"]["value"] < 1.3 * rate


def test_the_backtest_fits_what_a_run_at_its_cut_off_would_serve(server, events, tmp_path):
    settings = {"intents": 4, "method": "gibbs", "dummy_tokens": 2, "themes": 3, "rotation": "paper"}
    whole = track_intents(save(events, tmp_path / "all.parquet"), tmp_path / "all", **settings)
    cut_off = pl.lit(whole.summary["prediction"]["backtest"]["cut_off"]).str.to_datetime(time_zone="UTC")
    past = save(events.filter(pl.col("timestamp") <= cut_off), tmp_path / "past.parquet")
    then = track_intents(past, tmp_path / "past", **settings)

    def leading(terms, topic):
        return sorted(terms.group_by(topic).agg(pl.col("term").first())["term"])

    for task, topic in (("fit_intents", "intent"), ("update_themes", "theme")):
        fits = [pl.read_parquet(path) for path in (tmp_path / "all").glob(f"cache/{task}-*/{topic}_terms.parquet")]
        (tested,) = [terms for terms in fits if not terms.equals(whole[f"{topic}_terms"])]
        assert leading(tested, topic) == leading(then[f"{topic}_terms"], topic)
