"""A release for a person at a notebook: its tables, and the report's charts."""

from pathlib import Path

import polars as pl

from topictrail.errors import InputError
from topictrail.report.charts import Chart, charts
from topictrail.workspace.batches import dropped_rows
from topictrail.workspace.release import Release


class OpenRelease(Release):
    def charts(self) -> dict[str, Chart]:
        """The report's charts, by name. Each shows itself in a notebook."""
        return charts(self)

    def dropped_rows(self) -> pl.DataFrame:
        """The `file`, `line` and `reason` of every row that was dropped."""
        return dropped_rows(self.path.parents[1] / "store", self.store, [self.scan("dropped_with_sessions")])


def open_release(workspace: str | Path, number: int | None = None) -> OpenRelease:
    """A workspace's latest release, or the one with `number`."""
    path = Path(workspace).expanduser() / ("latest" if number is None else f"releases/{number:06}")
    if not (path / "summary.json").exists():
        raise InputError(f"{path}: no such release. Check the folder, or start with `topictrail run`.")
    release = OpenRelease(path.resolve())
    _ = release.summary  # Refuses a newer format now, not at the first table.
    return release
