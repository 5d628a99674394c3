"""A workspace that takes files night after night."""

import gzip
from datetime import timedelta

import polars as pl
import pytest

from support import line, same_tables, save, write
from topictrail import open_release, track_intents
from topictrail.readers import files
from topictrail.workspace.release import Release


def test_growing_rotated_and_late_logs_count_each_line_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 200)
    logs, workspace = tmp_path / "logs", tmp_path / "w"
    logs.mkdir()
    lines = [line("10:00", "/tents"), line("10:00", "/tents"), line("10:01", "/stoves"), line("10:41", "/mats")]
    write(logs / "access.log", *lines[:3], lines[3][:50], end="")
    first = track_intents(logs, workspace)
    assert first.summary["rows"] == {"read": 4, "kept": 3, "dropped": {"unparsed": 1}}

    write(logs / "access.log.1.gz", *lines)
    write(logs / "access.log", end="")
    second = track_intents(logs, workspace)
    assert (second.summary["rows"], second.summary["sessions"]) == ({"read": 4, "kept": 4, "dropped": {}}, 2)
    assert len({Release(release.path).state.store.batches()[0][1].key for release in (first, second)}) == 1

    (logs / "access.log.1.gz").rename(logs / "access.log.2.gz")
    assert track_intents(logs, workspace).summary["rows"] == second.summary["rows"]
    (logs / "access.log.2.gz").unlink()
    write(logs / "other-server.log", line("10:20", "/late"))
    assert track_intents(logs, workspace)["sessions"]["events"].to_list() == [5]


def test_nights_with_late_and_repeated_files_equal_one_run(shop, events, tmp_path):
    day = pl.col("timestamp").dt.ordinal_day()
    straggler = pl.int_range(pl.len()) % 7 == 0
    nights = [
        events.filter(day < 30, ~straggler),
        events.filter(day.is_between(27, 40)),
        events.filter((day > 40) | straggler),
    ]
    releases = []
    for number, night in enumerate(nights):
        (path := tmp_path / f"{number}.csv.gz").write_bytes(gzip.compress(night.write_csv().encode()))
        releases.append(track_intents(path, tmp_path / "w", intents=5, themes=5))
    same_tables(releases[-1], open_release(shop), "sessions", "orders", "sequences", apart_from="intent")
    both = releases[1]["session_intents"].join(releases[2]["session_intents"], on=["sequence", "session"])
    assert (both["intent"] == both["intent_right"]).mean() > 0.9
    added = [
        releases[0].summary["sessions"],
        *(release.summary["since"]["themes"]["added"] for release in releases[1:]),
    ]
    assert 0.99 * releases[-1].summary["sessions"] < sum(added) < 1.001 * releases[-1].summary["sessions"]


@pytest.mark.parametrize(("rows", "strays"), [(150, 1), (14_000, 6)])
def test_a_wrong_clock_does_not_move_the_present_or_expire_history(server, events, tmp_path, rows, strays):
    stray = events.head(strays).with_columns(pl.col("timestamp") + timedelta(26_700))
    path = save(pl.concat([events.head(rows), stray]), tmp_path / "e.parquet")
    summary = track_intents(path, tmp_path / "w", history_days=90).summary
    assert (summary["rows"]["kept"], summary["as_of"][:4]) == (rows + strays, "2026")
