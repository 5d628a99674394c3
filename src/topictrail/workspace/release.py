"""One run's complete results, for reading."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topictrail.errors import InputError
from topictrail.workspace.atomic import read_json
from topictrail.workspace.steps import Step
from topictrail.workspace.store import Store

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1
DOCUMENT_STORE = ("read_documents", "count_terms")
"""The steps that hold what a collection has read. Like a shop's store, they outlast a rollback."""


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(f"{path}: written in format {version}, by a newer topictrail than this. Upgrade to open it.")


@dataclass(frozen=True)
class Draft:
    """A run's results, before they are published."""

    tables: dict[str, list[Path]]
    """The parts of each table."""
    models: list[Step]
    summary: dict[str, Any]
    state: dict[str, Any]


def theme_tables(themes: Step) -> dict[str, list[Path]]:
    files = {"themes": "themes", "theme_terms": "theme_terms", "theme_history": "history"}
    return {name: [themes / f"{file}.parquet"] for name, file in files.items()}


def changes(model: Step) -> dict[str, Any]:
    """How a fit of intents or themes differs from the one before."""
    return {"fit": model.key} | {
        name: model.facts.get(name) for name in ("born", "retired", "agreement", "refit", "added", "waiting")
    }


@dataclass(frozen=True)
class Release:
    path: Path

    @property
    def number(self) -> int:
        return self.summary["release"]

    @cached_property
    def summary(self) -> dict[str, Any]:
        summary = read_json(self.path / "summary.json")
        check_format(self.path, summary["format"])
        return summary

    @cached_property
    def state(self) -> dict[str, Any]:
        """What the next run carries on from."""
        return read_json(self.path / "state.json")

    @cached_property
    def store(self) -> Store:
        return Store.model_validate(self.state.get("store", {}))

    @property
    def tables(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("*.parquet"))

    def scan(self, name: str) -> "pl.LazyFrame":
        if name not in self.tables:
            raise InputError(f"{self.path}: no table {name!r}. It has {', '.join(self.tables)}.")
        import polars as pl

        path = self.path / f"{name}.parquet"
        return pl.scan_parquet(sorted(path.iterdir()) if path.is_dir() else path, glob=False, hive_partitioning=False)

    def table(self, name: str) -> "pl.DataFrame":
        return self.scan(name).collect()

    __getitem__ = table

    def model(self, name: str) -> Step | None:
        """A step that later runs, or the service, use again."""
        if name not in self.state["models"]:
            return None
        return Step(name, self.path / "models" / name, *self.state["models"][name])
