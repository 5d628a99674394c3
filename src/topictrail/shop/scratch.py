"""A temporary workspace, for commands that read files and change nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from topictrail.settings import ShopSettings
from topictrail.shop.ingest import ingest
from topictrail.shop.parsing import InputFile
from topictrail.workspace.cache import Runner
from topictrail.workspace.folder import Forgotten, Marker, Workspace
from topictrail.workspace.store import Store


class Scratch(NamedTuple):
    """What `prepare` takes."""

    run: Runner
    folder: Path
    store: Store
    settings: ShopSettings


@contextmanager
def scratch_store(files: list[InputFile], settings: ShopSettings, like: Workspace | None = None) -> Iterator[Scratch]:
    """Read files whole, with no history window. With `like`, pseudonyms and forgotten ids are that workspace's."""
    settings = settings.updated({"history_days": None, "partitions": None})
    with tempfile.TemporaryDirectory(prefix="topictrail-") as temporary:
        workspace = Workspace(Path(temporary))
        if like and like.exists:
            workspace.write(like.read(Marker))
            workspace.write(like.read(Forgotten))
        with workspace.locked():
            run = Runner(workspace.cache)
            yield Scratch(run, workspace.store, ingest(run, workspace, files, Store(), settings), settings)
