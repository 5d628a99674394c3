"""A workspace's folder: its format, key, lock, settings and releases.

workspace.json   the format version, and the key behind visitors' pseudonyms
settings.json    the settings that every run starts from
schedule.json    the inputs that `schedule` was given
names.json       the user's names for intents and themes
forgotten.json   keyed hashes of erased ids
store/           the rows that have been read
cache/           the results of tasks
campaigns/       who was contacted and who was held out, in a folder for each campaign
live/            the events that have been posted to the service since the last run
releases/N/      complete results, never changed (except by `forget`)
latest           a link to one of them. Switching it is what publishes a run
latest.json      its number, for copies that lose the link
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from topictrail.errors import DamageError, InputError
from topictrail.settings import DocumentSettings, ShopSettings, WorkspaceKind, WorkspaceSettings
from topictrail.workspace.atomic import UNFINISHED, remove, replacing
from topictrail.workspace.damage import damage_error
from topictrail.workspace.migrations import migrate
from topictrail.workspace.records import FORMAT, Record, check_format
from topictrail.workspace.release import Release

_SECONDS_TO_AWAIT_A_MIGRATION = 600
MARK_BYTES = 16
_SCHEDULE_LOCK = "schedule.lock"
_OWN_NAMES = ("store", "cache", "releases", "latest", "settings.json")


class Marker(Record):
    format: int
    key: str


class KeptSettings(Record):
    settings: ShopSettings | DocumentSettings | None = None


class Schedule(Record):
    inputs: list[str] = []
    address: str | None = None
    """Where it serves the reports."""


class Names(Record):
    intent: dict[int, str] = {}
    theme: dict[int, str] = {}


class Forgotten(Record):
    fingerprints: list[str] = []
    erasures: int = 0
    """How many have been finished. One that takes only the old texts of replaced documents adds no fingerprint."""
    is_unfinished: bool = False
    """Set before an erasure changes anything, and cleared when it has changed everything."""


@dataclass(frozen=True)
class ForgottenIds:
    """Tells which ids have been forgotten. A `prefix` says what they are ids of, if not of visitors."""

    fingerprints: list[str]
    key: bytes = field(compare=False)

    def marks(self, ids: Iterable[str], prefix: str = "") -> list[str]:
        """Return the keyed hash that forgotten.json holds in place of each id."""
        return [
            hashlib.blake2s((prefix + text).encode(), key=self.key, digest_size=MARK_BYTES).hexdigest() for text in ids
        ]

    def among(self, ids: Iterable[str], prefix: str = "") -> list[str]:
        known, ids = set(self.fingerprints), list(ids) if self.fingerprints else []
        return [text for text, mark in zip(ids, self.marks(ids, prefix), strict=True) if mark in known]


class InUse(Record):
    release: int | None = None


_FILES: dict[type[Record], str] = {
    Marker: "workspace.json",
    KeptSettings: "settings.json",
    Schedule: "schedule.json",
    Names: "names.json",
    Forgotten: "forgotten.json",
    InUse: "latest.json",
}
_OURS = {
    *_OWN_NAMES,
    *_FILES.values(),
    "lock",
    "live",
    "campaigns",
    "simulated",
    "given-catalogue.parquet",
    _SCHEDULE_LOCK,
}


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def at(cls, path: str | Path) -> Workspace:
        """Open a workspace, which need not exist yet. One in an earlier format is migrated first."""
        workspace = cls(Path(path).expanduser().absolute())
        if workspace.exists:
            check_format(workspace.path / "workspace.json", version := workspace.read(Marker).format)
            if version < FORMAT:
                workspace._migrate()
        elif workspace.path.is_file():
            raise InputError(f"{path}: this is a file. A workspace is a folder.")
        elif any(workspace.path.glob("releases/*/state.json")):
            raise damage_error(workspace.path / "workspace.json")
        elif taken := next((name for name in _OWN_NAMES if (workspace.path / name).exists()), None):
            raise InputError(f"{path}: not a workspace, and its {taken} would be overwritten. Choose another folder.")
        return workspace

    @property
    def exists(self) -> bool:
        return (self.path / "workspace.json").is_file()

    @property
    def is_alone(self) -> bool:
        """Whether its folder holds nothing else."""
        return all(path.name in _OURS for path in self.path.iterdir())

    def holds(self, path: Path) -> bool:
        """Say whether a file would be part of the workspace, and not only beside it."""
        inside = [self.path] if self.is_alone else [self.path / name for name in _OURS]
        return any(path.resolve().is_relative_to(folder.resolve()) for folder in inside)

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def campaigns(self) -> Path:
        return self.path / "campaigns"

    @property
    def live(self) -> Path:
        return self.path / "live"

    @property
    def schedule_lock(self) -> FileLock:
        """Held for as long as `schedule` serves this workspace."""
        return FileLock(self.path / _SCHEDULE_LOCK)

    @property
    def is_scheduled(self) -> bool:
        with suppress(Timeout, PermissionError):
            if (self.path / _SCHEDULE_LOCK).exists():
                self.schedule_lock.acquire(timeout=0).lock.release()
            return False
        return True

    @property
    def key(self) -> bytes:
        return bytes.fromhex(self.read(Marker).key)

    def token(self, purpose: str) -> str:
        """Return a name for this workspace that cannot be guessed, and tells nothing of its key."""
        return ForgottenIds([], self.key).marks([purpose], "token:")[0]

    def read[Stored: Record](self, kind: type[Stored]) -> Stored:
        """Return one of the workspace's own records, or an empty one if it has not been written."""
        path = self.path / _FILES[kind]
        return kind.load(path) if path.exists() else kind()

    def version(self, kind: type[Record]) -> int:
        """Return a number that changes whenever a record is written, and is 0 before that."""
        with suppress(FileNotFoundError):
            status = (self.path / _FILES[kind]).stat()
            return hash((status.st_ino, status.st_mtime_ns, status.st_size))
        return 0

    def write(self, record: Record) -> None:
        record.save(path := self.path / _FILES[type(record)])
        path.chmod(0o600)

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
            self._make_private()
            self._restore_link()
            yield

    def settings[Kind: WorkspaceSettings](self, kind: type[Kind]) -> Kind:
        """Return the workspace's settings, which are the defaults until some are kept."""
        self.latest(kind.kind)
        return kept if isinstance(kept := self.kept_settings(), kind) else kind()

    def keep(self, settings: ShopSettings | DocumentSettings) -> None:
        self.write(KeptSettings(settings=settings))

    def releases(self) -> list[Release]:
        """Return every release, oldest first."""
        return [Release(path) for path in sorted(self.path.glob("releases/*")) if path.name.isdecimal()]

    def latest(self, kind: WorkspaceKind | None = None) -> Release | None:
        """Return the published release, if there is one. After a rollback it is not the newest."""
        number, releases = self._number_in_use(), self.releases()
        if not releases:
            return None
        release = next((each for each in releases if each.number == number), releases[-1])
        if kind and (actual := release.state.settings.kind) != kind:
            raise InputError(f"{self.path}: this is a {actual} workspace. Choose another `workspace`.")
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
        self.write(InUse(release=int(release.name)))
        if not (link := self.path / "latest").is_symlink():
            remove(link)
        with replacing(link) as temporary:
            temporary.symlink_to(Path("releases", release.name), target_is_directory=True)

    @property
    def is_linked(self) -> bool:
        """Whether `latest` is a link to the published release, as it is until a copy or a deletion breaks it."""
        link, latest = self.path / "latest", self.latest()
        return latest is None or (link.is_symlink() and link.readlink() == Path("releases", latest.path.name))

    def prune(self, keep: int) -> None:
        """Delete old releases, then the batches and cache that nothing recent needs."""
        latest = self.latest()
        for release in self.releases()[:-keep]:
            if release != latest:
                remove(release.path)
        states = [release.state for release in self.releases()]
        sources = [source for state in states for source in state.store.sources]
        batches = {batch.key for source in sources for batch in source.batches}
        # A release may use the same rows as an earlier reading of their file left them.
        fullest = {
            each.digest: each.outside_history for each in sorted(sources, key=lambda each: -each.outside_history)
        }
        batches |= {b.key for each in sources if fullest[each.digest] < each.outside_history for b in each.retired}
        results = {folder for state in states[-2:] for folder in state.cache}
        for folder, needed in ((self.store, batches), (self.cache, results)):
            for path in list(folder.iterdir()):
                if path.name not in needed:
                    remove(path)

    def forgotten(self) -> ForgottenIds:
        return ForgottenIds(self.read(Forgotten).fingerprints, self.key)

    def kept_settings(self) -> ShopSettings | DocumentSettings | None:
        """Every release has its settings too, so their own file can be done without."""
        with suppress(DamageError):
            if kept := self.read(KeptSettings).settings:
                return kept
        return latest.state.settings if (latest := self.latest()) else None

    def _number_in_use(self) -> int | None:
        """A copy may have made the link a folder or a file, or left it out."""
        link = self.path / "latest"
        with suppress(OSError, ValueError, KeyError, DamageError):
            if link.is_symlink():
                return int(link.readlink().name)
            return self.read(InUse).release or int(json.loads((link / "summary.json").read_bytes())["release"])
        return None

    def _restore_link(self) -> None:
        if not self.is_linked:
            self.switch_to(self.published().path)

    def _make_private(self) -> None:
        """Close the folder to other users. If it holds other things too, close only what is the workspace's."""
        own = [path for path in self.path.iterdir() if path.name in _OURS and not path.is_symlink()]
        for path in [*own, *[self.path] * self.is_alone]:
            with suppress(PermissionError):  # It is another user's, who shares it on purpose.
                if (mode := path.stat().st_mode) & 0o077:
                    path.chmod(mode & 0o700)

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
