"""The flow's first steps, in a temporary folder and without Prefect, for commands that change nothing."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from topictrail.models.compiling import in_parallel
from topictrail.settings import ShopSettings
from topictrail.shop import intake
from topictrail.shop.ingest import read_file
from topictrail.shop.logins import link_logins
from topictrail.shop.pages import split_urls
from topictrail.shop.sessions import split_sessions
from topictrail.workspace.batches import read
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Partition, Store


class Scratch(NamedTuple):
    workspace: Workspace
    store: Store
    pages: Path
    partitions: list[Path]
    """Empty if no row was kept."""
    dropped_later: list[dict[str, int]]


@contextmanager
def scratch_sessions(
    files: list[Path],
    settings: ShopSettings,
    like: Workspace | None = None,
    until: datetime | None = None,
    strict: bool = True,
) -> Iterator[Scratch]:
    """With `like`, visitors get that workspace's pseudonyms, and those that it has forgotten stay so."""
    with tempfile.TemporaryDirectory(prefix="topictrail-") as temporary:
        workspace = Workspace(Path(temporary))
        for name in ("workspace.json", "forgotten.json"):
            if like and (like.path / name).exists():
                shutil.copy(like.path / name, temporary)

        def folder(name: str) -> Path:
            (workspace.cache / name).mkdir()
            return workspace.cache / name

        with workspace.locked():
            readings = in_parallel(
                lambda path: read_file(workspace, intake.Pending(path, "events"), Store(), settings, strict),
                files,
                2,
            )
            store = intake.updated(Store(), readings)
            batches, pages, logins = store.located(workspace.store), folder("pages"), folder("logins")
            partitions, dropped = [], []
            if batches:
                if until:
                    _keep_until([batch.path for batch in batches], until)
                split_urls(pages, [batch.path for batch in batches], settings)
                link_logins(logins, [batch.path for batch in batches], settings)
                for partition in Partition.all(store, settings.memory_gb):
                    partitions.append(folder(str(partition.number)))
                    dropped.append(
                        split_sessions(partitions[-1], batches, pages, logins, partition, settings, None)["dropped"]
                    )
            yield Scratch(workspace, store, pages, partitions, dropped)


def _keep_until(batches: list[Path], until: datetime) -> None:
    for batch in batches:
        read(batch / "events.parquet").filter(pl.col("time") <= until).write_parquet(batch / "events.parquet")
