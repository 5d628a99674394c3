"""What both flows do around their steps: lock the workspace, run and time tasks, and publish."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from prefect import Task
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from topictrail.errors import InputError
from topictrail.flows import heap
from topictrail.settings import RunSettings
from topictrail.tasks.artifacts import show_artifacts, watcher
from topictrail.tasks.caching import Call
from topictrail.tasks.publishing import publish
from topictrail.workspace.folder import Kind, Workspace
from topictrail.workspace.release import Draft, Release
from topictrail.workspace.steps import Step, code_digest, digest


class Outcome(NamedTuple):
    release: Path
    is_new: bool
    tasks: int


@dataclass
class Run:
    workspace: Workspace
    kind: Kind
    runner: TaskRunner[Any]
    steps: list[Step] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    tasks: int = 0

    def __call__(self, call: Call) -> Step:
        """Run one step, in this thread, where a cancellation can interrupt it."""
        with self._timed(call.task):
            self.steps.append(call.task(**self._parameters(call), return_state=True).result())
        return self.steps[-1]

    def each(self, calls: Iterable[Call]) -> list[Step]:
        """Run one step for each partition, here or on the cluster."""
        todo = list(calls)
        steps = self.spread(todo[0].task, list(map(self._parameters, todo)))
        self.steps += steps
        return steps

    def spread(self, task: Task[..., Any], parameters: list[dict[str, Any]]) -> list[Any]:
        with self._timed(task, len(parameters)):
            futures = [self.runner.submit(task, each) for each in parameters]
            return [future.result() for future in futures]

    def previous(self, name: str) -> Step | None:
        latest = self.workspace.latest()
        return latest.model(name) if latest else None

    def next_id(self, topic: str) -> int:
        """From the newest release, so that a rollback frees no id."""
        newest = self.workspace.newest()
        return newest.state["next_ids"].get(topic, 0) if newest else 0

    def publish(self, settings: RunSettings, inputs: list[str], draft: Callable[[], Draft]) -> Outcome:
        """Publish, unless the latest release already has exactly these results and settings."""
        remembered: dict[str, Any] = {
            "kind": self.kind,
            "settings": settings.model_dump(mode="json", exclude_defaults=True),
        }
        recipe = digest([code_digest(), self.steps, remembered["settings"], self.workspace.names()])
        release = self.workspace.latest()
        remembered["inputs"] = inputs or (release.state["inputs"] if release else [])
        if is_new := release is None or release.state["recipe"] != recipe:
            drafted = draft()
            state: dict[str, Any] = (
                drafted.state
                | remembered
                | {"recipe": recipe, "cache": [f"{step.name}-{step.key}" for step in self.steps]}
            )
            state["next_ids"] = {topic: max(number, self.next_id(topic)) for topic, number in state["next_ids"].items()}
            summary = drafted.summary | {"seconds": {name: round(seconds, 3) for name, seconds in self.seconds.items()}}
            with self._timed(publish):
                release = publish(self.workspace, lambda: replace(drafted, state=state, summary=summary))
            self.workspace.prune(settings.keep_releases)
        assert release is not None
        cached = {step.name.replace("_", "-") for step in self.steps if step.cached}
        timings = [
            {"task": name, "seconds": round(seconds, 2), "cached": name in cached}
            for name, seconds in self.seconds.items()
        ]
        show_artifacts(Release(release.path), timings)
        return Outcome(release.path, is_new, self.tasks + 1)

    def _parameters(self, call: Call) -> dict[str, Any]:
        return {"cache": self.workspace.cache, "arguments": call.arguments, "upstream": call.upstream}

    @contextmanager
    def _timed(self, task: Task[..., Any], runs: int = 1) -> Iterator[None]:
        watcher.get()(task.name.replace("-", " ").capitalize(), None)
        started = time.perf_counter()
        yield
        if time.perf_counter() - started > 1:
            heap.release_freed()
        self.seconds[task.name] += time.perf_counter() - started
        self.tasks += runs


@contextmanager
def running(
    workspace: Workspace, kind: Kind, settings: RunSettings, dask_scheduler: str | None = None
) -> Iterator[Run]:
    with workspace.locked(), _runner(settings, dask_scheduler) as runner:
        workspace.latest(kind)
        yield Run(workspace, kind, runner)


def _runner(settings: RunSettings, dask_scheduler: str | None) -> TaskRunner[Any]:
    if dask_scheduler is None:
        return ThreadPoolTaskRunner(max_workers=min(settings.jobs_at_once, os.cpu_count() or 1))
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("`dask_scheduler` needs Dask. Install topictrail with its `dask` extra.") from None
    try:
        Client(dask_scheduler, timeout=10, set_as_default=False).close()
    except (OSError, ValueError):
        raise InputError(
            f'No Dask scheduler answers at {dask_scheduler}. Start one, or run here with --dask-scheduler "".'
        ) from None
    return DaskTaskRunner(address=dask_scheduler)
