"""Serve both flows as deployments, on their schedules. A deployment holds inputs and a workspace, and no settings."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from prefect import Flow, serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import PREFECT_RUNNER_POLL_FREQUENCY, temporary_settings
from prefect.types.entrypoint import EntrypointType

from topictrail.errors import InputError
from topictrail.flows.documents import track_themes
from topictrail.flows.server import prefect_server
from topictrail.flows.shop import track_intents
from topictrail.readers.paths import absolute
from topictrail.settings import Changes, DocumentSettings, ShopSettings, WorkspaceSettings, describe_changes
from topictrail.workspace.folder import Schedule, Workspace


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
    with prefect_server(port) as address, temporary_settings(set_defaults={PREFECT_RUNNER_POLL_FREQUENCY: 3}):
        flows: list[Flow[..., Any]] = [track_intents, track_themes]
        deployments = [
            flow.to_deployment(
                name=re.sub("[/%&><]", "-", job.workspace.path.name),  # Prefect allows none of these.
                schedules=schedule,
                # With no `settings` at all, the form would hide its fields.
                parameters={"inputs": job.inputs, "workspace": str(job.workspace.path), "settings": {}},
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow, job, schedule in zip(flows, (shop, documents), schedules, strict=True)
        ]
        serving = f"Serving both flows. Prefect's UI is at {address.removesuffix('/api')}. Stop with Ctrl-C."
        say("\n".join([serving, *_keep(shop, ShopSettings), *_keep(documents, DocumentSettings)]))
        # One run at a time, so that missed nights queue up and do not fight over the workspace.
        serve(*deployments, limit=1, print_starting_message=False, pause_on_shutdown=False)  # type: ignore[arg-type]


def _keep(job: Job, kind: type[WorkspaceSettings]) -> list[str]:
    """Store what is new in a job, and return the lines that describe it."""
    workspace, schedule = job.workspace, Schedule(inputs=job.inputs)
    lines = [f"{workspace.path.name} reads {', '.join(job.inputs)} at '{job.cron}'"] * bool(job.inputs)
    kept = workspace.settings(kind)
    if workspace.read(Schedule) != schedule or kept.updated(job.changes) != kept:
        with workspace.locked():
            kept = workspace.settings(kind)
            workspace.keep(settings := kept.updated(job.changes))
            workspace.write(schedule)
        lines += describe_changes(kept, settings)
    return lines
