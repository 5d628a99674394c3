"""Serve both flows as deployments, on their schedules. A deployment holds inputs and a workspace, and no settings."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import has_magic
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
from filelock import Timeout
from prefect import Flow, serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import PREFECT_RUNNER_POLL_FREQUENCY, temporary_settings
from prefect.types.entrypoint import EntrypointType

from topictrail.errors import InputError
from topictrail.flows.documents import track_themes
from topictrail.flows.reports import serving_reports
from topictrail.flows.server import prefect_server, users_server
from topictrail.flows.shop import track_intents
from topictrail.locations import has_given_passwords, is_database, is_url, without_passwords
from topictrail.readers.paths import absolute
from topictrail.remote.buckets import Bucket, key_of
from topictrail.settings import Changes, DocumentSettings, Settings, ShopSettings, WorkspaceSettings, describe_changes
from topictrail.tasks.blocks import load_block
from topictrail.tasks.flow_runs import allowed_name, ask, close_abandoned_runs, workspace_key
from topictrail.tasks.ui import report_link
from topictrail.workspace.folder import Schedule, Workspace

_SERVED_HERE = f"topictrail schedule on {socket.gethostname()}"
_SECONDS_FOR_A_RUN_TO_END = 5


class Job(NamedTuple):
    """What `schedule` is told about one flow. One with no inputs has no schedule, and waits for the UI."""

    workspace: Workspace
    inputs: list[str]
    changes: Changes
    cron: str


def scheduled_inputs(workspace: Workspace, given: list[str], from_runs: bool) -> list[str]:
    """Return the inputs that are `given`, or else the last schedule's.

    With neither, and `from_runs`, they are the folders and globs that runs have read, or the files if there are none.
    """
    if inputs := absolute(given) or workspace.read(Schedule).inputs:
        return inputs
    latest = workspace.latest()
    read = latest.state.remaining_inputs if latest and from_runs else []
    return [name for name in read if not Path(name).is_file()] or read


def serve_deployments(shop: Job, documents: Job, timezone: str, port: int, say: Callable[[str], None]) -> None:
    """Keep each job's inputs and settings in its workspace, then serve until interrupted."""
    try:
        schedules = [[CronSchedule(cron=job.cron, timezone=timezone)] * bool(job.inputs) for job in (shop, documents)]
    except ValueError:
        raise InputError(
            f"Check --cron ({shop.cron!r}), --documents-cron and --timezone ({timezone!r}). Try '0 3 * * *' and UTC."
        ) from None
    for job, kind in ((shop, ShopSettings), (documents, DocumentSettings)):
        _check(job, kind)
    workspaces, is_own = [shop.workspace, documents.workspace], not users_server()
    with ExitStack() as stack:
        paths = [workspace.path for workspace in workspaces]
        site = stack.enter_context(prefect_server(port, reports=paths)).removesuffix("/api")
        last_port = urlsplit(shop.workspace.read(Schedule).address or "").port
        reports = site if is_own else stack.enter_context(serving_reports(paths, [last_port or port, port]))
        stack.enter_context(temporary_settings(set_defaults={PREFECT_RUNNER_POLL_FREQUENCY: 3}))
        for workspace in workspaces:
            stack.enter_context(_scheduled(workspace))
        kept = [*_keep(shop, ShopSettings, reports), *_keep(documents, DocumentSettings, reports)]
        _pause_abandoned_schedules()
        flows: list[Flow[..., Any]] = [track_intents, track_themes]
        deployments = [
            flow.to_deployment(
                name=_name(flow, job.workspace),
                schedules=schedule,
                paused=False,  # Its last stop paused it.
                tags=[_SERVED_HERE],
                # Without these two, the form would hide their fields.
                parameters={"inputs": job.inputs, "workspace": str(job.workspace.path), "settings": {}, "advanced": {}},
                enforce_parameter_schema=False,  # Its complaints are a dump of every setting.
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow, job, schedule in zip(flows, (shop, documents), schedules, strict=True)
        ]
        links = [
            f"The latest report of {job.workspace.path.name}: {report_link(job.workspace, 'latest')}"
            for job in (shop, documents)
            if job.inputs
        ]
        say(
            "\n".join(
                [f"Serving both flows. Prefect's UI is at {without_passwords(site)}. Stop with Ctrl-C.", *kept, *links]
            )
        )
        # One run at a time, so that runs queue up and do not fight over the workspace.
        serve(*deployments, limit=1, print_starting_message=False)  # type: ignore[arg-type]


def _check(job: Job, kind: type[Settings]) -> None:
    """Refuse now what would fail every night. A folder may be empty, and a glob may match nothing yet."""
    kind().updated(job.changes)
    if has_given_passwords():
        raise InputError(
            "A schedule keeps no password. Take it out of the URL, and put it in PGPASSWORD or in a Prefect Secret "
            "block that `password_block` names."
        )
    for name in job.inputs:
        if is_url(name) and not is_database(name):
            next(Bucket(name).objects(key_of(name).rpartition("/")[0].partition("*")[0]), None)
        elif not is_url(name) and not Path(name).exists():
            folder = (
                next(path for path in Path(name).parents if not has_magic(str(path))) if has_magic(name) else Path(name)
            )
            if not folder.exists():
                raise InputError(f"{folder}: no such file or folder. Check the path, or make it first.")


@contextmanager
def _scheduled(workspace: Workspace) -> Iterator[None]:
    """Be the only schedule of a workspace, and leave none of its runs shown as running."""
    if not workspace.exists:
        with workspace.locked():
            pass
    try:
        lock = workspace.schedule_lock.acquire(timeout=1)
    except Timeout:
        raise InputError(f"{workspace.path}: another `schedule` serves this workspace. Stop it first.") from None
    with lock:
        _close_runs(workspace, 0)
        try:
            yield
        finally:
            _close_runs(workspace, _SECONDS_FOR_A_RUN_TO_END)


def _close_runs(workspace: Workspace, timeout: float) -> None:
    with suppress(InputError, httpx.HTTPError), workspace.locked(timeout):
        close_abandoned_runs(workspace)


def _pause_abandoned_schedules() -> None:
    """Pause what a killed `schedule` on this machine has left, or it would collect late runs for ever."""
    for deployment in ask("POST", "/deployments/filter", deployments={"tags": {"all_": [_SERVED_HERE]}}):
        if not deployment["paused"] and not Workspace(Path(deployment["parameters"]["workspace"])).is_scheduled:
            ask("POST", f"/deployments/{deployment['id']}/pause_deployment")


def _name(flow: Flow[..., Any], workspace: Workspace) -> str:
    """Name a deployment for its workspace. If another workspace on the server has that name, add to it."""
    name = allowed_name(workspace.path.name)
    longer = allowed_name(f"{name} ({workspace.path.parent.name}, {workspace_key(workspace)[-6:]})")
    found = ask(
        "POST",
        "/deployments/filter",
        flows={"name": {"any_": [flow.name]}},
        deployments={"name": {"any_": [name, longer]}},
    )
    owners = {each["name"]: each["parameters"].get("workspace") for each in found}
    return name if longer not in owners and owners.get(name) in (None, str(workspace.path)) else longer


def _keep(job: Job, kind: type[WorkspaceSettings], address: str) -> list[str]:
    """Store what is new in a job, and return the lines that describe it."""
    workspace = job.workspace
    lines = [f"{workspace.path.name} reads {', '.join(job.inputs)} at '{job.cron}'"] * bool(job.inputs)
    workspace.write(Schedule(inputs=job.inputs, address=address))
    kept = workspace.settings(kind)
    if (block := kept.updated(job.changes).notify) and "notify" in job.changes:
        load_block("notify", block, "notify")
    if kept.updated(job.changes) != kept:
        with workspace.locked():
            kept = workspace.settings(kind)
            workspace.keep(settings := kept.updated(job.changes))
        lines += describe_changes(kept, settings)
    return lines
