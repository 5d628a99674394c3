"""A release: one run's complete results, and what the next run carries on from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from glob import has_magic
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import polars as pl

from topictrail.errors import InputError
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.workspace.cache import RECORD_FILE, TaskResult
from topictrail.workspace.files import scan
from topictrail.workspace.records import Record
from topictrail.workspace.store import Store
from topictrail.workspace.summary import DocumentsSummary, ShopSummary, Topic

Snapshots = Literal["data", "intents-data", "themes-data", "predictor-data"]
ModelName = Literal["intents", "themes", "predictor", "backtest", "corpus", "term-counts", Snapshots]
"""The folders under a release's `models/`. The snapshots are of its own data, and of each model's at its fit."""
DOCUMENT_STORE: tuple[ModelName, ...] = ("corpus", "term-counts")
"""What a collection has read. Like a shop's store, it outlasts a rollback."""
TOPIC_MODELS: dict[Topic, ModelName] = {"intent": "intents", "theme": "themes"}
ModelRecord = TypeVar("ModelRecord", bound=Record)


class State(Record):
    """A release's state.json."""

    settings: ShopSettings | DocumentSettings
    inputs: list[str]
    """What this run and those before it were given to read."""
    store: Store
    models: dict[ModelName, str]
    """The key of each."""
    next_ids: dict[Topic, int]
    content_hash: str
    """Of the `Draft`. A run whose draft has the same hash has nothing new to publish."""
    cache: list[str]
    """The cache folders that the run used."""

    @property
    def remaining_inputs(self) -> list[str]:
        return [name for name in self.inputs if has_magic(name) or Path(name).exists()]


@dataclass(frozen=True)
class Draft:
    """A run's results, before they are published."""

    summary: ShopSummary | DocumentsSummary = field(compare=False)
    tables: Mapping[str, Sequence[TaskResult[Any]]]
    """The results that hold the parts of each table, in a file of the table's name."""
    models: Mapping[ModelName, TaskResult[Any]]
    store: Store = field(default_factory=Store, compare=False)


class RunOutcome(NamedTuple):
    """What a flow returns."""

    release: Path
    is_new: bool
    setting_changes: list[str]
    tasks: int  # how many Prefect ran


@dataclass(frozen=True)
class Release:
    path: Path

    @property
    def number(self) -> int:
        return self.summary.release

    @cached_property
    def state(self) -> State:
        return State.load(self.path / "state.json")

    @cached_property
    def summary(self) -> ShopSummary | DocumentsSummary:
        kind = ShopSummary if self.state.settings.kind == "shop" else DocumentsSummary
        return kind.load(self.path / "summary.json")

    @property
    def shop(self) -> ShopSummary:
        """The summary of a release that is known to be a shop's."""
        assert isinstance(self.summary, ShopSummary)
        return self.summary

    @property
    def tables(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("*.parquet"))

    def scan(self, name: str) -> pl.LazyFrame:
        if name not in self.tables:
            raise InputError(f"{self.path}: no table {name!r}. It has {', '.join(self.tables)}.")
        path = self.path / f"{name}.parquet"
        return scan(sorted(path.iterdir()) if path.is_dir() else path)

    def table(self, name: str) -> pl.DataFrame:
        return self.scan(name).collect()

    def model_path(self, name: ModelName) -> Path:
        return self.path / "models" / name

    def model(self, name: ModelName, record: type[ModelRecord]) -> TaskResult[ModelRecord] | None:
        """Return a stored model as the result of the task that made it, if the release has it."""
        if name not in self.state.models:
            return None
        path = self.model_path(name)
        return TaskResult(self.state.models[name], path, record.load(path / RECORD_FILE), cached=True)
