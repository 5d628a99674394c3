"""The main flow, on a real Prefect server."""

import os
import shutil

import polars as pl
import pytest

import topictrail
from servers import api
from support import command, everything_in, line, same_tables, wait_for, write
from topictrail import InputError, open_release, simulator, track_intents
from topictrail.flows import shop as flow

TABLES = {
    "sessions": "visitor session start end events",
    "orders": "visitor order time category",
    "sequences": "sequence visitor step session",
    "session_intents": "sequence step session intent probability",
    "intents": "intent name share",
    "intent_terms": "intent step term probability",
    "themes": "theme name share",
    "theme_terms": "theme term weight",
    "document_themes": "document theme weight",
    "scores": "visitor as_of purchase_probability category category_probability intent",
}


def task_states(server, inputs, workspace, **settings):
    """What Prefect shows for each task of one run."""
    state = flow.track_intents([str(path) for path in inputs], workspace, settings, return_state=True)
    chosen = {"flow_runs": {"id": {"any_": [str(state.state_details.flow_run_id)]}}}

    def finished():
        tasks = [
            task
            for task in api(server).post("/task_runs/filter", json=chosen).json()
            if task["state_type"] == "COMPLETED"
        ]
        by_state = sorted(tasks, key=lambda task: task["state_name"] != "Cached")
        return len(tasks) == state.result().tasks and {
            task["name"].rsplit("-", 1)[0]: task["state_name"] for task in by_state
        }

    return wait_for(finished)


def rerun(states):
    return {name for name, state in states.items() if state != "Cached"} - {"show-artifacts"}


def test_a_release_has_the_public_tables_and_they_agree(shop, events):
    release = open_release(shop)
    for name, columns in TABLES.items():
        assert set(columns.split()) <= set(release[name].columns), name
    summary = release.summary
    assert summary["rows"] == {"read": len(events), "kept": release["sessions"]["events"].sum(), "dropped": {}}
    assert summary["visitors"] == len(release["scores"]) == events["user_id"].n_unique()
    assert summary["sessions"] == release["sessions"]["session"].n_unique() == len(release["document_themes"])
    assert 10 * summary["orders"] == len(release["sequences"]) == 10 * events["order_id"].count()
    assert len(release["session_intents"]) == release["sequences"]["session"].count()
    assert {name.split(",")[0] for name in release["intents"]["name"]} == set(simulator.section_names(5))
    assert release["intents"]["share"].sum() == pytest.approx(1)
    assert release["themes"]["share"].sum() == pytest.approx(release["document_themes"]["theme"].is_not_null().mean())


def test_steps_are_cached_until_their_input_or_setting_changes(server, events, tmp_path):
    log, workspace, few = tmp_path / "events.csv", tmp_path / "w", events.head(2000)
    few.write_csv(log)
    first = task_states(server, [log], workspace, intents=3)
    assert "Cached" not in first.values()
    assert {"split-sessions", "build-sequences", "pad-sequences", "split-urls", "fit-intents", "update-themes"} <= set(
        first
    )
    assert rerun(task_states(server, [log], workspace)) == set()
    assert open_release(workspace).number == 1

    after_intents = {
        "fit-intents",
        "label-sequences",
        "count-item-views",
        "train-predictor",
        "train-item-ranker",
        "fit-recommender",
        "index-histories",
        "score-visitors",
        "describe-sessions",
        "tabulate-funnel",
        "find-trends",
        "describe-journeys",
        "publish",
    }
    assert rerun(task_states(server, [log], workspace, intents=4)) == after_intents
    events.head(2100).write_csv(log)
    assert rerun(task_states(server, [log], workspace)) == set(first) - {
        "read-catalogue",
        "fit-intents",
        "backtest",
        "train-predictor",
        "train-item-ranker",
        "show-artifacts",
    } | {"measure-fit"}
    assert open_release(workspace).summary["intents"] == 4


def test_a_change_to_a_query_is_a_cache_miss(own_shop, tmp_path):
    package = shutil.copytree(topictrail.__path__[0], tmp_path / "edited" / "topictrail")
    (package / "sql/orders.sql").write_text(
        (package / "sql/orders.sql").read_text().replace("sum(revenue)", "2 * sum(revenue)")
    )
    before = open_release(own_shop)["orders"]["revenue"].sum()
    assert (
        command("run", "-w", own_shop, env=os.environ | {"PYTHONPATH": str(package.parent)}, cwd=tmp_path).returncode
        == 0
    )
    assert open_release(own_shop)["orders"]["revenue"].sum() == 2 * before


def test_logs_and_an_orders_file_give_what_the_event_table_gives_in_any_partitions(shop, simulation, tmp_path):
    logs, orders = simulator.write_logs(simulation, tmp_path, days_in_a_file=21)
    with orders.open("a") as file:
        file.write("Z9,2026-01-20 10:00,tents,5\n")
    rules = {
        "purchase_url": simulator.PURCHASE_URL,
        "cart_url": simulator.CART_URL,
        "orders": [str(orders)],
        "intents": 5,
        "themes": 5,
    }
    release, other = (
        track_intents(logs, tmp_path / "w", **rules),
        track_intents(logs, tmp_path / "other", partitions=4, **rules),
    )
    assert release["orders"].drop("visitor").equals(open_release(shop)["orders"].drop("visitor"))
    assert release["unmatched_orders"]["order"].to_list() == ["Z9"]
    assert release.summary["rows"]["dropped"].keys() == {"asset", "crawler"}
    assert len(release.dropped_rows()) == sum(release.summary["rows"]["dropped"].values())
    # Pseudonyms differ between workspaces. Nothing else may.
    assert not set(release["scores"]["visitor"]) & set(other["scores"]["visitor"])
    same_tables(release, other, "intent_terms")


def test_a_log_without_orders_gets_themes_and_keeps_no_secret(server, tmp_path):
    private = [
        "/account?email=pat%40example.com",
        "/s?q=pat%40example.com",
        "/reset?token=k9x7q2",
        "/password-reset/k9x7q2",
        "/u/pat@example.com",
    ]
    lines = [
        line(f"{10 + number // 60}:{number % 60:02}", url)
        for number, url in enumerate(private + [f"/c/{n % 7}/{n % 3}" for n in range(600)])
    ]
    done = command(
        "run",
        write(tmp_path / "access.log", *lines, line("09:00", "/tents", agent="Mozilla/5.0 (Other)")),
        "-w",
        tmp_path / "w",
        "--force",
        "--least-visitors",
        1,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "no intents" in done.stdout
    assert "one address makes nearly all the traffic" in done.stdout
    assert len(open_release(tmp_path / "w")["themes"])
    stored = everything_in(tmp_path / "w") + done.stdout.encode() + everything_in(os.environ["PREFECT_HOME"])
    assert not [secret for secret in (b"pat%40", b"pat@", b"k9x7q2", b"198.51.100") if secret in stored]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (None, {}, "bad.log: no such file"),
        (bytes(range(256)) * 40, {}, "bad.log: "),
        (line("10:00", "/a").encode(), {"purchase_url": "nowhere"}, "'nowhere' matches no URL"),
        (line("10:00", "/a").encode(), {"intents": 1000}, "more than the data can bear"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_release(own_shop, tmp_path, content, settings, message):
    if content is not None:
        (tmp_path / "bad.log").write_bytes(content)
    before = everything_in(own_shop / "releases")
    with pytest.raises(InputError, match=message):
        track_intents(tmp_path / "bad.log", own_shop, **settings)
    assert (open_release(own_shop).number, everything_in(own_shop / "releases")) == (1, before)


@pytest.mark.parametrize(
    "rows",
    [
        ["a,2026-03-03 10:00,purchase,"],
        ["a,2026-03-03 10:00,view,/tents", "a,2026-03-03 10:01,view,/skis", "a,2026-03-03 10:02,purchase,"],
    ],
)
def test_the_smallest_shops_get_a_release_that_says_what_it_cannot_know(server, tmp_path, rows):
    release = track_intents(
        write(tmp_path / "e.csv", "user_id,timestamp,event,url", *rows), tmp_path / "w", partitions=2
    )
    assert (len(release["scores"]), len(release["sequences"]), len(release["backtest"])) == (1, 10, 0)
    assert "untested" in (release.path / "report.html").read_text("utf-8")


def test_the_papers_settings_run_too(own_shop):
    release = track_intents(
        [], own_shop, method="gibbs", dummy_tokens=3, intents=7, rotation="paper", weighting="paper"
    )
    assert "(dummy session)" in release["intent_terms"].filter(pl.col("probability") > 0.5)["term"]
