"""The one cache. A task is a function that fills a folder, named by a hash of all its arguments and the code."""

import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_type_hints

from topictrail.workspace.atomic import new_folder
from topictrail.workspace.hashing import code_hash, hash_of
from topictrail.workspace.records import Record

RECORD_FILE = "record.json"
Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Returned = TypeVar("Returned", covariant=True)

report_progress: ContextVar[Callable[[float], None]] = ContextVar("report_progress", default=lambda done: None)
"""A long task calls this with the fraction that it has done."""


@dataclass(frozen=True)
class TaskResult(Generic[Returned]):
    """A task's folder and the record that it returned. As an argument of another task, it counts by its key alone."""

    key: str
    path: Path = field(compare=False)
    record: Returned = field(compare=False)
    cached: bool = field(default=False, compare=False)

    def __truediv__(self, name: str) -> Path:
        return self.path / name


class Runner:
    """Runs tasks through the cache, in this thread. The flows use a subclass that makes each a Prefect task."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self.used: list[Path] = []
        """The folders of the results so far."""

    def __call__(
        self, task: Callable[Concatenate[Path, Arguments], Returned], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> TaskResult[Returned]:
        result = self.execute(task, partial(run_cached, self.cache, task, *args, **kwargs))
        self.used.append(result.path)
        return result

    def map(
        self,
        task: Callable[Concatenate[Path, Item, Arguments], Returned],
        items: Iterable[Item],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[TaskResult[Returned]]:
        """Run a task once for each item, which it takes as its first argument after the folder."""
        results = self.distribute(
            task, [partial(run_cached, self.cache, task, item, *args, **kwargs) for item in items]
        )
        self.used += [result.path for result in results]
        return results

    def execute(self, task: Callable[..., Any], call: "partial[Item]") -> Item:
        """Make one call on behalf of a task."""
        return call()

    def distribute(self, task: Callable[..., Any], calls: "list[partial[Item]]") -> list[Item]:
        """Make independent calls on behalf of a task, and return their results in order."""
        return [call() for call in calls]


def run_cached(cache: Path, task: Callable[..., Returned], /, *args: Any, **kwargs: Any) -> TaskResult[Returned]:
    """Return a task's result for these arguments, running it on an empty folder unless the cache has it."""
    arguments = inspect.signature(task).bind(None, *args, **kwargs)
    arguments.apply_defaults()
    key = hash_of([task.__module__, task.__name__, code_hash(), arguments.arguments])
    path = cache / f"{task.__name__}-{key}"
    if not (cached := path.is_dir()):
        with new_folder(path) as folder:
            if isinstance(returned := task(folder, *args, **kwargs), Record):
                returned.save(folder / RECORD_FILE)
    kind = get_type_hints(task)["return"]
    record: Any = kind.load(path / RECORD_FILE) if issubclass(kind, Record) else None
    return TaskResult(key, path, record, cached)
