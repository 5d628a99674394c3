"""The predictor stands from night to night, until the policy gives a reason."""

import shutil
from datetime import timedelta

import polars as pl
from polars.testing import assert_frame_equal

from support import changes, later, same_tables, save
from topictrail import open_release, score_events, track_intents


def test_the_backtest_waits_until_it_is_due(own_shop, events, tmp_path):
    def tested(days):
        soon = later(events).filter(pl.col("timestamp") < events["timestamp"].max() + timedelta(days))
        return track_intents(save(soon, tmp_path / f"{days}.parquet"), own_shop).summary["prediction"]["backtest"][
            "as_of"
        ]

    first = open_release(own_shop).summary["prediction"]["backtest"]["as_of"]
    assert tested(2) == first < tested(8)


def test_corrected_orders_reach_the_backtest_and_the_served_model(server, events, tmp_path):
    bought = events.filter(event="purchase").select("order_id", "category")
    bought.with_columns(pl.col("category").shuffle(0)).write_csv(orders := tmp_path / "orders.csv")
    log = save(events.drop("category"), tmp_path / "events.parquet")

    def accuracy(release):
        served = release.summary["prediction"]["served"]["category"]
        return release["backtest"].filter(method=served, measure="top-1 accuracy")["value"].item()

    wrong = track_intents(log, tmp_path / "w", intents=5, orders=orders)
    bought.write_csv(orders)
    right = track_intents(log, tmp_path / "w")
    assert right.summary["refits"] == {"predictor": "stored orders were corrected or removed"}
    assert accuracy(wrong) < 0.4 < 0.85 < accuracy(right)
    fresh = track_intents(log, tmp_path / "fresh", intents=5, orders=orders)
    for name in ("scores", "backtest"):  # Not to the last digit: the themes, which are a feature, have had an update.
        assert_frame_equal(right[name], fresh[name], check_row_order=False, rel_tol=1e-3)

    bought.with_columns(
        pl.col("category").shift(1, fill_value="sledges").head(1).append(pl.col("category").slice(1))
    ).write_csv(orders)
    assert list(track_intents(log, tmp_path / "w").summary["refits"]) == ["predictor"]


def test_an_ordinary_night_fits_nothing_and_equals_one_without_the_cache(own_shop, events, tmp_path):
    """Late events reach old visitors, and a few new ones come."""
    before = open_release(own_shop)
    soon = later(events).filter(pl.col("timestamp") < events["timestamp"].max() + timedelta(1))
    late = events.filter(event="view").gather_every(500).with_columns(url=pl.lit("/c/boots/new"))
    cold = shutil.copytree(own_shop, tmp_path / "cold", symlinks=True, ignore=shutil.ignore_patterns("cache"))
    night, plain = (track_intents(save(soon.vstack(late), tmp_path / "e.parquet"), path) for path in (own_shop, cold))
    assert (night.summary["refits"], night.summary["prediction"]) == ({}, before.summary["prediction"])
    assert night.summary["since"]["themes"]["added"] > 0
    assert "refit" not in changes(night)
    same_tables(night, plain, "sessions", "session_intents", "intent_terms", "document_themes", "scores")
    assert night["scores"].equals(score_events(pl.concat([events, soon, late]), own_shop, soon["timestamp"].max()))


def test_orders_that_move_to_other_buyers_refit_but_a_login_does_not(server, events, tmp_path):
    bought = events.filter(event="purchase").select("order_id", "user_id", "timestamp", "category")
    bought.write_csv(orders := tmp_path / "orders.csv")
    views = events.filter(pl.col("event") != "purchase").rename({"user_id": "device_id"})
    track_intents(save(views, tmp_path / "views.parquet"), tmp_path / "w", intents=5, orders=orders)
    login = views.tail(1).with_columns(device_id=pl.lit("u2999"), user_id=pl.lit("pat"))
    assert track_intents(save(login, tmp_path / "login.parquet"), tmp_path / "w").summary["refits"] == {}

    elsewhere = views.sample(len(bought), seed=0).select("timestamp", user_id="device_id")
    bought.with_columns(elsewhere).write_csv(orders)
    assert track_intents([], tmp_path / "w").summary["refits"] == {
        "intents": "past orders have other buyers or times",
        "predictor": "stored orders were corrected or removed",
    }
