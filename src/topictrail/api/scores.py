"""Score visitors with a workspace's latest release, without changing it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.api.new_events import sessions_in
from topictrail.prediction.predictor import score_visitors
from topictrail.readers.frames import as_input
from topictrail.settings import Changes
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.files import scan
from topictrail.workspace.folder import Workspace
from topictrail.workspace.summary import Prediction


def score_events(events: Any, workspace: str | Path, as_of: datetime | None = None) -> pl.DataFrame:
    """Return the `scores` table for a frame of events (Polars or pandas), with the columns of an event table.

    Each visitor is scored as of their last event. With `as_of`, all are scored as of then, and later events
    are ignored. A time without a zone is in UTC.
    """
    with as_input(events, "The frame of events") as path:
        return score_files([path], open_workspace(workspace), as_of, {})


def score_files(
    inputs: Iterable[str | Path], workspace: Workspace, as_of: datetime | None, changes: Changes
) -> pl.DataFrame:
    """Score the visitors in some files, read under the release's settings with the `changes` made."""
    release = workspace.published("shop")
    predictor = release.model("predictor", Prediction)
    assert predictor
    as_of = as_of and as_of.replace(tzinfo=as_of.tzinfo or UTC).astimezone(UTC)
    with sessions_in(inputs, workspace, release, changes, as_of) as (scratch, shop):
        scores = scratch.run.map(score_visitors, shop.partitions, shop.pages, predictor, as_of)
        return scan(part / "scores.parquet" for part in scores).collect()
