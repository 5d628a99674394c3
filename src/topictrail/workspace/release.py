"""A release: one run's complete results, and what the next run carries on from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from glob import has_magic
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from topictrail.errors import InputError
from topictrail.locations import FRAME, is_url
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.workspace.cache import RECORD_FILE, TaskResult
from topictrail.workspace.damage import damage_error, damaged_file, is_whole
from topictrail.workspace.files import scan
from topictrail.workspace.records import Record
from topictrail.workspace.store import Store
from topictrail.workspace.summary import DocumentsSummary, ShopSummary, Topic

Snapshots = Literal["data", "intents-data", "themes-data", "predictor-data"]
ModelName = Literal[
    "intents",
    "themes",
    "predictor",
    "backtest",
    "item-ranker",
    "recommender",
    "histories",
    "corpus",
    "term-counts",
    "embeddings",
    Snapshots,
]
"""The folders under a release's `models/`. The snapshots are of its own data, and of each model's at its fit."""
DOCUMENT_STORE: tuple[ModelName, ...] = ("corpus", "term-counts")
"""What a collection has read. Like a shop's store, it outlasts a rollback."""
TOPIC_MODELS: dict[Topic, ModelName] = {"intent": "intents", "theme": "themes"}
OWN_COLUMNS = ("document", "theme", "weight", "time")
"""Those of a collection's `document_themes`. Any other is the user's."""
_PAGES = ("summary.json", "artifacts.json", "report.html")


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
    tables: dict[str, int] = {}
    """The number of parts in each."""
    parent: int | None = None
    """The release that was in use when this one was published."""

    @property
    def remaining_inputs(self) -> list[str]:
        return [
            name
            for name in self.inputs
            if not name.startswith(FRAME) and (is_url(name) or has_magic(name) or Path(name).exists())
        ]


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
    copied: str | None = None  # what became of the copy, in a sentence


@dataclass(frozen=True)
class Release:
    path: Path

    @property
    def number(self) -> int:
        return int(self.path.name)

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
        path = self.path / f"{name}.parquet"
        if name not in self.tables and name not in self.state.tables:
            raise InputError(f"{self.path}: no table {name!r}. It has {', '.join(self.tables)}.")
        if damaged := self._damaged_part(name):
            raise damage_error(damaged)
        return scan(sorted(path.glob("part-*")) if path.is_dir() else path)

    def table(self, name: str) -> pl.DataFrame:
        try:
            return self.scan(name).collect()
        except pl.exceptions.PolarsError, pl.exceptions.PanicException:
            raise damage_error(self.path / f"{name}.parquet") from None

    def damaged_file(self) -> Path | None:
        """Return a table or page that is missing or cut short, if one is."""
        parts = map(self._damaged_part, {*self.tables, *self.state.tables})
        return next(filter(None, parts), None) or damaged_file(self.path, _PAGES)

    def damaged_model(self, name: ModelName) -> Path | None:
        return damaged_file(self.model_path(name), [RECORD_FILE]) if name in self.state.models else None

    def _damaged_part(self, name: str) -> Path | None:
        path, count = self.path / f"{name}.parquet", self.state.tables.get(name, 0)
        if path.is_dir():
            return damaged_file(path, [f"part-{number:03}.parquet" for number in range(count)])
        return None if is_whole(path) else path

    def model_path(self, name: ModelName) -> Path:
        return self.path / "models" / name

    def model[ModelRecord: Record](self, name: ModelName, record: type[ModelRecord]) -> TaskResult[ModelRecord] | None:
        """Return a stored model as the result of the task that made it, if the release has it."""
        if name not in self.state.models:
            return None
        if damaged := self.damaged_model(name):
            raise damage_error(damaged)
        path = self.model_path(name)
        return TaskResult(self.state.models[name], path, record.load(path / RECORD_FILE), cached=True)
