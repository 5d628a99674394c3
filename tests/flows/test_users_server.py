"""A Prefect server of the user's own, with a password, a process worker, and a webhook that hears of bad nights."""

import http.server
import json
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock

from servers import PASSWORD, api, background, free_ports, succeeds
from support import ROOT, command, documents, wait_for
from topictrail import InputError, open_release, track_themes


@pytest.fixture
def webhook():
    """Yield its address, and the messages that it has had."""
    heard = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}", heard
        receiver.shutdown()


@pytest.fixture
def own_server(tmp_path):
    """Started as deployments/prefect.env says. Yields a client, and the environment of its users."""
    lines = (ROOT / "deployments/prefect.env").read_text().splitlines()
    (port,), login = free_ports(1), f"shop:{PASSWORD}"
    environment = os.environ | dict(line.split("=", 1) for line in lines if line[:1].isupper())
    environment |= {
        "TOPICTRAIL_HOME": str(tmp_path),
        "PREFECT_HOME": str(tmp_path / "home"),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_API_AUTH_STRING": login,
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }
    with background(sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", port, env=environment):
        client = api(f"http://{login}@127.0.0.1:{port}/api")
        wait_for(lambda: succeeds(lambda: client.get("/health"), httpx.HTTPError))
        yield client, environment


def engine_of(run, worker):
    """The process that runs a flow, which is the one that would run out of memory."""
    engines = (child for child in psutil.Process(worker.pid).children(True) if "prefect.engine" in child.cmdline())
    return next(engine for engine in engines if engine.environ().get("PREFECT__FLOW_RUN_ID") == run)


def test_a_worker_runs_the_deployments_and_a_dead_feed_and_a_crash_are_heard_of(own_server, webhook, tmp_path):
    (client, environment), (address, heard) = own_server, webhook
    options = {"env": environment, "cwd": tmp_path}
    (tmp_path / "documents").mkdir()
    documents("tents", 30).vstack(documents("stoves", 30)).write_csv(tmp_path / "documents/1.csv")

    with background(
        sys.executable, "-m", "prefect", "worker", "start", "--type", "process", "--pool", "topictrail", **options
    ) as worker:
        refused = command("themes", "documents", cwd=tmp_path, env=environment | {"PREFECT_API_AUTH_STRING": "shop:no"})
        assert "refused a request (401)" in refused.stderr
        kind = client.get("/block_types/slug/custom-webhook").json()["id"]
        (schema, *_) = client.post(
            "/block_schemas/filter", json={"block_schemas": {"block_type_id": {"any_": [kind]}}}
        ).json()
        hook = {"name": "team", "url": address, "json_data": {"subject": "{{subject}}", "body": "{{body}}"}}
        block = {"name": "team", "data": hook, "block_type_id": kind, "block_schema_id": schema["id"]}
        client.post("/block_documents/", json=block)
        wait_for(lambda: succeeds(lambda: client.get("/work_pools/topictrail"), httpx.HTTPStatusError))
        deploying = ["--no-prompt", "deploy", "--all", "--prefect-file", ROOT / "deployments/prefect.yaml"]
        subprocess.run([sys.executable, "-m", "prefect", *deploying], check=True, capture_output=True, **options)
        deployment = client.get("/deployments/name/track-themes/nightly").json()["id"]

        def ended(state):
            chosen = {
                "deployments": {"id": {"any_": [deployment]}},
                "flow_runs": {"state": {"type": {"any_": [state]}}},
            }
            return client.post("/flow_runs/filter", json=chosen).json()

        settings = {"notify": "team", "themes": 2, "stale_after_days": 1e-6}
        client.post(f"/deployments/{deployment}/create_flow_run", json={"parameters": {"settings": settings}})
        wait_for(lambda: ended("COMPLETED"))
        assert (open_release(tmp_path / "themes").summary["documents"], heard) == (60, [])
        soon = datetime.now(UTC) + timedelta(seconds=5)
        once = {"rrule": f"DTSTART:{soon:%Y%m%dT%H%M%SZ}\nRRULE:FREQ=DAILY;COUNT=1"}
        client.post(f"/deployments/{deployment}/schedules", json=[{"schedule": once, "active": True}])
        (failed,) = wait_for(lambda: ended("FAILED"))

        doomed = client.post(f"/deployments/{deployment}/create_flow_run", json={}).json()["id"]
        wait_for(lambda: succeeds(lambda: engine_of(doomed, worker).kill(), StopIteration, psutil.Error))
        wait_for(lambda: [run["name"] for run in ended("CRASHED")] == ["themes · crashed"])
    assert failed["name"] == "themes · stopped"
    assert "documents has brought nothing new since" in failed["state"]["message"]
    assert [each["subject"] for each in heard] == ["topictrail: themes failed"] * 2
    assert "raise `stale_after_days`" in heard[0]["body"]
    assert heard[1]["body"].startswith("The run crashed")


def test_refits_and_new_themes_are_told_with_no_live_link(add, webhook, tmp_path):
    address, heard = webhook
    with pytest.raises(InputError, match="no notification blocks named 'nobody'"):
        add(documents("tents", 30), notify="nobody")
    CustomWebhookNotificationBlock(name="news", url=address, json_data={"body": "{{body}}"}).save("news")
    add(documents("tents", 30), documents("stoves", 30), themes=2, notify="custom-webhook/news")
    born = add(documents("kayaks", 20))["themes"]["name"][2]
    track_themes([], tmp_path / "w", refit=True)
    with pytest.raises(InputError):
        track_themes([], tmp_path / "w", by="<!channel> @all www.example.com")
    bodies = [each["body"] for each in heard]
    assert bodies[:2] == [f"New themes: “{born}”.", "The themes were refitted, because a refit was asked for."]
    assert "‹!channel› @\u2060all www\u2060.example.com" in bodies[2]
