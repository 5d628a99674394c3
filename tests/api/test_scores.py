import pandas as pd
import polars as pl

from support import ROOT
from topictrail import open_release, score_events, track_intents


def test_deleting_everything_after_a_cut_off_changes_no_score_as_of_it(shop, events):
    cut_off = events["timestamp"].median()
    whole, past = (
        score_events(table, shop, cut_off) for table in (events, events.filter(pl.col("timestamp") <= cut_off))
    )
    assert 1000 < len(whole) < 3000
    assert whole.equals(past)
    assert score_events(events, shop, events["timestamp"].max()).equals(open_release(shop)["scores"])


def test_a_page_unlike_any_in_training_gets_a_modest_score(server, events, tmp_path):
    events.filter(pl.col("url") != "/").write_parquet(tmp_path / "events.parquet")
    track_intents(tmp_path / "events.parquet", tmp_path / "w", intents=5)
    stranger = pl.DataFrame({"user_id": "new", "timestamp": "2026-03-03 10:00", "event": "view", "url": "/"})
    scores = score_events(stranger, tmp_path / "w").row(0, named=True)
    assert (scores["intent"], scores["purchase_probability"] < 0.1, scores["category_probability"] > 0.1) == (
        None,
        True,
        True,
    )


def test_a_standing_predictor_names_a_category_that_is_newer_than_it_is(shop):
    times = [f"2026-03-03 10:0{minute}" for minute in range(4)]
    visit = pl.DataFrame(
        {"user_id": "new", "timestamp": times, "event": ["view"] * 3 + ["cart"], "category": "Sledges"}
    )
    assert "Sledges" in score_events(visit, shop).select("category", "category_2", "category_3").row(0)


def test_pandas_frames_need_no_pyarrow_and_may_mix_types(server, tmp_path):
    case = ROOT / "tests/cases/shops/pandas-frames"
    track_intents(case / "views.csv", tmp_path / "w", orders=case / "invoices.csv")
    views = {
        "user_id": ["17001", "17002"],
        "timestamp": "2026-03-21 10:00",
        "event": "view",
        "url": ["/c/tents", "/c/stoves"],
    }
    plain = pd.DataFrame(views)
    mixed = plain.assign(
        StockCode=pd.Series([85123, "85123A"], dtype=object), timestamp=pd.to_datetime(plain["timestamp"], utc=True)
    )
    for frame in (plain, mixed):
        scores = score_events(frame, tmp_path / "w").sort("visitor")
        assert scores.select("visitor", "category").rows() == [("17001", "tents"), ("17002", "stoves")]
