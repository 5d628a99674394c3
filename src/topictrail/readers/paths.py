"""Find the files behind what the user typed."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from topictrail.errors import InputError

_NOT_DATA = {"_success", "thumbs.db", "desktop.ini", "readme", "readme.md", "readme.txt"}


def absolute(inputs: Iterable[str | Path]) -> list[str]:
    return [str(Path(_named(given)).expanduser().absolute()) for given in inputs]


def find_files(inputs: Iterable[str | Path]) -> list[Path]:
    """The files behind names, folders and globs, each once."""
    return list(named_files(inputs))


def named_files(inputs: Iterable[str | Path]) -> dict[Path, str]:
    """Each file, with its path from the folder that all the inputs share."""
    found: dict[Path, Path | None] = {}
    for given in inputs:
        name = os.path.expanduser(_named(given))  # noqa: PTH111 - a glob is not a path
        # A name that exists is not a glob, whatever brackets it holds.
        matches = [Path(name)] if Path(name).exists() else map(Path, sorted(glob.glob(name, recursive=True)))  # noqa: PTH207
        files = [file for match in matches for file in (_files_under(match) if match.is_dir() else [match])]
        if not files:
            raise InputError(f"{given}: no such file, or an empty folder. Check the path.")
        if special := [file for file in files if not file.is_file()]:
            raise InputError(f"{special[0]}: not a regular file. Save the data to a file first.")
        found |= {file.absolute(): Path(name).absolute() if Path(name).is_dir() else None for file in files}
    roots = {root or file.parent for file, root in found.items()}
    shared = os.path.commonpath(roots) if roots else ""
    return {file: file.relative_to(shared).as_posix() for file in found}


def _named(given: str | Path) -> str | Path:
    if given == "":  # As a path, it would be the current folder.
        raise InputError('An input is empty (""). Give a file, folder or glob.')
    return given


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name.lower() in _NOT_DATA or path.suffix == ".toml":
            continue
        if not path.is_dir():
            yield path
        elif not (path / "workspace.json").exists() and not path.is_symlink():
            yield from _files_under(path)


def signature(path: Path) -> str:
    """Changes whenever the file does."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
