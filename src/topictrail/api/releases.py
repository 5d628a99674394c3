"""A release for a person at a notebook: its tables, its summary and the report's charts."""

from pathlib import Path
from typing import Any

import polars as pl

from topictrail.errors import InputError
from topictrail.report.charts import Chart, charts
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.batches import dropped_rows
from topictrail.workspace.folder import Workspace
from topictrail.workspace.records import check_format
from topictrail.workspace.release import Release


class OpenRelease:
    """One run's results. `release[name]` is a table, as a Polars frame."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self.path, self.number, self.tables = release.path, release.number, release.tables
        self.summary: dict[str, Any] = release.summary.model_dump(mode="json")

    def __repr__(self) -> str:
        return f"<release {self.number} at {self.path}>"

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self._release.table(name)

    def scan(self, name: str) -> pl.LazyFrame:
        """Return a table as a lazy frame."""
        return self._release.scan(name)

    def charts(self) -> dict[str, Chart]:
        """Return the report's charts, by name. Each shows itself in a notebook."""
        return charts(self._release)

    def label(self, texts: Any) -> pl.DataFrame:
        """Return the `document`, `theme` and `weight` of new texts. One that fits no theme has none.

        `texts` is a frame with `id` and `text`, or any strings, which are then numbered from 0.
        """
        from topictrail.api.labels import label_texts  # Only now, since numba is slow to load.

        return label_texts(texts, self._release)

    def similar(self, id: str | int, top: int = 10) -> pl.DataFrame:
        """Return the `document`, `similarity`, `theme` and `text` of the documents most like one, nearest first."""
        from topictrail.documents.labelling import Labeller

        return Labeller(self._release).similar(str(id), top)

    def dropped_rows(self) -> pl.DataFrame:
        """Return the `file`, `line` and `reason` of every row of a shop's input that was dropped."""
        folder = Workspace(self.path.parents[1]).store
        return dropped_rows(folder, self._release.state.store, [self.scan("dropped_with_sessions")])


def open_release(workspace: str | Path, number: int | None = None) -> OpenRelease:
    """Open a workspace's latest release, or the one with `number`."""
    folder = open_workspace(workspace)
    release = folder.latest() if number is None else next((r for r in folder.releases() if r.number == number), None)
    if release is None:
        raise InputError(f"{folder.path}: no such release. Check the folder, or start with `topictrail run`.")
    check_format(release.path, release.summary.format)
    return OpenRelease(release)
