"""Open a workspace as a kill, a copy or a bad disk may have left it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from topictrail.errors import InputError
from topictrail.workspace.atomic import remove
from topictrail.workspace.damage import damage_error, damaged_file
from topictrail.workspace.folder import Forgotten, Workspace

_SECONDS_TO_AWAIT_AN_ERASURE = 600


def open_workspace(path: str | Path) -> Workspace:
    """Open a workspace for any command. An erasure that was interrupted is finished first."""
    workspace = Workspace.at(path)
    if workspace.read(Forgotten).is_unfinished:
        from topictrail.upkeep.erasure import finish_erasure  # Only now, since it needs the report's libraries.

        with workspace.locked(_SECONDS_TO_AWAIT_AN_ERASURE):
            if workspace.read(Forgotten).is_unfinished:
                finish_erasure(workspace)
    elif not workspace.is_linked:
        # Locking restores the link. A reader does without it, if the workspace is busy or read-only.
        with suppress(InputError, OSError), workspace.locked():
            pass
    return workspace


@contextmanager
def setting_aside_damage(workspace: Workspace) -> Iterator[None]:
    """Check what cannot be rebuilt. If the block then fails, look for damage that a file's ends do not show."""
    for release in workspace.releases():
        assert release.state
    latest, record = workspace.latest(), workspace.path / "forgotten.json"
    if latest and not record.exists() and not latest.damaged_file() and latest.summary.rows.dropped.get("forgotten"):
        raise damage_error(record)
    try:
        yield
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        published = [latest.path, *filter(Path.is_dir, latest.path.rglob("*"))] if latest else []
        folders = [*published, *workspace.store.iterdir(), *workspace.cache.iterdir()]
        found = [path for folder in folders if (path := damaged_file(folder, thorough=True))]
        if not found:
            raise
        for path in found:
            remove(path)
        raise damage_error(found[0], "It has been deleted. Run again, and what can be is rebuilt.") from error
