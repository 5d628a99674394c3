"""Events that a workspace has not read, prepared as its latest release would have prepared them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from topictrail.readers.paths import find_files
from topictrail.settings import Changes, ShopSettings
from topictrail.shop import guards
from topictrail.shop.parsing import InputFile
from topictrail.shop.preparation import Scratch, ShopSessions, prepare_sessions, scratch_store
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import Release


@contextmanager
def sessions_in(
    inputs: Iterable[str | Path],
    workspace: Workspace,
    release: Release,
    changes: Changes,
    until: datetime | None = None,
) -> Iterator[tuple[Scratch, ShopSessions]]:
    """Read files under the release's settings with the `changes` made."""
    files, settings = (
        [InputFile(path, "events") for path in find_files(inputs)],
        release.state.settings.updated(changes),
    )
    assert isinstance(settings, ShopSettings)
    # The release's own copy of the catalogue, which is the one that its models learned with.
    settings = settings.updated({"catalogue": settings.catalogue and release.path / "catalogue.parquet"})
    with scratch_store(files, settings, workspace) as scratch:
        guards.refuse_unreadable(scratch.store.sources)
        guards.refuse_empty(files, scratch.store)
        yield scratch, prepare_sessions(*scratch, until=until)
