"""Intents stand from night to night, until the policy gives a reason."""

import shutil
from itertools import pairwise

import polars as pl

from support import changes, later, save, write
from topictrail import open_release, simulator, track_intents
from topictrail.api.naming import name_topic
from topictrail.workspace.folder import Workspace


def changed(before, after):
    both = before["session_intents"].join(after["session_intents"], on=["sequence", "session"])
    return both.filter(pl.col("intent") != pl.col("intent_right"))


def test_a_session_changes_its_intent_only_at_an_announced_refit_and_every_move_is_listed(server, events, tmp_path):
    """A thin first night, then ever larger ones."""
    day, path = pl.col("timestamp").dt.ordinal_day(), tmp_path / "e.parquet"
    nights = [track_intents(save(events.filter(day < last), path), tmp_path / "w") for last in (8, 20, 22, 40, 42)]
    assert ["intents" in release.summary["refits"] for release in nights] == [False, True, False, True, False]
    for before, after in pairwise(nights):
        moves, is_refit = changed(before, after), after.summary["since"]["intents"]["refit"]
        listed = after["topic_moves"].filter(kind="intent").drop("kind")
        assert sorted(listed.rows()) == sorted(
            moves.unique("session", keep="first").group_by("intent", "intent_right").len().rows()
        )
        assert ("The intents were refitted, because sessions have grown" in changes(after)) == is_refit
        if not is_refit:
            revenue = before["intents"].join(after["intents"], on="intent")
            assert (len(moves), (revenue["revenue_right"] >= revenue["revenue"]).all()) == (0, True)
    assert {name.split(",")[0] for name in nights[-1]["intents"]["name"]} == set(simulator.section_names(5))


def test_twins_from_a_thin_first_night_separate(server, events, tmp_path):
    """At first there is one subject, for five intents."""
    buyers = events.filter(event="purchase", category="tents")["user_id"].head(8).implode()
    thin = events.filter(pl.col("user_id").is_in(buyers), pl.col("url").str.contains("tents|checkout"))
    first = track_intents(save(thin, tmp_path / "thin.parquet"), tmp_path / "w", intents=5)
    assert first["intents"]["name"].n_unique() == 5
    grown = track_intents(save(events, tmp_path / "all.parquet"), tmp_path / "w")["intents"]
    assert {name.split(",")[0] for name in grown["name"]} == set(simulator.section_names(5))
    assert grown["orders"].min() > 0.1 * grown["orders"].sum()


def test_a_refit_says_by_name_which_intents_gained_and_retired(own_shop):
    for intent in range(5):
        name_topic(Workspace.at(own_shop), "intent", intent, f"Mine {intent}")
    release = track_intents([], own_shop, intents=4)
    (retired,), (_, source, target, _) = release.summary["since"]["intents"]["retired"], release["topic_moves"].row(0)
    assert source == retired
    assert "The intents were refitted, because the setting intents changed." in changes(release)
    assert f"Intents that gained sessions: “Mine {target}” (+" in changes(release)
    assert f"Retired intents: “Mine {retired}”." in changes(release)


def test_new_pages_that_fit_badly_call_for_a_refit_before_the_shop_has_grown_much(own_shop, events, tmp_path):
    soon = later(events).head(4000)
    relaunched = soon.with_columns(pl.col("url").str.replace_all(r"([a-z]{3,})([^a-z=]|$)", "new${1}${2}"))
    copy = shutil.copytree(own_shop, tmp_path / "copy", symlinks=True)
    assert "intents" not in track_intents(save(soon, tmp_path / "same.parquet"), copy).summary["refits"]
    assert (
        "new sessions fit"
        in track_intents(save(relaunched, tmp_path / "new.parquet"), own_shop).summary["refits"]["intents"]
    )


def test_a_catalogue_that_changes_old_pages_is_a_correction(own_shop, tmp_path):
    catalogue = write(tmp_path / "catalogue.csv", "url,category", "/nowhere,gifts")
    assert track_intents([], own_shop, catalogue=catalogue).summary["refits"] == {
        "predictor": "the setting catalogue changed"
    }
    write(catalogue, "url,category", "/p/tents,shelter")
    assert track_intents([], own_shop).summary["refits"]["intents"] == "stored events were corrected or removed"


def test_a_relaunched_site_gets_new_intents(own_shop, events, tmp_path):
    relaunched = later(events, 12).with_columns(pl.col("url").str.replace_all(r"([a-z]{3,})([^a-z=]|$)", "new${1}${2}"))
    release = track_intents(save(relaunched, tmp_path / "e.parquet"), own_shop, history_days=50)
    assert release["intents"]["name"].n_unique() == len(release.summary["since"]["intents"]["born"]) == 5


def test_ids_and_names_survive_a_refit_and_retired_ids_never_return(own_shop):
    workspace = Workspace.at(own_shop)
    tents = open_release(own_shop)["intents"].filter(pl.col("name").str.starts_with("tents"))["intent"].item()
    name_topic(workspace, "intent", tents, "Camping")
    refitted = track_intents([], own_shop, refit=True, seed=7)
    assert refitted["intents"].filter(name="Camping", intent=tents)["suggested_name"].item().startswith("tents")
    assert refitted.summary["since"]["intents"]["agreement"] > 0.95

    retired = track_intents([], own_shop, intents=3).summary["since"]["intents"]["retired"]
    grown = track_intents([], own_shop, intents=5)
    assert len(retired) == 2
    assert grown.summary["since"]["intents"]["born"] == [5, 6]
    assert grown["intent_history"].filter(change="retired")["id"].to_list() == retired
