"""Copies as files. Each has a folder of its own, and replacing latest.json is what switches readers to it."""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import ValidationError

from topictrail.copies.copy import Copy
from topictrail.errors import InputError
from topictrail.remote.buckets import Bucket, key_of
from topictrail.workspace.atomic import UNFINISHED, remove, replacing
from topictrail.workspace.release import Release

_MARKER, _AT_ONCE = "latest.json", 8
_OURS = re.compile(r"releases/\d{6,}-[0-9a-f]{8}(?=/)")


class FileCopy(Copy):
    path: str
    tables: dict[str, list[str]]
    """The files of each, from the destination."""
    previous: str | None
    """The copy before, which stays for those who are still reading it."""


class Folder:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        if (link := self._path / "latest").exists() and not _OURS.match(
            f"{link.readlink() if link.is_symlink() else ''}/"
        ):
            raise InputError(f"{path}: its `latest` would be overwritten. Choose another folder in `publish`.")

    def read(self, name: str) -> bytes | None:
        return (self._path / name).read_bytes() if (self._path / name).exists() else None

    def write(self, name: str, content: Path | bytes) -> None:
        (self._path / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path / name) as temporary:
            temporary.write_bytes(content) if isinstance(content, bytes) else shutil.copyfile(content, temporary)

    def keep_only(self, current: str, previous: str | None) -> None:
        with replacing(self._path / "latest") as link:
            link.symlink_to(current, target_is_directory=True)
        for path in list(self._path.glob("releases/*")):
            name = f"releases/{path.name}"
            if path.name.startswith(UNFINISHED) or (_OURS.match(f"{name}/") and name not in (current, previous)):
                remove(path)


class Prefix:
    def __init__(self, url: str) -> None:
        self._bucket, self._prefix = Bucket(url), f"{key_of(url).strip('/')}/".lstrip("/")

    def read(self, name: str) -> bytes | None:
        return b"".join(self._bucket.read(self._prefix + name)) if self._bucket.find(self._prefix + name) else None

    def write(self, name: str, content: Path | bytes) -> None:
        self._bucket.write(self._prefix + name, content)

    def keep_only(self, current: str, previous: str | None) -> None:
        keys = (each["path"] for each in self._bucket.objects(f"{self._prefix}releases"))
        copies = ((key, _OURS.match(key.removeprefix(self._prefix))) for key in keys)
        self._bucket.delete([key for key, copy in copies if copy and copy[0] not in (current, previous)])


def copy_files(release: Release, copy: Copy, place: Folder | Prefix, destination: str) -> bool:
    """Make sure that a place has the `copy`. Returns whether it had to be made."""
    try:
        found = FileCopy.model_validate_json(marker) if (marker := place.read(_MARKER)) else None
    except ValidationError:
        raise InputError(f"{destination}: its {_MARKER} is not a copy's. Choose another place in `publish`.") from None
    copy.check_owner(found, destination, f"delete its {_MARKER}")
    if is_new := found is None or found.version != copy.version:
        folder = f"releases/{copy.release:06}-{copy.version}"
        tables = {name: list(_files(release, name)) for name in release.tables}
        names = ["summary.json", *(name for own in tables.values() for name in own)]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda name: place.write(f"{folder}/{name}", release.path / name), names))
        found = FileCopy(
            **dict(copy),
            path=folder,
            tables={table: [f"{folder}/{name}" for name in own] for table, own in tables.items()},
            previous=found.path if found and found.erasures == copy.erasures else None,
        )
        place.write(_MARKER, found.model_dump_json(indent=1).encode())
    assert found
    place.keep_only(found.path, found.previous)
    return is_new


def _files(release: Release, table: str) -> Iterator[str]:
    path = release.path / f"{table}.parquet"
    return (
        file.relative_to(release.path).as_posix() for file in (sorted(path.glob("part-*")) if path.is_dir() else [path])
    )
