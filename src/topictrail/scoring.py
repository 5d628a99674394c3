"""Score visitors with a workspace's latest release, without changing it."""

import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.errors import InputError
from topictrail.prediction.batch import score_partition
from topictrail.prediction.predictor import Predictor
from topictrail.readers.paths import find_files
from topictrail.settings import ShopSettings
from topictrail.shop.guards import refuse_empty
from topictrail.shop.intake import Pending
from topictrail.shop.scratch import scratch_sessions
from topictrail.workspace.folder import Workspace


def score_events(events: Any, workspace: str | Path, as_of: datetime | None = None) -> pl.DataFrame:
    """The `scores` table for a frame of events (Polars or pandas), with the columns of an event table.

    Each visitor is scored as of their last event. With `as_of`, all are scored as of then, and later events
    are ignored. A time without a zone is in UTC.
    """
    frame = events.collect() if isinstance(events, pl.LazyFrame) else pl.DataFrame(events)
    with tempfile.TemporaryDirectory(prefix="topictrail-") as folder:
        frame.write_parquet(path := Path(folder, "events"), compression="lz4")
        try:
            return score_files([path], Workspace.at(workspace), as_of)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "The frame of events")) from None


def score_files(
    inputs: Iterable[str | Path],
    workspace: Workspace,
    as_of: datetime | None = None,
    config: Path | None = None,
) -> pl.DataFrame:
    release, files = workspace.published("shop"), find_files(inputs)
    predictor = Predictor.load(release.path / "models" / "train_predictor")
    settings = workspace.settings(ShopSettings, config)
    # The release's own copy of the catalogue, which is the one that the predictor learned with.
    settings = settings.model_copy(
        update={"catalogue": str(release.path / "catalogue.parquet") if settings.catalogue else None}
    )
    as_of = as_of and as_of.replace(tzinfo=as_of.tzinfo or UTC).astimezone(UTC)
    with scratch_sessions(files, settings, workspace, as_of) as scratch:
        refuse_empty([Pending(path, "events") for path in files], scratch.store)
        return pl.concat(
            score_partition(partition, scratch.pages, predictor, as_of) for partition in scratch.partitions
        )
