"""A workspace that takes data night after night."""

import gzip
import json
import shutil
from datetime import timedelta

import polars as pl
import pytest

from support import command, everything_in, line, run, same_tables, write
from topictrail import InputError, open_release, score_events
from topictrail.api.erasure import forget
from topictrail.report.publishing import name_topic
from topictrail.readers import files
from topictrail.shop import intents
from topictrail.workspace.folder import Workspace


def later(events, weeks=6):
    """The same shop, with new visitors, some weeks on."""
    return events.with_columns(pl.col("user_id", "order_id") + "-later", pl.col("timestamp") + timedelta(weeks=weeks))


def save(table, path):
    table.write_parquet(path)
    return path


def test_growing_rotated_and_late_logs_count_each_line_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 200)
    logs, workspace = tmp_path / "logs", tmp_path / "w"
    logs.mkdir()
    lines = [
        line("10:00", "/tents"),
        line("10:00", "/tents"),
        line("10:01", "/stoves"),
        line("10:41", "/mats"),
    ]
    write(logs / "access.log", *lines[:3], lines[3][:50], end="")
    first = run(logs, workspace)
    assert first.summary["rows"] == {"read": 4, "kept": 3, "dropped": {"unparsed": 1}}

    write(logs / "access.log.1.gz", *lines)
    write(logs / "access.log", end="")
    second = run(logs, workspace)
    assert (second.summary["rows"], second.summary["sessions"]) == ({"read": 4, "kept": 4, "dropped": {}}, 2)
    assert second.store.batches()[0][1].key == first.store.batches()[0][1].key

    (logs / "access.log.1.gz").rename(logs / "access.log.2.gz")
    assert run(logs, workspace).summary["rows"] == second.summary["rows"]
    (logs / "access.log.2.gz").unlink()
    write(logs / "other-server.log", line("10:20", "/late"))
    assert run(logs, workspace)["sessions"]["events"].to_list() == [5]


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
        releases.append(run(path, tmp_path / "w", intents=5, themes=5))
    same_tables(releases[-1], open_release(shop), "sessions", "orders", "sequences")
    both = releases[1]["session_intents"].join(releases[2]["session_intents"], on=["sequence", "session"])
    assert (both["intent"] == both["intent_right"]).mean() > 0.9
    added = [release.summary["changes"]["themes"]["added"] for release in releases]
    assert 0.99 * releases[-1].summary["sessions"] < sum(added) <= releases[-1].summary["sessions"]


def test_a_night_that_reuses_the_last_equals_one_that_has_no_cache(server, events, tmp_path):
    """The window drops a batch, a file brings new pages, and late events and an order reach old visitors."""
    time, late = pl.col("timestamp"), pl.col("user_id").str.ends_with("77") & (pl.col("event") != "view")
    start, end = events["timestamp"].min() + timedelta(hours=12), events["timestamp"].max() - timedelta(1)
    first = [save(events.filter(time < start), tmp_path / "a.parquet")]
    first += [save(events.filter(time.is_between(start, end), ~late), tmp_path / "b.parquet")]
    before = run(first, tmp_path / "w", intents=5, history_days=41, training_sample=4000, partitions=2)
    cold = shutil.copytree(tmp_path / "w", tmp_path / "cold", symlinks=True, ignore=shutil.ignore_patterns("cache"))
    news = events.filter((time > end) | late).with_columns(pl.col("url").str.replace("reviews", "new-reviews"))
    night, plain = (run(save(news, tmp_path / "c.parquet"), workspace) for workspace in (tmp_path / "w", cold))
    assert len(night.store.batches()) == 2
    assert night.model("train_predictor").key == before.model("train_predictor").key
    same_tables(night, plain, "sessions", "session_intents", "intent_terms", "document_themes", "scores")


def test_a_standing_predictor_is_trained_again_for_a_new_category_or_much_growth(own_shop, events, tmp_path):
    def trained(name, rows):
        return run(save(rows, tmp_path / name), own_shop).summary["prediction"]["trained_as_of"]

    def visitors(suffix, minutes):
        moved = events["timestamp"].max() + timedelta(minutes=minutes)
        order = events.filter(event="purchase").head(1).with_columns(timestamp=moved)
        return order.with_columns(pl.col("user_id", "order_id") + suffix)

    first = run([], own_shop, training_sample=4000).summary["prediction"]["trained_as_of"]
    assert trained("a.parquet", visitors("a", 1)) == first
    second = trained("b.parquet", visitors("b", 2).with_columns(category=pl.lit("sledges")))
    crowd = events.filter(pl.col("user_id").str.contains("[12]$")).with_columns(pl.col("user_id", "order_id") + "c")
    assert first < second < trained("c.parquet", crowd.vstack(visitors("c", 3)))


def test_a_corrected_orders_file_and_a_finished_line_reach_a_standing_predictors_scores(server, events, tmp_path):
    bought = events.filter(event="purchase").select("order_id", "category")
    bought.with_columns(pl.col("category").shift(1, fill_value="tents")).write_csv(orders := tmp_path / "orders.csv")
    last = events.head(1).with_columns(user_id=pl.lit("cut"), event=pl.lit("view"), url=pl.lit("/c/boots"))
    text = events.vstack(last).select("user_id", "timestamp", "event", "order_id", "url").write_csv()
    (log := tmp_path / "events.csv").write_text(text.removesuffix("boots\n"))
    wrong = run(log, tmp_path / "w", intents=5, training_sample=4000, orders=[str(orders)])
    bought.write_csv(orders)
    right = run(log, tmp_path / "w")
    assert right.model("train_predictor").key != wrong.model("train_predictor").key
    log.write_text(text)
    finished = run(log, tmp_path / "w")
    assert finished.model("train_predictor").key == right.model("train_predictor").key
    intents = [release["scores"].filter(visitor="cut")["intent"].item() for release in (right, finished)]
    assert intents == [None, finished["intents"].filter(pl.col("name").str.starts_with("boots"))["intent"].item()]


def test_a_relaunched_site_gets_new_intents(own_shop, events, tmp_path):
    relaunched = later(events, 12).with_columns(pl.col("url").str.replace_all(r"([a-z]{3,})([^a-z=]|$)", "new${1}${2}"))
    release = run(save(relaunched, tmp_path / "e.parquet"), own_shop, history_days=50)
    assert release["intents"]["name"].n_unique() == len(release.summary["since"]["intents"]["born"]) == 5


def test_a_young_shop_gains_intents_while_nine_in_ten_sessions_keep_theirs(server, events, tmp_path):
    releases = [
        run(save(events.filter(pl.col("timestamp").dt.ordinal_day() < day), tmp_path / "e.parquet"), tmp_path / "w")
        for day in (12, 25)
    ]
    assert releases[0].summary["intents"] < releases[1].summary["intents"]
    both = releases[0]["session_intents"].join(releases[1]["session_intents"], on=["sequence", "session"])
    assert 0.9 <= (both["intent"] == both["intent_right"]).mean() < 1
    assert releases[1].summary["changes"]["intents"]["waiting"] > 0
    assert run([], tmp_path / "w", refit=True).summary["changes"]["intents"]["waiting"] == 0


def test_a_large_shop_carries_on_from_a_sample_and_keeps_what_the_rest_taught(own_shop, events, tmp_path, monkeypatch):
    monkeypatch.setattr(intents, "_NIGHTLY_PAIRS", 3000)
    before, after = open_release(own_shop), run(save(later(events).head(300), tmp_path / "e.parquet"), own_shop)
    assert after.summary["since"]["intents"]["agreement"] > 0.995
    assert after.summary["since"]["intents"]["waiting"] == 0
    assert len(after["session_intents"]) == after["sequences"]["session"].count() >= len(before["session_intents"])


def test_ids_and_names_survive_a_refit_and_retired_ids_never_return(own_shop):
    workspace = Workspace.at(own_shop)
    tents = open_release(own_shop)["intents"].filter(pl.col("name").str.starts_with("tents"))["intent"].item()
    name_topic(workspace, "intent", tents, "Camping")
    refitted = run([], own_shop, refit=True, seed=7)
    assert refitted["intents"].filter(name="Camping", intent=tents)["suggested_name"].item().startswith("tents")
    assert refitted.summary["since"]["intents"]["agreement"] > 0.95

    retired = run([], own_shop, intents=3).summary["since"]["intents"]["retired"]
    grown = run([], own_shop, intents=5)
    assert len(retired) == 2
    assert grown.summary["since"]["intents"]["born"] == [5, 6]
    assert grown["intent_history"].filter(change="retired")["id"].to_list() == retired


def test_the_backtest_waits_until_it_is_due(own_shop, events, tmp_path):
    def tested(days):
        soon = later(events).filter(pl.col("timestamp") < events["timestamp"].max() + timedelta(days))
        return run(save(soon, tmp_path / f"{days}.parquet"), own_shop).summary["prediction"]["backtest"]["as_of"]

    first = open_release(own_shop).summary["prediction"]["backtest"]["as_of"]
    assert tested(2) == first < tested(8)


def test_vanished_orders_and_a_collapsed_parse_rate_stop_the_run(own_shop, events, tmp_path):
    quiet = save(later(events).filter(pl.col("event") != "purchase"), tmp_path / "quiet.parquet")
    with pytest.raises(InputError, match=r"quiet\.parquet: no orders in .* --force"):
        run(quiet, own_shop)
    with pytest.raises(InputError, match=r"changed\.log: 40% of the new rows cannot be parsed"):
        run(write(tmp_path / "changed.log", *[line("10:00", "/a")] * 180, *["new format"] * 120), own_shop)
    assert open_release(own_shop).number == 1
    assert run(quiet, own_shop, force=True).number == 2


def test_rollback_keeps_what_was_read_unless_told_to_discard_it(own_shop, events, tmp_path):
    more = run(save(later(events).head(500), tmp_path / "more.parquet"), own_shop).summary["rows"]
    (tmp_path / "more.parquet").unlink()
    assert command("rollback", "-w", own_shop).returncode == 0
    assert open_release(own_shop).number == 1
    assert run([], own_shop).summary["rows"] == more
    Workspace.at(own_shop).roll_back(1, discard=True)
    assert run([], own_shop).summary["rows"]["read"] == len(events)


def test_a_history_window_and_pruning_bound_the_disk(server, events, tmp_path):
    sizes = []
    for number in range(4):
        night = later(events.head(1500), 6 * number).with_columns(pl.col("user_id", "order_id") + str(number))
        release = run(
            save(night, tmp_path / "night.parquet"),
            tmp_path / "w",
            history_days=30,
            keep_releases=1,
            intents=3,
        )
        sizes.append([len(list((tmp_path / "w" / folder).iterdir())) for folder in ("store", "cache", "releases")])
    assert sizes[1] == sizes[3]
    assert release.summary["rows"] == {
        "read": 6000,
        "kept": 1500,
        "dropped": {"outside the history window": 4500},
    }


def test_a_forgotten_visitor_is_nowhere_and_stays_away(server, events, tmp_path):
    mine = pl.col("user_id") == "u7"
    renamed = events.with_columns(
        user_id=pl.when(mine & (pl.col("event") != "search")).then(pl.lit("erase-me")).when(~mine).then("user_id"),
        device_id=pl.when(mine).then(pl.lit("erased-phone")),
        order_id=pl.col("order_id").replace("A7", "erased-order"),
    )
    workspace, marks = tmp_path / "w", (b"erase-me", b"erased-phone", b"erased-order")
    run(save(renamed, tmp_path / "a.parquet"), workspace, intents=4)
    run([], workspace, intents=5)
    assert all(mark in everything_in(workspace) for mark in marks)
    assert forget(Workspace.at(workspace), ["erase-me"]) == len(events.filter(mine))
    assert not [mark for mark in marks if mark in everything_in(workspace)]

    release = run(save(renamed.reverse(), tmp_path / "again.parquet"), workspace)
    assert not [mark for mark in marks if mark in everything_in(workspace)]
    assert release.summary["visitors"] == events["user_id"].n_unique() - 1 == len(score_events(renamed, workspace))


def test_one_wrong_clock_does_not_expire_a_small_shops_history(server, events, tmp_path):
    stray = events.head(1).with_columns(pl.col("timestamp") + timedelta(3650))
    release = run(save(pl.concat([events.head(150), stray]), tmp_path / "e.parquet"), tmp_path / "w", history_days=90)
    assert (release.summary["rows"]["kept"], release.summary["as_of"][:4]) == (151, "2026")


def test_a_newer_format_is_refused(own_shop):
    marker = own_shop / "workspace.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"format": 99}))
    done = command("run", "-w", own_shop)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "newer topictrail" in done.stderr
