"""Deployments on a real Prefect server, and its UI in a real browser."""

import re
import sys
from pathlib import Path

import httpx
import pytest

from servers import api, background, free_ports
from support import ROOT, documents, invoke, wait_for, write
from topictrail import open_release, simulator, track_intents
from topictrail.cli.config import read_config
from topictrail.flows.deployments import scheduled_inputs
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.workspace.folder import Schedule, Workspace


def python(*arguments, **options):
    return background(sys.executable, "-m", *arguments, **options)


def runs(server, deployment, *states):
    chosen = {"deployments": {"name": {"any_": [deployment]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
    return api(server).post("/flow_runs/filter", json=chosen).json()


def task_states(server, run):
    found = api(server).post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
    return [task["state_type"] for task in found]


@pytest.fixture(scope="module")
def served(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    simulator.write_logs(
        simulator.simulate(simulator.SimulatedShop(visitors=300, buyers=80, intents=4, days=14)), folder
    )
    documents("tents", 40).write_csv(folder / "reviews.csv")
    config = write(
        folder / "shop.toml", "session_gap_minutes = 20", "purchase_url = '^/danke'", "orders = 'orders.csv'"
    )
    arguments = ["logs", "--config", config, "-w", "shop", "--cron", "0 0 1 1 *", "--port", free_ports(1)[0]]
    with python(
        "topictrail", "schedule", *arguments, "--documents", "reviews.csv", "--documents-cron", "* * * * *", cwd=folder
    ):
        named = {"deployments": {"name": {"any_": ["shop"]}}}
        (deployment,) = wait_for(lambda: api(server).post("/deployments/filter", json=named).json())
        yield folder, deployment["id"]


def test_with_no_shell_one_mends_a_wrong_pattern_changes_settings_and_reads_the_report(server, served, browser):
    (folder, deployment), site = served, server.removesuffix("/api")
    with browser(viewport={"width": 1366, "height": 768}) as page:
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())

        def submitted():
            with page.expect_response("**/create_flow_run") as answer:
                page.get_by_role("button", name="Submit").click()
            return answer.value.status != 503  # The form does not ask again by itself.

        def run(ending, **fields):
            """Submit the form, and open the run's summary."""
            page.goto(f"{site}/v2/deployments/deployment/{deployment}/run")
            # Until the form has its defaults, it would refuse to be sent.
            page.get_by_label("Purchase Url (Optional)").first.wait_for()
            page.wait_for_load_state("networkidle")
            for name, value in fields.items():
                page.get_by_label(f"{name.replace('_', ' ')} (Optional)").first.fill(value)
            wait_for(submitted)
            page.wait_for_url("**tab=Runs")
            (ended,) = wait_for(lambda: runs(server, "shop", ending), 180)
            page.goto(f"{site}/v2/runs/flow-run/{ended['id']}")
            page.get_by_role("tab", name="Artifacts").click()
            page.get_by_role("heading", name="summary-shop-").click()
            return ended

        failed = run("FAILED")
        likely = re.search(r"A likely one is (\S+)", page.get_by_text("matches no URL").first.inner_text())[1]
        assert task_states(server, failed).count("FAILED") == 1

        assert run("COMPLETED", Purchase_Url=likely, Intents="4", Steps="6")["name"] == "shop · release 1"
        page.get_by_text('intents: "auto" to 4, kept for later runs').first.wait_for()
        release = open_release(folder / "shop")
        assert (release["sequences"]["step"].max(), release.summary["intents"]) == (6, 4)
        page.goto(link := page.get_by_role("link", name="Open the report").get_attribute("href"))
        page.get_by_text(f"“{release['intents'].sort('revenue')['name'][-1]}” brought the most revenue").wait_for()
        page.locator(".chart svg").first.wait_for()
    assert httpx.get(re.sub("reports/.", "reports/00", link)).status_code == 404


def test_the_schedule_keeps_its_config_in_the_workspace_and_never_undoes_a_correction(server, served):
    folder, deployment = served

    def settings_after(**parameters):
        started = api(server).post(f"/deployments/{deployment}/create_flow_run", json={"parameters": parameters}).json()
        wait_for(lambda: started["id"] in [run["id"] for run in runs(server, "shop", "COMPLETED")], 180)
        return Workspace.at(folder / "shop").published().state.settings

    assert api(server).get(f"/deployments/{deployment}").json()["parameters"]["settings"] == {}
    corrected = settings_after(settings={"cart_url": "^/cart/add", "intents": 5, "purchase_url": "^/checkout/complete"})
    assert (corrected.session_gap_minutes, corrected.cart_url, corrected.intents) == (20, "^/cart/add", 5)
    release = open_release(folder / "shop").number
    assert (settings_after(), open_release(folder / "shop").number) == (corrected, release)
    assert "shop · nothing new" in [run["name"] for run in runs(server, "shop", "COMPLETED")]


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


@pytest.mark.parametrize(
    ("name", "kind"), [("nginx", ShopSettings), ("ga4", ShopSettings), ("documents", DocumentSettings)]
)
def test_the_example_configs_are_valid(name, kind):
    assert kind().updated(read_config(ROOT / "deployments" / f"{name}.toml", kind)) != kind()


def test_workspaces_of_one_name_stay_apart_and_a_stopped_schedule_is_paused(server, tmp_path):
    def deployments():
        found = api(server).post("/deployments/filter", json={"deployments": {"name": {"like_": "b-b"}}}).json()
        return {
            Path(each["parameters"]["workspace"]).parent.name: each for each in found if each["parameters"]["inputs"]
        }

    assert "gone: no such file or folder" in invoke("schedule", tmp_path / "gone/*.log", "-w", tmp_path / "w").stderr
    (tmp_path / "logs").mkdir()
    with python("topictrail", "schedule", tmp_path / "logs", "-w", tmp_path / "de/b&b", "--port", 0):
        assert wait_for(deployments, 60)["de"]["name"] == "b-b"
    with python("topictrail", "schedule", tmp_path / "logs", "-w", tmp_path / "fr/b&b", "--port", 0) as second:
        wait_for(lambda: len(deployments()) == 2, 60)
        assert {name: each["paused"] for name, each in deployments().items()} == {"de": True, "fr": False}
        wait_for(lambda: deployments()["fr"]["status"] == "READY")
        second.terminate()
        second.wait(30)
    assert deployments()["fr"]["paused"]
    with python("topictrail", "schedule", "-w", tmp_path / "de/b&b", "--port", 0):
        wait_for(lambda: not deployments()["de"]["paused"], 60)
    assert (len(deployments()), deployments()["de"]["schedules"][0]["active"]) == (2, True)
