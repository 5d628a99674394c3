import json

import polars as pl

from support import command, later, save
from topictrail import open_release, track_intents
from topictrail.workspace.folder import Workspace


def test_rollback_keeps_what_was_read_unless_told_to_discard_it(own_shop, events, tmp_path):
    more = track_intents(save(later(events).head(500), tmp_path / "more.parquet"), own_shop).summary["rows"]
    (tmp_path / "more.parquet").unlink()
    assert command("rollback", "-w", own_shop).returncode == 0
    assert open_release(own_shop).number == 1
    assert track_intents([], own_shop).summary["rows"] == more
    Workspace.at(own_shop).roll_back(1, discard=True)
    assert track_intents([], own_shop).summary["rows"]["read"] == len(events)


def test_a_history_window_and_pruning_bound_the_disk(server, events, tmp_path):
    sizes = []
    for number in range(4):
        night = later(events.head(1500), 6 * number).with_columns(pl.col("user_id", "order_id") + str(number))
        release = track_intents(
            save(night, tmp_path / "night.parquet"), tmp_path / "w", history_days=30, keep_releases=1, intents=3
        )
        sizes.append([len(list((tmp_path / "w" / folder).iterdir())) for folder in ("store", "cache", "releases")])
    assert sizes[1] == sizes[3]
    assert release.summary["rows"] == {"read": 6000, "kept": 1500, "dropped": {"outside the history window": 4500}}


def test_a_newer_format_is_refused(own_shop):
    marker = own_shop / "workspace.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"format": 99}))
    done = command("run", "-w", own_shop)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "newer topictrail" in done.stderr
