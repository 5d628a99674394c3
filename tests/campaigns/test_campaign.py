"""From choosing people to measuring what they bought."""

import json
import re
from datetime import timedelta

import polars as pl
import pytest

from support import everything_in, invoke, line, save, write
from topictrail import InputError, audience, measure, open_release, track_intents
from topictrail.upkeep.erasure import forget
from topictrail.upkeep.rollback import roll_back
from topictrail.workspace.folder import Workspace

NAME = "<b>Spring</b> /../ sale"


def test_each_campaign_has_its_own_holdout_drawn_after_every_filter(own_shop, tmp_path, capsys):
    visitors = open_release(own_shop)["scores"]["visitor"]
    contacts = pl.DataFrame({"user_id": visitors, "email": "zqzqz" + visitors + "@example.com"})
    contacts = contacts.with_columns(ok=pl.int_range(pl.len()) % 2)
    options = {"contacts": contacts, "consent": "ok", "top": 1000, "holdout": 0.2}
    eligible = set(audience(own_shop, **options)["visitor"])
    first, second = (audience(own_shop, campaign=name, **options) for name in ("one", "two"))
    assert (len(first), len(second), "holdout" in first) == (800, 800, False)
    held_out = [eligible - set(each["visitor"]) for each in (first, second)]
    assert (len(held_out[0]), 20 < len(held_out[0] & held_out[1]) < 60) == (200, True)
    assert "The smallest lift that this holdout could detect" in capsys.readouterr().out

    assert audience(own_shop, campaign="ONE", contacts=contacts, top=5).equals(first)
    withdrawn = contacts.with_columns(ok=pl.col("ok") * (pl.col("user_id") != first["visitor"][0]))
    hashed = audience(own_shop, tmp_path / "meta.csv", campaign="one", contacts=withdrawn, format="meta")
    assert (hashed.shape, measure(own_shop, "one")["treated"]["visitors"]) == ((799, 1), 800)
    assert b"zqzqz" not in everything_in(own_shop) + everything_in(tmp_path / "meta.csv")

    audience(own_shop, campaign="only a trial", dry_run=True)
    assert "of those that “two” is still holding out" in capsys.readouterr().out
    audience(own_shop, campaign="tiny", top=20)
    assert "This test is useless" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"no campaign 'three'. It has: one, tiny, two"):
        measure(own_shop, "three")


def test_a_campaign_is_measured_through_logins_history_rollback_and_erasure(own_shop, tmp_path):
    start = open_release(own_shop)["scores"]["as_of"].min()
    everyone = audience(own_shop, top=1000)["visitor"]
    treated = audience(own_shop, campaign=NAME, top=1000, holdout=0.5)["visitor"]
    holdout = everyone.filter(~everyone.is_in(treated.implode()))
    assert "no data yet" in measure(own_shop, NAME)["verdict"]

    def orders(visitors, days, **columns):
        rows = pl.DataFrame({"user_id": visitors, "timestamp": start + timedelta(days), "event": "purchase"} | columns)
        return rows.with_columns(order_id=pl.format("{}-{}", "user_id", pl.lit(days)), revenue=10.0 * days)

    # One was known by a cookie, and logs in to buy.
    bought = [orders(treated[:99], 1), orders(treated[:10], 2), orders(holdout[:30], 3), orders(holdout[30:40], 8)]
    login = pl.concat([orders(["zqzqz-user"], 1, device_id=treated[99]), orders(["zqzqz-user"], 2, device_id="other")])
    track_intents(save(pl.concat([*bought[:3], login], how="diagonal"), tmp_path / "1.parquet"), own_shop, force=True)
    result = json.loads(invoke("measure", NAME, "-w", own_shop, "--json").stdout)
    groups = {
        "treated": {"visitors": 500, "buyers": 100, "orders": 110, "revenue": 1200},
        "holdout": {"visitors": 500, "buyers": 30, "orders": 30, "revenue": 900},
    }
    assert result == result | groups | {"is_open": True}
    assert result["lift"]["low"] < result["lift"]["value"] == pytest.approx(0.14)
    assert re.match(r"The window is still open until .*added about 70 buyers .*20% .* against 6.0%", result["verdict"])

    settings = {"history_days": 3, "keep_releases": 2, "force": True}
    release = track_intents(save(bought[3], tmp_path / "2.parquet"), own_shop, **settings)
    result = measure(own_shop, NAME)
    assert (len(release["orders"]), result) == (
        10,
        result | groups | {"is_open": False, "missing_days": result["missing_days"]},
    )
    assert measure(own_shop, NAME, days=9)["holdout"]["buyers"] == 40
    page, artifacts = ((release.path / name).read_text("utf-8") for name in ("report.html", "artifacts.json"))
    assert ("&lt;b&gt;Spring" in page, result["verdict"] in page, NAME in page) == (True, True, False)
    assert json.loads(artifacts)["tables"]["campaigns"]["rows"][0]["campaign"].endswith(result["verdict"])

    track_intents([], own_shop, history_days=None)
    assert measure(own_shop, NAME)["treated"] == groups["treated"]
    roll_back(Workspace.at(own_shop), None, False)
    assert audience(own_shop, campaign=NAME)["visitor"].equals(treated)
    forget(Workspace.at(own_shop), ["zqzqz-user", holdout[0]])
    result = measure(own_shop, NAME)
    assert [(result[side]["visitors"], result[side]["buyers"]) for side in groups] == [(499, 99), (499, 29)]
    assert not [id for id in ("zqzqz-user", treated[99], holdout[0]) if f'"{id}"'.encode() in everything_in(own_shop)]


def test_those_who_deny_ad_storage_or_cannot_be_reached_are_left_out_and_counted(server, tmp_path, capsys):
    def event(device, minute, state, name="page_view", user=None):
        return json.dumps({
            "event_timestamp": 1_772_532_000_000_000 + minute * 60_000_000, "event_name": name, "event_params": [],
            "user_pseudo_id": device, "user_id": user, "privacy_info": {"ads_storage": state},
        })  # fmt: skip

    states = [
        *(event("refuses", 0, "Yes"), event("refuses", 1, "No", "scroll"), event("refuses", 2, "Unset")),
        *(event("relents", 1, "Yes"), event("relents", 0, "No"), event("silent", 0, None)),
        *(event("phone", 0, "Yes", user="zqzqz-ann"), event("phone", 90, "No", "user_engagement")),
    ]
    log = [line("10:00", "/a"), line("10:00", "/a", "198.51.100.2", extra=' "vid=0123456789abcdef"')]
    track_intents(
        [write(tmp_path / "ga4.jsonl", *states), write(tmp_path / "a.log", *log)], workspace := tmp_path / "w"
    )
    assert sorted(audience(workspace, campaign="a")["visitor"]) == ["0123456789abcdef", "relents", "silent"]
    said = capsys.readouterr().out
    assert ("Left out 1 who are known only by a pseudonym" in said, "Left out 2 who have denied" in said) == (
        True,
        True,
    )
    assert [len(audience(workspace, include_ad_refusals=each)) for each in (False, True)] == [4, 6]

    # A member logs in and then refuses elsewhere. A rollback undoes neither that, nor a no under the new id.
    later = [event("silent", 200, None, user="bob"), event("laptop", 300, "No", user="bob")]
    track_intents(write(tmp_path / "later.jsonl", *later), workspace)
    roll_back(Workspace.at(workspace), None, False)
    assert "silent" not in audience(workspace, campaign="a")["visitor"]
    contacts = pl.DataFrame({"user_id": ["silent", "bob", "relents"], "ok": ["yes", "no", "yes"]})
    assert list(audience(workspace, contacts=contacts, consent="ok", include_ad_refusals=True)["visitor"]) == [
        "relents"
    ]
    forget(Workspace.at(workspace), ["zqzqz-ann", "bob"])
    assert not re.search(b'zqzqz|"phone"|"bob"|"silent"', everything_in(workspace))
