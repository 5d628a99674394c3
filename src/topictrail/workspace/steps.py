"""The result of a step is a folder, named by a digest of its inputs, its settings and the code."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128, xxh3_128_hexdigest

from topictrail.workspace.atomic import new_folder, read_json, write_json


@dataclass(frozen=True)
class Step:
    """A small handle, which is all that passes between tasks."""

    name: str
    path: Path
    key: str
    recipe: str
    """The key, less its context."""
    cached: bool = False

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def facts(self) -> dict[str, Any]:
        """What the step had to say about its result."""
        return read_json(self.path / "facts.json")


def build(
    cache_folder: Path,
    name: str,
    make: Callable[[Path], dict[str, Any] | None],
    ingredients: Any,
    context: Any = None,
    previous: Step | None = None,
) -> Step:
    """Run `make` on an empty folder, unless its result for these ingredients exists.

    `context` is what else a new result depends on, such as last night's model. A change in that alone is no
    reason to run: `previous` stands for as long as its ingredients do.
    """
    recipe = digest([name, code_digest(), ingredients])
    if previous and previous.recipe == recipe:
        return replace(previous, cached=True)
    key = digest([recipe, context])
    path = cache_folder / f"{name}-{key}"
    cached = path.is_dir()
    if not cached:
        with new_folder(path) as folder:
            write_json(folder / "facts.json", make(folder) or {})
    return Step(name, path, key, recipe, cached)


def digest(value: Any) -> str:
    def plain(part: Any) -> Any:
        if isinstance(part, Step):
            return part.key
        return part.model_dump(mode="json") if isinstance(part, BaseModel) else str(part)

    return xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=plain).encode())[:20]


@cache
def code_digest(part: str = "") -> str:
    """Of the package's code, SQL and templates, or of one of its folders."""
    hasher = xxh3_128()
    for folder, _, names in sorted(os.walk(Path(__file__).parents[1] / part, followlinks=True)):
        for name in sorted(names):
            if name.endswith((".py", ".sql", ".html", ".css", ".js")):
                hasher.update(Path(folder, name).read_bytes())
    return hasher.hexdigest()
