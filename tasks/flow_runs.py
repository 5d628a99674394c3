"""Keep Prefect's records of runs true: their names, their workspace, and whether they are still running."""

import re
from contextlib import suppress
from typing import Any

import httpx
from prefect import get_client
from prefect.runtime import flow_run

from topictrail.workspace.cache import hash_of
from topictrail.workspace.folder import Workspace

_INTERRUPTED = {"type": "CRASHED", "message": "It was interrupted. The last release stands."}


def ask(method: str, path: Any, **body: Any) -> Any:
    """Make a request of Prefect's REST API."""
    with get_client(sync_client=True) as client:
        answer = client.request(method, path, json=body)  # type: ignore[arg-type]
    return answer.json() if answer.content else None


def workspace_key(workspace: Workspace) -> str:
    """Name a workspace as Prefect's keys allow. Two in different folders may have one name."""
    name = re.sub("[^a-z0-9]+", "-", workspace.path.name.lower()).strip("-")[:40]
    return f"{name or 'workspace'}-{hash_of(workspace.path.resolve())[:6]}"


def claim_workspace(workspace: Workspace) -> None:
    """Tag this run with its locked workspace, and close any other that is still shown as running in it."""
    close_abandoned_runs(workspace)
    ask("PATCH", f"/flow_runs/{flow_run.id}", tags=[*flow_run.tags, _tag(workspace)])


def close_abandoned_runs(workspace: Workspace) -> None:
    """A run that was killed cannot say so. Whoever holds its workspace's lock knows that it has ended."""
    running = {"tags": {"all_": [_tag(workspace)]}, "state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}}
    for run in ask("POST", "/flow_runs/filter", flow_runs=running):
        if run["id"] != flow_run.id:
            ask("POST", f"/flow_runs/{run['id']}/set_state", state=_INTERRUPTED, force=True)
            show_as_crashed(workspace, run["id"])


def show_as_crashed(workspace: Workspace, run: str) -> None:
    """Name a run that has crashed, and close its tasks, which Prefect would show as running for ever."""
    name_run(workspace, "crashed", run)
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    for task in ask("POST", "/task_runs/filter", flow_runs={"id": {"any_": [run]}}, task_runs=unfinished):
        ask("POST", f"/task_runs/{task['id']}/set_state", state=_INTERRUPTED, force=True)


def name_run(workspace: Workspace, outcome: str, run: str | None = None) -> None:
    with suppress(httpx.HTTPError):  # Not worth failing a run for.
        ask("PATCH", f"/flow_runs/{run or flow_run.id}", name=allowed_name(f"{workspace.path.name} · {outcome}"))


def allowed_name(name: str) -> str:
    return re.sub("[/%&><]", "-", name)


def _tag(workspace: Workspace) -> str:
    """With the key's part, since a folder on another machine may have the same path."""
    return f"{workspace_key(workspace)}-{workspace.token('runs')[:4]}"
