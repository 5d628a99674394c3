"""Deployments on a real Prefect server, and its UI in a real browser."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from support import ROOT, documents, wait_for, write
from topictrail import open_release, track_intents
from topictrail.flows.deployments import scheduled_inputs
from topictrail.settings import DocumentSettings, ShopSettings, read_config
from topictrail.workspace.folder import Schedule, Workspace


@contextmanager
def background(*arguments, **options):
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            for child in [*psutil.Process(process.pid).children(recursive=True), process]:
                child.send_signal(signal.SIGKILL)


def runs(server, deployment, *states):
    chosen = {"deployments": {"name": {"any_": [deployment]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
    return httpx.post(f"{server}/flow_runs/filter", json=chosen).json()


@pytest.fixture(scope="module")
def served(server, events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    events.head(3000).write_csv(folder / "events.csv")
    documents("tents", 40).write_csv(folder / "reviews.csv")
    track_intents(folder / "events.csv", folder / "shop", session_gap_minutes=10, intents=4, cart_url="wrong")
    arguments = [
        "events.csv",
        "--config",
        write(folder / "shop.toml", "session_gap_minutes = 30"),
        "-w",
        "shop",
        "--cron",
        "0 0 1 1 *",
        "--documents",
        "reviews.csv",
        "--documents-cron",
        "* * * * *",
    ]
    with background("topictrail", "schedule", *arguments, cwd=folder):
        yield (folder, wait_for(lambda: httpx.get(f"{server}/deployments/name/track-intents/shop").json().get("id")))


def test_a_run_from_the_uis_form_finishes_and_shows_its_artifacts(server, served, browser):
    folder, deployment = served
    site = server.removesuffix("/api")
    with browser(viewport={"width": 1400, "height": 1000}) as page:
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())
        page.goto(f"{site}/v2/deployments/deployment/{deployment}/run")
        page.get_by_text("The sessions in a sequence, after padding.").wait_for()
        page.get_by_role("spinbutton", name="Steps").fill("6")
        page.get_by_role("button", name="Submit").click()
        page.wait_for_url("**tab=Runs")
        (finished,) = wait_for(lambda: runs(server, "shop", "COMPLETED", "FAILED", "CRASHED"), 180)
        release = open_release(folder / "shop")
        assert release["sequences"]["step"].max() == 6
        assert {change["name"] for change in release.summary["since"]["settings"]} == {"steps", "session_gap_minutes"}

        def artifact(key):
            page.goto(f"{site}/v2/runs/flow-run/{finished['id']}")
            page.get_by_role("tab", name="Artifacts").click()
            page.get_by_role("heading", name=key, exact=True).click()

        artifact("intents")
        page.get_by_role("cell", name=release["intents"].sort("share")["name"][-1], exact=True).first.wait_for()
        artifact("ledger")
        page.get_by_role("cell", name="3000").first.wait_for()
        artifact("intent-shares")
        assert (
            page.get_by_alt_text("Intent shares by step").evaluate(
                "picture => picture.decode().then(() => picture.width)"
            )
            > 100
        )


def test_the_schedule_keeps_its_config_in_the_workspace_and_never_undoes_a_correction(server, served):
    folder, deployment = served

    def settings_after(**parameters):
        started = (
            httpx.post(f"{server}/deployments/{deployment}/create_flow_run", json={"parameters": parameters})
            .raise_for_status()
            .json()
        )
        wait_for(lambda: started["id"] in [run["id"] for run in runs(server, "shop", "COMPLETED")], 180)
        return Workspace.at(folder / "shop").published().state.settings

    assert httpx.get(f"{server}/deployments/{deployment}").json()["parameters"]["settings"] == {}
    corrected = settings_after(settings={"cart_url": "^/cart/add", "intents": 5})
    assert (corrected.session_gap_minutes, corrected.cart_url, corrected.intents) == (30, "^/cart/add", 5)
    release = open_release(folder / "shop").number
    assert (settings_after(), open_release(folder / "shop").number) == (corrected, release)


def test_one_off_files_never_become_the_scheduled_input(server, events, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    events.head(300).write_csv(logs / "events.csv")
    events.slice(300, 20).write_csv(tmp_path / "one-file.csv")
    for inputs in (logs, tmp_path / "one-file.csv"):
        track_intents(inputs, tmp_path / "w")
    workspace = Workspace.at(tmp_path / "w")
    assert [scheduled_inputs(workspace, [], from_runs) for from_runs in (True, False)] == [[str(logs)], []]
    workspace.write(Schedule(inputs=["/logs/*.gz"]))
    assert scheduled_inputs(workspace, [], True) == ["/logs/*.gz"]


def test_a_scheduled_run_fires(server, served):
    (first, *_) = wait_for(lambda: runs(server, "shop-documents", "COMPLETED"), 180)
    assert first["auto_scheduled"]
    assert open_release(served[0] / "shop-documents").summary["documents"] == 40


def test_the_work_pool_definitions_deploy_and_run(server, tmp_path):
    (tmp_path / "documents").mkdir()
    documents("stoves", 30).write_csv(tmp_path / "documents" / "reviews.csv")
    options = {"env": os.environ | {"TOPICTRAIL_HOME": str(tmp_path)}, "cwd": tmp_path}

    def prefect(*arguments):
        subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", *arguments], check=True, capture_output=True, **options
        )

    options["env"]["PREFECT_WORKER_QUERY_SECONDS"] = "1"
    with background("prefect", "worker", "start", "--type", "process", "--pool", "topictrail", **options):
        wait_for(lambda: httpx.get(f"{server}/work_pools/topictrail").is_success)
        prefect("deploy", "--all", "--prefect-file", ROOT / "deployments" / "prefect.yaml")
        prefect("deployment", "run", "track-themes/nightly")
        wait_for(lambda: runs(server, "nightly", "COMPLETED", "FAILED", "CRASHED"))
    assert open_release(tmp_path / "themes").summary["documents"] == 30


@pytest.mark.parametrize(
    ("name", "kind"), [("nginx", ShopSettings), ("ga4", ShopSettings), ("documents", DocumentSettings)]
)
def test_the_example_configs_are_valid(name, kind):
    assert kind().updated(read_config(ROOT / "deployments" / f"{name}.toml", kind)) != kind()


def test_a_workspace_may_have_any_name(server, tmp_path):
    with background("topictrail", "schedule", "-w", tmp_path / "b&b"):
        assert wait_for(lambda: httpx.get(f"{server}/deployments/name/track-intents/b-b").json().get("id"), 60)
