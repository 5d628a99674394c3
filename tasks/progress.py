"""Show what a run is doing, in Prefect's UI and in the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import httpx
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.exceptions import PrefectHTTPStatusError

from topictrail.workspace.cache import report_progress

watcher: ContextVar[Callable[[str | None, float | None], None]] = ContextVar("watcher", default=lambda task, done: None)
"""Told the name of each task as it starts, and then the fraction done, if the task reports that."""
_SECONDS_BETWEEN_UPDATES = 1.0


@contextmanager
def progress_artifact() -> Iterator[None]:
    """Give the running task a progress artifact, if it reports any progress."""
    artifact: Any = None
    shown = time.monotonic()

    def report(done: float) -> None:
        nonlocal artifact, shown
        watcher.get()(None, done)
        artifact = artifact or create_progress_artifact(0.0, description="Progress")
        if time.monotonic() - shown > _SECONDS_BETWEEN_UPDATES:
            shown = time.monotonic()
            with suppress(httpx.HTTPError, PrefectHTTPStatusError):  # Not worth losing a fit for.
                update_progress_artifact(artifact, 100 * done)

    token = report_progress.set(report)
    try:
        yield
    finally:
        report_progress.reset(token)
    if artifact:
        update_progress_artifact(artifact, 100.0)
