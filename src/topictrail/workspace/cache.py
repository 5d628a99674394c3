"""The one cache. A task is a function that fills a folder, named by a hash of all its arguments and the code."""

import ast
import inspect
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Concatenate, get_type_hints

from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from topictrail.workspace.atomic import new_folder, remove
from topictrail.workspace.damage import CONTENTS, damaged_file, list_contents
from topictrail.workspace.records import Record

RECORD_FILE = "record.json"

report_progress: ContextVar[Callable[[float], None]] = ContextVar("report_progress", default=lambda done: None)
"""A long task calls this with the fraction that it has done."""
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class TaskResult[Returned]:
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

    def __call__[Returned, **Arguments](
        self, task: Callable[Concatenate[Path, Arguments], Returned], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> TaskResult[Returned]:
        result = self.execute(task, partial(run_cached, self.cache, task, *args, **kwargs))
        self.used.append(result.path)
        return result

    def map[Item, Returned, **Arguments](
        self,
        task: Callable[Concatenate[Path, Item, Arguments], Returned],
        items: Iterable[Item],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[TaskResult[Returned]]:
        """Run a task once for each item, which it takes as its first argument after the folder."""
        calls = [partial(run_cached, self.cache, task, item, *args, **kwargs) for item in items]
        results = self.distribute(task, calls)
        self.used += [result.path for result in results]
        return results

    @contextmanager
    def temporarily(self) -> Iterator[None]:
        """Run tasks whose results are large, and needed only by this run. They go when it has published."""
        count = len(self.used)
        yield
        del self.used[count:]

    def execute[Item](self, task: Callable[..., Any], call: partial[Item]) -> Item:
        """Make one call on behalf of a task."""
        return call()

    def distribute[Item](self, task: Callable[..., Any], calls: list[partial[Item]]) -> list[Item]:
        """Make independent calls on behalf of a task, and return their results in order."""
        return [call() for call in calls]


def run_cached[Returned](
    cache: Path, task: Callable[..., Returned], /, *args: Any, **kwargs: Any
) -> TaskResult[Returned]:
    """Return a task's result for these arguments, running it on an empty folder unless the cache has it."""
    arguments = inspect.signature(task).bind(None, *args, **kwargs)
    arguments.apply_defaults()
    key = hash_of([task.__module__, task.__name__, code_hash(), arguments.arguments])
    path = cache / f"{task.__name__}-{key}"
    if path.is_dir() and damaged_file(path, [CONTENTS]):
        remove(path)
    if not (cached := path.is_dir()):
        with new_folder(path) as folder:
            if isinstance(returned := task(folder, *args, **kwargs), Record):
                returned.save(folder / RECORD_FILE)
            list_contents(folder)
    kind = get_type_hints(task)["return"]
    record: Any = kind.load(path / RECORD_FILE) if issubclass(kind, Record) else None
    return TaskResult(key, path, record, cached)


def hash_of(value: Any) -> str:
    """Hash plain values, records and dataclasses. Dataclass fields with `compare=False` are left out."""

    def plain(part: Any) -> Any:
        if isinstance(part, BaseModel):
            return part.model_dump(mode="json")
        if is_dataclass(part):
            return {field.name: getattr(part, field.name) for field in fields(part) if field.compare}
        return str(part)

    return xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=plain).encode())[:20]


@cache
def code_hash() -> str:
    """Hash all of the package's code, SQL and templates."""
    return hash_of([path.read_text("utf-8") for path in _files(_PACKAGE, ".py", ".sql", ".html", ".css", ".js")])


@cache
def logic_hash(*parts: str) -> str:
    """Hash some of the package's folders and modules, and the queries they name, without comments or docstrings."""
    trees = [ast.parse(path.read_bytes()) for part in parts for path in _files(_PACKAGE / part, ".py")]
    named = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "query":
            named.add(ast.literal_eval(node.args[0]))
    queries = [path.read_text("utf-8") for path in _files(_PACKAGE / "sql", ".sql") if path.stem in named]
    return hash_of([*map(ast.unparse, trees), *(re.sub(r"(?m)^\s*--.*", "", query).split() for query in queries)])


def _files(place: Path, *suffixes: str) -> list[Path]:
    inside = [Path(folder, name) for folder, _, names in os.walk(place, followlinks=True) for name in names]
    return sorted(path for path in inside or [place] if path.suffix in suffixes)
