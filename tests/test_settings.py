"""A workspace has one set of settings, and a run changes only those that it names."""

import pytest

from support import invoke, write
from topictrail import InputError, open_release, track_intents
from topictrail.cli.config import read_config
from topictrail.flows import shop as flow
from topictrail.settings import ShopSettings
from topictrail.workspace.folder import Workspace


def kept(workspace):
    return Workspace.at(workspace).settings(ShopSettings).model_dump(exclude_defaults=True)


def test_each_change_is_printed_and_kept_and_an_empty_value_takes_it_back(own_shop):
    done = invoke("run", "-w", own_shop, "--ignore-url", "zzz", "--history-days", "900", "--session-gap-minutes", "29")
    assert "session_gap_minutes: 30 to 29, kept for later runs" in done.stdout.splitlines()
    assert kept(own_shop) == {
        "intents": 5,
        "themes": 5,
        "ignore_url": "zzz",
        "history_days": 900,
        "session_gap_minutes": 29,
    }
    done = invoke("run", "-w", own_shop, "--ignore-url", "", "--history-days", "", "--session-gap-minutes", "30")
    assert 'ignore_url: "zzz" to none, kept for later runs' in done.stdout.splitlines()
    assert kept(own_shop) == {"intents": 5, "themes": 5}
    assert 'ignore_url: none to "zzz"' in invoke("rollback", "-w", own_shop).stdout
    assert kept(own_shop)["ignore_url"] == "zzz"


def test_the_form_python_and_the_terminal_share_one_cache(own_shop):
    """The form sends 30 where Python holds 30.0, and blanks for the fields that were not filled in."""
    form = {"session_gap_minutes": 30, "horizon_days": 7, "intents": None, "cart_url": "", "orders": [], "columns": {}}
    assert not flow.track_intents([], own_shop, form).is_new
    assert track_intents([], own_shop, session_gap_minutes=30.0).number == 1
    assert invoke("run", "-w", own_shop, "--session-gap-minutes", "30").stdout.startswith("Nothing new")
    assert kept(own_shop) == {"intents": 5, "themes": 5}
    assert flow.track_intents([], own_shop, {"keep_releases": 3}, reset=["themes"]).setting_changes == [
        'themes: 5 to "auto", kept for later runs',
        "keep_releases: 7 to 3, kept for later runs",
    ]
    assert open_release(own_shop).summary["since"]["settings"][1] == {"name": "keep_releases", "before": 7, "after": 3}


def test_a_table_of_settings_changes_key_by_key(own_shop, tmp_path):
    def names_after(*arguments):
        assert invoke("run", "-w", own_shop, *arguments).returncode == 0
        return kept(own_shop).get("event_names")

    config = write(tmp_path / "shop.toml", "[event_names]", 'Kauf = "purchase"')
    assert names_after("--config", config, "--event-names.fav", "cart") == {"Kauf": "purchase", "fav": "cart"}
    assert names_after("--event-names.fav", "", "--event-names.like", "view") == {"Kauf": "purchase", "like": "view"}
    assert names_after("--config", config, "--event-names", "") is None
    assert "needs a key and a value" in invoke("run", "-w", own_shop, "--event-names", "fav").stderr


def test_a_run_that_fails_keeps_no_setting(own_shop):
    with pytest.raises(InputError, match="matches no URL"):
        track_intents([], own_shop, purchase_url="nowhere", seed=3)
    assert kept(own_shop) == {"intents": 5, "themes": 5}


def test_paths_in_a_config_are_relative_to_it(tmp_path):
    config = write(tmp_path / "shop.toml", 'orders = "orders/*.csv"', 'catalogue = "c.csv"', 'ignore-url = ""')
    settings = ShopSettings(ignore_url="zzz").updated(read_config(config, ShopSettings))
    assert settings == ShopSettings(orders=[tmp_path / "orders/*.csv"], catalogue=tmp_path / "c.csv")
