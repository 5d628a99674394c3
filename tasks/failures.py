"""Make a failed run plain to see: as a failed task, an artifact and a notification."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.logging import get_run_logger
from prefect.runtime import flow_run

from topictrail.errors import InputError
from topictrail.locations import without_password
from topictrail.settings import Changes
from topictrail.tasks.blocks import notify
from topictrail.tasks.flow_runs import ask, show_as_crashed
from topictrail.tasks.ui import show_failure
from topictrail.workspace.folder import Workspace


@contextmanager
def reporting_failure(path: Path, changes: Changes) -> Iterator[None]:
    try:
        _refuse_passwords()
        yield
    except Exception as error:
        workspace = Workspace(Path(path).expanduser().absolute())
        message = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
        try:
            # Most checks stand between tasks, so the run's graph would be all green.
            _fail_a_task(error)
            show_failure(workspace, message)
            tell_of_failure(workspace, message, changes.get("notify"))
        except Exception as later:  # It must not hide the first.
            get_run_logger().warning("The failure could not be reported: %s", later)
        raise


def tell_of_failure(workspace: Workspace, message: str, block: str | None = None) -> None:
    with suppress(InputError):
        block = block or getattr(workspace.kept_settings(), "notify", None)
    if block:
        notify(block, f"topictrail: {workspace.path.name} failed", [message], None)


def on_crash(_flow: Any, run: Any, state: Any) -> None:
    """Prefect calls this when a run's process has died, as for want of memory."""
    workspace = Workspace(Path(run.parameters["workspace"]))
    tell_of_failure(workspace, f"The run crashed: {state.message}")
    show_as_crashed(workspace, str(run.id))


def _fail_a_task(error: Exception) -> None:
    def stop() -> None:
        """Say why the run stopped."""
        raise error

    Task(stop, cache_policy=NO_CACHE, persist_result=False)(return_state=True)


def _refuse_passwords() -> None:
    """Prefect stores and shows a run's parameters, so one with a password is scrubbed, and not used."""

    def scrubbed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: scrubbed(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(scrubbed, value))
        return without_password(value) if isinstance(value, str) else value

    if (given := flow_run.parameters) != scrubbed(given):
        ask("PATCH", f"/flow_runs/{flow_run.id}", parameters=json.loads(json.dumps(scrubbed(given), default=str)))
        raise InputError(
            "A URL holds a password, which Prefect would keep and show. Leave it out, and put it in PGPASSWORD or in a "
            "Secret block that `password_block` names."
        )
