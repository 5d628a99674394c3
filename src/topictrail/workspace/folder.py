"""A workspace's folder: its format, key, lock, settings and releases.

workspace.json   the format version, and the key behind visitors' pseudonyms
settings.json    the settings that every run starts from
schedule.json    the inputs that `schedule` was given
names.json       the user's names for intents and themes
forgotten.json   keyed hashes of erased ids
store/           the rows that have been read
cache/           the results of tasks
releases/N/      complete results, never changed (except by `forget`)
latest           a link to one of them. Switching it is what publishes a run
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from topictrail.errors import InputError
from topictrail.settings import DocumentSettings, ShopSettings, WorkspaceKind, WorkspaceSettings, describe_changes
from topictrail.workspace.atomic import UNFINISHED, remove, replacing
from topictrail.workspace.migrations import migrate
from topictrail.workspace.records import FORMAT, Record, check_format
from topictrail.workspace.release import Release

Stored = TypeVar("Stored", bound=Record)
_SECONDS_TO_AWAIT_A_MIGRATION = 600
_OWN_NAMES = ("store", "cache", "releases", "latest", "settings.json")


class Marker(Record):
    format: int
    key: str


class KeptSettings(Record):
    settings: ShopSettings | DocumentSettings | None = None


class Schedule(Record):
    inputs: list[str] = []


class Names(Record):
    intent: dict[int, str] = {}
    theme: dict[int, str] = {}


class Forgotten(Record):
    fingerprints: list[str] = []


_FILES: dict[type[Record], str] = {
    Marker: "workspace.json",
    KeptSettings: "settings.json",
    Schedule: "schedule.json",
    Names: "names.json",
    Forgotten: "forgotten.json",
}


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def at(cls, path: str | Path) -> "Workspace":
        """Open a workspace, which need not exist yet. One in an earlier format is migrated first."""
        workspace = cls(Path(path).expanduser().absolute())
        if workspace.exists:
            check_format(workspace.path / "workspace.json", version := workspace.read(Marker).format)
            if version < FORMAT:
                workspace._migrate()
        elif workspace.path.is_file():
            raise InputError(f"{path}: this is a file. A workspace is a folder.")
        elif taken := next((name for name in _OWN_NAMES if (workspace.path / name).exists()), None):
            raise InputError(f"{path}: not a workspace, and its {taken} would be overwritten. Choose another folder.")
        return workspace

    @property
    def exists(self) -> bool:
        return (self.path / "workspace.json").is_file()

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def key(self) -> bytes:
        return bytes.fromhex(self.read(Marker).key)

    def read(self, kind: type[Stored]) -> Stored:
        """Return one of the workspace's own records, or an empty one if it has not been written."""
        path = self.path / _FILES[kind]
        return kind.load(path) if path.exists() else kind()

    def write(self, record: Record) -> None:
        record.save(self.path / _FILES[type(record)])

    @contextmanager
    def locked(self, timeout: float = 0) -> Iterator[None]:
        """Be the only writer. Readers take no lock, and a killed writer's lock goes with it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / "lock").acquire(timeout=timeout)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is using this workspace. Try again when it has ended."
            ) from None
        with lock:
            if not self.exists:
                self.write(Marker(format=FORMAT, key=secrets.token_hex(32)))
            for folder in (self.path, self.store, self.cache, self.path / "releases"):
                folder.mkdir(exist_ok=True)
                for leftover in list(folder.glob(f"{UNFINISHED}*")):
                    remove(leftover)
            yield

    def settings(self, kind: type[WorkspaceSettings]) -> WorkspaceSettings:
        """Return the workspace's settings, which are the defaults until some are kept."""
        self.latest(kind.kind)
        kept = self.read(KeptSettings).settings
        return kept if isinstance(kept, kind) else kind()

    def keep(self, settings: ShopSettings | DocumentSettings) -> None:
        self.write(KeptSettings(settings=settings))

    def releases(self) -> list[Release]:
        """Return every release, oldest first."""
        return [Release(path) for path in sorted(self.path.glob("releases/[0-9]*"))]

    def latest(self, kind: WorkspaceKind | None = None) -> Release | None:
        """Return the published release, if there is one. After a rollback it is not the newest."""
        if not (self.path / "latest").exists():
            return None
        release = Release((self.path / "latest").resolve())
        if kind and (actual := release.state.settings.kind) != kind:
            raise InputError(f"{self.path}: this is a {actual} workspace. Choose another with --workspace.")
        return release

    def published(self, kind: WorkspaceKind | None = None) -> Release:
        if release := self.latest(kind):
            return release
        raise InputError(f"{self.path}: no results here yet. Check --workspace, or start with `topictrail run`.")

    def newest(self) -> Release | None:
        """Return the release that has read the most, and handed out the highest ids."""
        return next(reversed(self.releases()), None)

    def next_release(self) -> Path:
        newest = self.newest()
        return self.path / "releases" / f"{int(newest.path.name) + 1 if newest else 1:06}"

    def switch_to(self, release: Path) -> None:
        with replacing(self.path / "latest") as temporary:
            temporary.symlink_to(Path("releases", release.name), target_is_directory=True)

    def roll_back(self, number: int | None, discard: bool) -> tuple[Release, list[str]]:
        """Return to release `number`, or the one before the latest. What later ones read is kept, unless `discard`.

        Returns that release, and the changes that it makes to the settings.
        """
        self.published()
        with self.locked():
            releases, latest = {release.number: release for release in self.releases()}, self.published()
            number = number or max((other for other in releases if other < latest.number), default=None)
            if number not in releases:
                kept = ", ".join(map(str, releases))
                raise InputError(f"{self.path}: no such earlier release. It has {kept}; the latest is {latest.number}.")
            target = releases[number]
            changes = describe_changes(self.read(KeptSettings).settings or latest.state.settings, target.state.settings)
            self.keep(target.state.settings)
            self.switch_to(target.path)
            if discard:
                # Ids that later releases handed out stay used.
                target.state.replace(next_ids=releases[max(releases)].state.next_ids).save(target.path / "state.json")
                for later in sorted((other for other in releases if other > number), reverse=True):
                    remove(releases[later].path)
                self.prune(len(releases))
            return target, changes

    def prune(self, keep: int) -> None:
        """Delete old releases, then the batches and cache that nothing recent needs."""
        for release in self.releases()[:-keep]:
            if release != self.latest():
                remove(release.path)
        states = [release.state for release in self.releases()]
        batches = {batch.key for state in states for source in state.store.sources for batch in source.batches}
        results = {folder for state in states[-2:] for folder in state.cache}
        for folder, needed in ((self.store, batches), (self.cache, results)):
            for path in list(folder.iterdir()):
                if path.name not in needed:
                    remove(path)

    def fingerprints(self, ids: list[str]) -> list[str]:
        """Return the keyed hash that forgotten.json holds in place of each id."""
        key = self.key
        return [hashlib.blake2s(text.encode(), key=key, digest_size=16).hexdigest() for text in ids]

    def _migrate(self) -> None:
        try:
            with self.locked(_SECONDS_TO_AWAIT_A_MIGRATION):
                # Read again, since another process may have done it while this one waited.
                if (marker := self.read(Marker)).format < FORMAT:
                    migrate(self.path)
                    self.write(marker.replace(format=FORMAT))
        except OSError as error:
            raise InputError(
                f"{self.path}: an earlier topictrail wrote this, and it cannot be upgraded ({error}). "
                "Open it, or a copy, once with permission to write and some free space."
            ) from None
