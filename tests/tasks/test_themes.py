import polars as pl

from support import save
from topictrail import open_release, track_intents


def test_a_refit_gives_a_thin_start_all_its_themes(server, shop, events, tmp_path):
    assert (
        track_intents(save(events.head(3), tmp_path / "thin.parquet"), tmp_path / "w", themes=5).summary["themes"] < 5
    )
    release = track_intents(save(events, tmp_path / "all.parquet"), tmp_path / "w", refit=True)
    assert sorted(release["themes"]["name"]) == sorted(open_release(shop)["themes"]["name"])


def test_small_corrections_add_up_to_a_refit(server, events, tmp_path):
    marks = pl.Series(["&x=a", "&x=b"] + [""] * 141).gather(pl.int_range(len(events), eager=True) % 143)
    marked = events.with_columns(pl.when(event="purchase").then("url").otherwise(pl.col("url") + marks))
    track_intents(save(marked, tmp_path / "e.parquet"), tmp_path / "w", intents=5, themes=5)
    refits = [track_intents([], tmp_path / "w", ignore_url=pattern).summary["refits"] for pattern in ("x=a", "x=[ab]")]
    assert ["themes" in each for each in refits] == [False, True]
