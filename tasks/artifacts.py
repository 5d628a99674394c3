"""What a run shows in Prefect's UI, and in the terminal while it works."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import httpx
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.exceptions import PrefectHTTPStatusError

from topictrail.tasks.caching import retried
from topictrail.workspace.atomic import read_json
from topictrail.workspace.release import Release

watcher: ContextVar[Callable[[str, float | None], None]] = ContextVar("watcher", default=lambda doing, done: None)
"""Told what the run is doing, and how much of that is done if that is known."""
_SECONDS_BETWEEN_UPDATES = 1.0


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float], None]]:
    artifact, shown = create_progress_artifact(0.0, description=doing), time.monotonic()

    def report(done: float) -> None:
        nonlocal shown
        watcher.get()(doing, done)
        if time.monotonic() - shown > _SECONDS_BETWEEN_UPDATES:
            shown = time.monotonic()
            with suppress(httpx.HTTPError, PrefectHTTPStatusError):  # Not worth losing a fit for.
                update_progress_artifact(artifact, 100 * done)  # type: ignore[arg-type]

    yield report
    update_progress_artifact(artifact, 100.0)  # type: ignore[arg-type]


@retried("show-artifacts", "Never cached, because a cached task makes no artifacts.")
def show_artifacts(release: Release, timings: list[dict[str, object]]) -> None:
    for key, artifact in read_json(release.path / "artifacts.json").items():
        if "rows" in artifact:
            create_table_artifact(artifact["rows"], key=key, description=artifact["title"])
        else:
            create_markdown_artifact(artifact["markdown"], key=key, description=artifact["title"])
    create_table_artifact(timings, key="timings", description="Seconds by task")
