"""Notice the files of a workspace that are missing or cut short, and say what to do about each."""

import errno
import json
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.errors import DamageError

CONTENTS = "contents.json"
"""Lists the other files in a task's folder."""
_REMEDIES = {
    "workspace.json": "It holds the key to the pseudonyms. Restore it from a backup, or start a new workspace.",
    "forgotten.json": "Restore it from a backup. Or delete it, and `forget` the same ids again before the next run.",
    "names.json": "Restore it from a backup. Or delete it, and give the names again.",
    "schedule.json": "Delete it, and give `schedule` its inputs again.",
    "state.json": "Restore it from a backup. Or delete its folder, and run again on the files that this release read.",
}
_REBUILT = "Delete it, and the next run rebuilds it."


def damage_error(path: Path, remedy: str | None = None) -> DamageError:
    return DamageError(f"{path}: missing or damaged. {remedy or _REMEDIES.get(path.name, _REBUILT)}")


def list_contents(folder: Path) -> None:
    (folder / CONTENTS).write_text(json.dumps(sorted(path.name for path in folder.iterdir())), "utf-8")


def damaged_file(folder: Path, expected: Iterable[str] = (), thorough: bool = False) -> Path | None:
    """Return any file of a folder that is not whole. Unless `thorough`, tables are judged by their ends."""
    names = {*expected, *(path.name for path in folder.iterdir() if path.is_file())} if folder.is_dir() else {"."}
    if CONTENTS in names and is_whole(folder / CONTENTS):
        names |= set(json.loads((folder / CONTENTS).read_bytes()))
    return next((folder / name for name in sorted(names) if not is_whole(folder / name, thorough)), None)


def is_whole(path: Path, thorough: bool = False) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        elif path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return not thorough or archive.testzip() is None
        elif path.suffix == ".parquet" and thorough:
            pl.read_parquet(path, glob=False, hive_partitioning=False)
        elif ending := {".parquet": b"PAR1", ".html": b"</html>"}.get(path.suffix):
            with path.open("rb") as file:
                file.seek(-len(ending) - 1, os.SEEK_END)
                return ending in file.read() and file.tell() > 12
    except OSError as error:
        # A file that cannot be read just now is not damaged, and must not be deleted as if it were.
        if error.errno not in (None, errno.ENOENT, errno.EINVAL, errno.ENOTDIR, errno.EISDIR):
            raise
        return False
    except ValueError, EOFError, zipfile.BadZipFile, pl.exceptions.PolarsError, pl.exceptions.PanicException:
        return False
    return path.exists()
