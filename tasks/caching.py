"""Run cached functions as Prefect tasks, which show their progress in its UI, are retried, and can go to a cluster."""

import errno
import inspect
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx
from prefect import Task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import PrefectHTTPStatusError
from prefect.states import Completed, State
from prefect.task_runners import TaskRunner

from topictrail.workspace.cache import Runner, TaskResult, report_progress

_PERMANENT = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS}
watcher: ContextVar[Callable[[str | None, float | None], None]] = ContextVar("watcher", default=lambda task, done: None)
"""Told the name of each task as it starts, and then the fraction done, if the task reports that."""
_SECONDS_BETWEEN_UPDATES = 1.0


class PrefectRunner(Runner):
    def __init__(self, cache: Path, task_runner: TaskRunner[Any], most_tasks: int) -> None:
        """Calls that are distributed are grouped into `most_tasks` Prefect tasks, since each has a fixed cost."""
        super().__init__(cache)
        self._task_runner, self._most_tasks = task_runner, most_tasks
        self.seconds: dict[str, float] = defaultdict(float)
        self.computed: set[str] = set()
        """The names of the tasks that did more than find their result in the cache."""
        self.tasks = 0

    def execute[Item](self, task: Callable[..., Any], call: partial[Item]) -> Item:
        """Run in this thread, where a cancellation can interrupt it."""
        with self._timed(task, 1) as results:
            results += _prefect_task(task)(**_parameters([call]), return_state=True).result()
        return results[0]

    def distribute[Item](self, task: Callable[..., Any], calls: list[partial[Item]]) -> list[Item]:
        if not (count := min(len(calls), self._most_tasks)):
            return []
        edges = pairwise(len(calls) * group // count for group in range(count + 1))
        with self._timed(task, count) as results:
            futures = [self._task_runner.submit(_prefect_task(task), _parameters(calls[a:b])) for a, b in edges]
            results += [result for future in futures for result in future.result()]
        return results

    @contextmanager
    def _timed(self, task: Callable[..., Any], runs: int) -> Iterator[list[Any]]:
        name, started, results = _prefect_task(task).name, time.perf_counter(), list[Any]()
        watcher.get()(name, None)
        yield results
        self.seconds[name] += time.perf_counter() - started
        self.tasks += runs
        if not _all_cached(results):
            self.computed.add(name)


def is_transient(_task: object, _run: object, state: State) -> bool:
    """Say whether a task's failure is worth another try, as a network drive's is. Bad input and a full disk are not."""
    fault = state.data
    # Polars gives the number only in its message.
    said = any(f"os error {number})" in str(fault) for number in _PERMANENT)
    return isinstance(fault, OSError) and fault.errno not in _PERMANENT and not said


@cache
def _prefect_task(task: Callable[..., Any]) -> Task[..., Any]:
    """Prefect's own cache is off: it cannot see a change to a file, a helper or a query."""
    return Task(
        _make_calls,
        name=task.__name__.replace("_", "-"),
        description=inspect.getdoc(task),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=2,
        retry_delay_seconds=[1, 10],
        retry_condition_fn=is_transient,
    )


def _make_calls(calls: list[partial[Any]], upstream: list[TaskResult[Any]]) -> list[Any] | State:
    with progress_artifact():
        results = [call() for call in calls]
    return Completed(name="Cached", data=results) if _all_cached(results) else results


def _parameters(calls: list[partial[Any]]) -> dict[str, Any]:
    """Prefect does not look inside a partial, so `upstream` repeats the results from which it draws the run's graph."""
    arguments = (argument for call in calls for argument in (*call.args, *call.keywords.values()))
    return {"calls": calls, "upstream": list(dict.fromkeys(_results_in(arguments)))}


def _results_in(values: Iterable[Any]) -> Iterator[TaskResult[Any]]:
    for value in values:
        if isinstance(value, TaskResult):
            yield value
        elif isinstance(value, list) or is_dataclass(value):
            yield from _results_in(value if isinstance(value, list) else vars(value).values())


def _all_cached(results: list[Any]) -> bool:
    return all(isinstance(result, TaskResult) and result.cached for result in results)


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
