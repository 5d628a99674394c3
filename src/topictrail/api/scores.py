"""Score visitors with a workspace's latest release, without changing it."""

import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.errors import InputError
from topictrail.prediction.predictor import score_visitors
from topictrail.readers.paths import find_files
from topictrail.settings import Changes, ShopSettings
from topictrail.shop import guards
from topictrail.shop.parsing import InputFile
from topictrail.shop.preparation import prepare_sessions, scratch_store
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.files import scan
from topictrail.workspace.folder import Workspace
from topictrail.workspace.summary import Prediction


def score_events(events: Any, workspace: str | Path, as_of: datetime | None = None) -> pl.DataFrame:
    """Return the `scores` table for a frame of events (Polars or pandas), with the columns of an event table.

    Each visitor is scored as of their last event. With `as_of`, all are scored as of then, and later events
    are ignored. A time without a zone is in UTC.
    """
    frame = events.collect() if isinstance(events, pl.LazyFrame) else pl.DataFrame(events)
    with tempfile.TemporaryDirectory(prefix="topictrail-") as folder:
        frame.write_parquet(path := Path(folder, "events"), compression="lz4")
        try:
            return score_files([path], open_workspace(workspace), as_of, {})
        except InputError as error:
            raise InputError(str(error).replace(str(path), "The frame of events")) from None


def score_files(
    inputs: Iterable[str | Path], workspace: Workspace, as_of: datetime | None, changes: Changes
) -> pl.DataFrame:
    """Score the visitors in some files, read under the release's settings with the `changes` made."""
    release, files = workspace.published("shop"), [InputFile(path, "events") for path in find_files(inputs)]
    predictor, settings = release.model("predictor", Prediction), release.state.settings.updated(changes)
    assert predictor
    assert isinstance(settings, ShopSettings)
    # The release's own copy of the catalogue, which is the one that the predictor learned with.
    settings = settings.updated({"catalogue": settings.catalogue and release.path / "catalogue.parquet"})
    as_of = as_of and as_of.replace(tzinfo=as_of.tzinfo or UTC).astimezone(UTC)
    with scratch_store(files, settings, workspace) as scratch:
        guards.refuse_unreadable(scratch.store.sources)
        guards.refuse_empty(files, scratch.store)
        shop = prepare_sessions(*scratch, until=as_of)
        scores = scratch.run.map(score_visitors, shop.partitions, shop.pages, predictor, as_of)
        return scan(part / "scores.parquet" for part in scores).collect()
