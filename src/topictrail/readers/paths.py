"""Find the files behind what the user typed."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath

from topictrail.errors import InputError
from topictrail.locations import is_url, located
from topictrail.readers.remote import Location, RemoteFile, find_again, find_remote

_NOT_DATA = {"_success", "thumbs.db", "desktop.ini", "readme", "readme.md", "readme.txt"}


class NothingFound(InputError):
    """An input names no file."""


def absolute(inputs: Iterable[str | Path]) -> list[str]:
    return [located(_named(given)) for given in inputs]


def find_files(inputs: Iterable[str | Path]) -> list[Location]:
    """The files behind names, folders, globs and URLs, each once."""
    return list(named_files(inputs))


def named_files(inputs: Iterable[str | Path]) -> dict[Location, str]:
    """Each file, with its path from the folder that all the inputs share."""
    found: dict[Location, tuple[PurePath, PurePath]] = {}
    for given in map(_named, inputs):
        if not (own := _remote_files(located(given)) if is_url(given) else _local_files(given)):
            more = ", or end it with * for all names that begin so" * is_url(given)
            raise NothingFound(f"{given}: no such file, or an empty folder. Check the path{more}.")
        found |= own
    shared = os.path.commonpath(root for _, root in found.values()) if found else ""
    return {file: path.relative_to(shared).as_posix() for file, (path, _) in found.items()}


def _local_files(given: str | Path) -> dict[Location, tuple[PurePath, PurePath]]:
    """Return each file's path, and the folder that it was found from."""
    name = os.path.expanduser(given)  # noqa: PTH111 - a glob is not a path
    # A name that exists is not a glob, whatever brackets it holds.
    matches = [Path(name)] if Path(name).exists() else map(Path, sorted(glob.glob(name, recursive=True)))  # noqa: PTH207
    files = [file for match in matches for file in (_files_under(match) if match.is_dir() else [match])]
    if special := [file for file in files if not file.is_file()]:
        raise InputError(f"{special[0]}: not a regular file. Save the data to a file first.")
    root = Path(name).absolute() if Path(name).is_dir() else None
    return {file: (file, root or file.parent) for file in map(Path.absolute, files)}


def _remote_files(url: str) -> dict[Location, tuple[PurePath, PurePath]]:
    root, found = PurePosixPath("/", url), dict[Location, tuple[PurePath, PurePath]]()
    for file in find_remote(url):
        path = PurePosixPath("/", file.url)
        if all(map(_may_be_data, path.relative_to(os.path.commonpath([path, root])).parts)):
            found[file] = path, root if root in path.parents else path.parent
    return found


def _may_be_data(name: str) -> bool:
    return not (name.startswith((".", "~$")) or name.lower() in _NOT_DATA or name.endswith(".toml"))


def _named(given: str | Path) -> str | Path:
    if given == "":  # As a path, it would be the current folder.
        raise InputError('An input is empty (""). Give a file, folder or glob.')
    return given


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not _may_be_data(path.name):
            continue
        if not path.is_dir():
            yield path
        elif not (path / "workspace.json").exists() and not path.is_symlink():
            yield from _files_under(path)


def still_there(names: Iterable[str]) -> dict[str, Location]:
    """Return those of some earlier inputs that can be read again."""
    names = list(names)
    return {name: Path(name) for name in names if not is_url(name) and Path(name).is_file()} | find_again(
        filter(is_url, names)
    )


def size(file: Location) -> float:
    return file.size if isinstance(file, RemoteFile) else file.stat().st_size


def signature(file: Location) -> str:
    """Changes whenever the file does."""
    if isinstance(file, RemoteFile):
        return file.signature
    status = file.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
