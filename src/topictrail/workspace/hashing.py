"""Hashes of tasks' inputs, and of the package's own code."""

import ast
import json
import os
import re
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

_PACKAGE = Path(__file__).parents[1]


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
    texts = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
        elif isinstance(node, ast.Constant):
            texts.add(node.value)
    queries = [path.read_text("utf-8") for path in _files(_PACKAGE / "sql", ".sql") if path.stem in texts]
    return hash_of([*map(ast.unparse, trees), *(re.sub(r"(?m)^\s*--.*", "", query).split() for query in queries)])


def _files(place: Path, *suffixes: str) -> list[Path]:
    inside = [Path(folder, name) for folder, _, names in os.walk(place, followlinks=True) for name in names]
    return sorted(path for path in inside or [place] if path.suffix in suffixes)
