import polars as pl

from support import everything_in, save
from topictrail import score_events, track_intents
from topictrail.api.erasure import forget
from topictrail.workspace.folder import Workspace


def test_a_forgotten_visitor_is_nowhere_and_stays_away(server, events, tmp_path):
    mine = pl.col("user_id") == "u7"
    renamed = events.with_columns(
        user_id=pl.when(mine & (pl.col("event") != "search")).then(pl.lit("erase-me")).when(~mine).then("user_id"),
        device_id=pl.when(mine).then(pl.lit("erased-phone")),
        order_id=pl.col("order_id").replace("A7", "erased-order"),
    )
    workspace, marks = tmp_path / "w", (b"erase-me", b"erased-phone", b"erased-order")
    track_intents(save(renamed, tmp_path / "a.parquet"), workspace, intents=4)
    track_intents([], workspace, intents=5)
    assert all(mark in everything_in(workspace) for mark in marks)
    assert forget(Workspace.at(workspace), ["erase-me"]) == len(events.filter(mine))
    assert not [mark for mark in marks if mark in everything_in(workspace)]

    release = track_intents(save(renamed.reverse(), tmp_path / "again.parquet"), workspace)
    assert not [mark for mark in marks if mark in everything_in(workspace)]
    assert release.summary["refits"] == dict.fromkeys(["intents", "themes", "predictor"], "a visitor was erased")
    assert release.summary["visitors"] == events["user_id"].n_unique() - 1 == len(score_events(renamed, workspace))
