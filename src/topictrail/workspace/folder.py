"""A workspace's folder: its format, key, lock and releases.

workspace.json   the format version, and the key behind visitors' pseudonyms
names.json       the user's names for intents and themes
forgotten.json   keyed hashes of erased ids
store/           the rows that have been read
cache/           the results of steps
releases/N/      complete results, never changed (except by `forget`)
latest           a link to one of them. Switching it is what publishes a run
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from topictrail.errors import InputError
from topictrail.settings import Group, Settings, ShopSettings, layered
from topictrail.workspace.atomic import UNFINISHED, read_json, remove, replacing, write_json
from topictrail.workspace.release import FORMAT, Release, check_format
from topictrail.workspace.steps import Step

Kind = Literal["shop", "documents"]


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def at(cls, path: str | Path) -> "Workspace":
        workspace = cls(Path(path).expanduser().absolute())
        if (marker := workspace.path / "workspace.json").is_file():
            check_format(marker, read_json(marker)["format"])
        elif workspace.path.is_file():
            raise InputError(f"{path}: this is a file. A workspace is a folder.")
        elif taken := [name for name in ("store", "cache", "releases", "latest") if (workspace.path / name).exists()]:
            raise InputError(
                f"{path}: not a workspace, and its {taken[0]}/ would be overwritten. Choose another folder."
            )
        return workspace

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def key(self) -> bytes:
        return bytes.fromhex(read_json(self.path / "workspace.json")["key"])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. Readers take no lock, and a killed writer's lock goes with it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / "lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is using this workspace. Try again when it has ended."
            ) from None
        with lock:
            if not (self.path / "workspace.json").exists():
                write_json(self.path / "workspace.json", {"format": FORMAT, "key": secrets.token_hex(32)})
            for folder in (self.path, self.store, self.cache, self.path / "releases"):
                folder.mkdir(exist_ok=True)
                for leftover in list(folder.glob(f"{UNFINISHED}*")):
                    remove(leftover)
            yield

    def releases(self) -> list[Release]:
        """Oldest first."""
        return [Release(path) for path in sorted(self.path.glob("releases/[0-9]*"))]

    def latest(self, kind: Kind | None = None) -> Release | None:
        """The published release. After a rollback it is not the newest."""
        if not (self.path / "latest").exists():
            return None
        release = Release((self.path / "latest").resolve())
        if kind and release.state["kind"] != kind:
            raise InputError(
                f"{self.path}: this is a {release.state['kind']} workspace. Choose another with --workspace."
            )
        return release

    def published(self, kind: Kind | None = None) -> Release:
        if release := self.latest(kind):
            return release
        raise InputError(f"{self.path}: no results here yet. Check --workspace, or start with `topictrail run`.")

    def newest(self) -> Release | None:
        """The release that has read the most, and handed out the highest ids."""
        return next(reversed(self.releases()), None)

    def last_cached(self, name: str, partition: int = 0) -> Step | None:
        """The newest release's result of a step, if the cache still has it. A release lists partitions in order."""
        newest = self.newest()
        folders = [folder for folder in (newest.state["cache"] if newest else ()) if folder.startswith(f"{name}-")]
        if partition < len(folders) and (path := self.cache / folders[partition]).is_dir():
            return Step(name, path, path.name.removeprefix(f"{name}-"), recipe="")
        return None

    def settings(self, kind: type[Group], config: Path | None = None, given: Settings | None = None) -> Group:
        """The remembered settings, under those of a config file, under those given."""
        latest = self.latest("shop" if kind is ShopSettings else "documents")
        return layered(kind, latest.state["settings"] if latest else {}, config, given)

    def next_release(self) -> Path:
        newest = self.newest()
        return self.path / "releases" / f"{newest.number + 1 if newest else 1:06}"

    def switch_to(self, release: Path) -> None:
        with replacing(self.path / "latest") as temporary:
            temporary.symlink_to(Path("releases", release.name), target_is_directory=True)

    def roll_back(self, number: int | None, discard: bool) -> Release:
        """To release `number`, or the one before the latest. What later ones read is kept, unless `discard`."""
        self.published()
        with self.locked():
            releases, latest = {release.number: release for release in self.releases()}, self.published()
            number = number or max((other for other in releases if other < latest.number), default=None)
            if number not in releases:
                raise InputError(
                    f"{self.path}: no such earlier release. "
                    f"It has {', '.join(map(str, releases))}; the latest is {latest.number}."
                )
            target = releases[number]
            self.switch_to(target.path)
            if discard:
                # Ids that later releases handed out stay used.
                write_json(
                    target.path / "state.json",
                    target.state | {"next_ids": releases[max(releases)].state["next_ids"]},
                )
                for later in sorted((other for other in releases if other > number), reverse=True):
                    remove(releases[later].path)
                self.prune(len(releases))
            return target

    def prune(self, keep: int) -> None:
        """Delete old releases, then the batches and cache that nothing recent needs."""
        for release in self.releases()[:-keep]:
            if release != self.latest():
                remove(release.path)
        releases = self.releases()
        batches = {batch.key for release in releases for source in release.store.sources for batch in source.batches}
        steps = {folder for release in releases[-2:] for folder in release.state["cache"]}
        for folder, needed in ((self.store, batches), (self.cache, steps)):
            for path in list(folder.iterdir()):
                if path.name not in needed:
                    remove(path)

    def names(self) -> dict[str, dict[str, str]]:
        return self._read("names.json", {"intent": {}, "theme": {}})

    def forgotten(self) -> list[str]:
        return self._read("forgotten.json", [])

    def fingerprints(self, ids: list[str]) -> list[str]:
        """What `forgotten.json` holds in place of each id."""
        key = self.key
        return [hashlib.blake2s(text.encode(), key=key, digest_size=16).hexdigest() for text in ids]

    def _read(self, name: str, default: Any) -> Any:
        return read_json(self.path / name) if (self.path / name).exists() else default
