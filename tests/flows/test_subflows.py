"""The flows inside a user's own, on frames, and what a run leaves in Prefect's UI."""

import json
import os
import subprocess
import sys

from prefect import flow

from servers import api
from support import documents
from topictrail import open_release, track_intents, track_themes
from topictrail.report.wording import markdown

PROGRAM = """
import asyncio, polars as pl, topictrail
from prefect import flow, get_client

@flow
async def nightly():
    release = topictrail.track_themes(pl.read_csv("texts.csv"), "w")
    runs = get_client(sync_client=True).read_flow_runs()
    print(release.summary["documents"], sorted(bool(run.parent_task_run_id) for run in runs))

asyncio.run(nightly())
"""


def latest_runs(server, count):
    return (
        api(server)
        .post(
            "/flow_runs/filter",
            json={
                "sort": "START_TIME_DESC",
                "limit": count,
                "flow_runs": {"start_time": {"is_null_": False}, "name": {"like_": "mine"}},
            },
        )
        .json()
    )


def test_frames_of_events_orders_and_a_catalogue_run_as_a_subflow(server, events, tmp_path):
    rows = events.head(6000)
    orders = rows.filter(event="purchase").select("order_id", "revenue", item="category")
    frames = {
        "orders": orders,
        "catalogue": orders.select("item", category="item").unique(maintain_order=True),
        "intents": 3,
        "themes": 3,
    }

    @flow
    def nightly():
        return [track_intents(rows.drop("category", "revenue"), tmp_path / "mine", **frames).number for _ in range(2)]

    assert nightly() == [1, 1]
    runs = latest_runs(server, 2)
    assert [(run["name"], bool(run["parent_task_run_id"])) for run in runs] == [
        ("mine · nothing new", True),
        ("mine · release 1", True),
    ]
    release = track_intents([], tmp_path / "mine")
    assert (release.number, sorted(release["orders"]["category"])) == (1, sorted(orders["item"]))


def test_a_subflow_uses_its_parents_temporary_server(tmp_path):
    documents("tents", 30).write_csv(tmp_path / "texts.csv")
    alone = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    alone |= {
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
        "PREFECT_HOME": str(tmp_path / "home"),
    }
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert done.stdout == "30 [False, True]\n", done.stderr


def test_artifacts_are_keyed_by_workspace_and_a_killed_run_is_closed(server, tmp_path):
    texts, keys = documents("tents", 20), []
    for country in ("de", "fr"):
        track_themes(texts, workspace := tmp_path / country / "mine")
        (run,) = latest_runs(server, 1)
        made = api(server).post("/artifacts/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
        keys.append({each["key"]: each for each in made})
    assert not keys[0].keys() & keys[1].keys()
    (tasks,) = (json.loads(each["data"]) for key, each in keys[1].items() if key.startswith("tasks-"))
    places = [row["place and key"] for row in tasks if row["size"]]
    assert (len(places), all((workspace / place).is_dir() for place in places)) == (4, True)

    api(server).post(f"/flow_runs/{run['id']}/set_state", json={"state": {"type": "RUNNING"}, "force": True})
    unfinished = {"flow_run_id": run["id"], "task_key": "count", "dynamic_key": "0", "state": {"type": "PENDING"}}
    task = api(server).post("/task_runs/", json=unfinished).json()
    assert track_themes(texts, workspace).number == open_release(workspace).number == 1
    run, task = (api(server).get(path).json() for path in (f"/flow_runs/{run['id']}", f"/task_runs/{task['id']}"))
    assert (run["name"], run["state_type"], task["state_type"]) == ("mine · crashed", "CRASHED", "CRASHED")


def test_users_text_stays_text_in_markdown():
    assert markdown("![a](http://x.example)\n# <b>") == "\\!\\[a\\]\u2060(http:\u2060//x.example) \\# \\<b\\>"
