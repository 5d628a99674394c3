"""Serve both flows as deployments, on their schedules."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from topictrail.errors import InputError
from topictrail.flows.server import prefect_server
from topictrail.settings import Settings


class Job(NamedTuple):
    """What a deployment runs by default. One with no inputs has no schedule, and waits for the UI."""

    inputs: list[str]
    workspace: Path
    settings: Settings
    cron: str


def serve_deployments(shop: Job, documents: Job, timezone: str, port: int, announce: Callable[[str], None]) -> None:
    """Runs until it is interrupted."""
    from prefect import Flow, serve
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.settings import PREFECT_RUNNER_POLL_FREQUENCY, temporary_settings
    from prefect.types.entrypoint import EntrypointType

    from topictrail.flows.documents import track_themes
    from topictrail.flows.shop import track_intents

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
                name=job.workspace.name,
                schedules=schedule,
                parameters={
                    "inputs": job.inputs,
                    "workspace": str(job.workspace),
                    "settings": job.settings.model_dump(mode="json", exclude_defaults=True),
                },
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow, job, schedule in zip(flows, (shop, documents), schedules, strict=True)
        ]
        announce(address.removesuffix("/api"))
        # One run at a time, so that missed nights queue up and do not fight over the workspace.
        serve(*deployments, limit=1, print_starting_message=False, pause_on_shutdown=False)  # type: ignore[arg-type]
