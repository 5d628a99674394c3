"""The events that have been posted since the release, in one SQLite file that all workers share."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

from topictrail import limits
from topictrail.live.posted import Event
from topictrail.workspace.damage import damage_error
from topictrail.workspace.folder import Forgotten, Workspace

_SCHEMA = """
pragma journal_mode = wal;
pragma synchronous = normal;
pragma secure_delete = on;
create table if not exists events (
    visitor text, mark text, user text, time integer, kind integer, channel integer, page text
);
create index if not exists by_visitor on events (visitor, time);
"""
_ERASURE = """
with forgotten as (select value from json_each(?2))
delete from events
where visitor in (select value from json_each(?1)) or mark in forgotten
    or mark in (select mark from events where user in forgotten)
returning iif(user in forgotten, user, mark)
"""
"""With a user go the events of the devices that they have logged in on."""
_SECONDS_TO_WAIT = 30
_ROWS_AT_ONCE = 2000
"""Deleted in one transaction, so that requests get their turn."""


class Poster(NamedTuple):
    """Whose events are being posted."""

    hashes: list[int]
    """First that of the visitor that they count for. A device's own follows its user's."""
    marks: list[str]
    """What forgotten.json would hold for the id: first as a visitor's, and then as a device's."""
    user: str | None = None
    """The same for the user id that the events name, if the id is a device's."""


class LiveStore:
    def __init__(self, workspace: Workspace) -> None:
        self.path, self._lock = workspace.live / "events.db", Lock()
        self._connection: sqlite3.Connection | None = None
        self._workspace, self._forgotten = workspace, (0, frozenset[str]())

    def add(self, poster: Poster, events: Sequence[Event]) -> bool:
        """Keep events, unless their visitor is forgotten. Past a limit, the oldest give way: their own, or anyone's."""
        visitor, most = f"{poster.hashes[0]:x}", limits.LIVE_EVENTS_OF_A_VISITOR
        rows = [(visitor, poster.marks[0], poster.user, *event[:-1], json.dumps(event.page)) for event in events]
        with self._transaction() as database:
            # An erasure writes forgotten.json and then takes this lock, so no event can slip in between.
            database.execute("begin immediate")
            if not self._fingerprints().isdisjoint([*poster.marks, poster.user]):
                return False
            database.executemany("insert into events values (?, ?, ?, ?, ?, ?, ?)", rows)
            _delete(database, "where visitor = ? order by time desc limit -1 offset ?", visitor, most)
            while _bytes(database) > limits.LIVE_BYTES and _delete(database, "order by rowid limit ?", len(rows) + 20):
                pass
        return True

    def of(self, poster: Poster, after: int) -> list[Event]:
        if not self._connection and not self.path.exists():
            return []
        with self._transaction() as database:
            query = "select time, kind, channel, page from events where visitor = ? and time > ?"
            rows = [row for each in poster.hashes for row in database.execute(query, (f"{each:x}", after))]
        return [Event(time, kind, channel, tuple(json.loads(page))) for time, kind, channel, page in rows]

    def drop_until(self, time: int) -> None:
        """Delete the events that a release covers."""
        deleted = _ROWS_AT_ONCE
        while deleted == _ROWS_AT_ONCE and self.path.exists():
            with self._transaction() as database:
                deleted = _delete(database, "where time <= ? limit ?", time, _ROWS_AT_ONCE)

    def erase(self, hashes: Sequence[int]) -> Counter[str]:
        """Delete these visitors and all that are forgotten, leaving no copy. Returns the rows that each mark had."""
        if not self.path.exists():
            return Counter()
        with self._transaction() as database:
            ids = json.dumps([f"{each:x}" for each in hashes]), json.dumps(list(self._fingerprints()))
            deleted = Counter(mark for (mark,) in database.execute(_ERASURE, ids))
        with self._transaction() as database:
            if database.execute("pragma wal_checkpoint(truncate)").fetchone()[0]:
                raise OSError(f"{self.path}: it stayed busy, so the erasure is not finished. Run the command again.")
        return deleted

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _fingerprints(self) -> frozenset[str]:
        if (version := self._workspace.version(Forgotten)) != self._forgotten[0]:
            self._forgotten = version, frozenset(self._workspace.read(Forgotten).fingerprints)
        return self._forgotten[1]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._connected() as database:
                    yield database
            except sqlite3.OperationalError as error:
                raise OSError(f"{self.path}: {error}. Check the disk's space and permissions.") from None
            except sqlite3.DatabaseError:
                remedy = "Stop `serve`, and delete its folder. That loses only the events posted since the last run."
                raise damage_error(self.path, remedy) from None

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.parent.mkdir(0o700, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=_SECONDS_TO_WAIT, isolation_level="IMMEDIATE", check_same_thread=False
            )
            connection.executescript(_SCHEMA)
            self._connection = connection
        return self._connection


def _delete(database: sqlite3.Connection, which: str, *values: object) -> int:
    return database.execute(f"delete from events where rowid in (select rowid from events {which})", values).rowcount


def _bytes(database: sqlite3.Connection) -> int:
    names = "page_count", "freelist_count", "page_size"
    pages, free, size = (database.execute(f"pragma {name}").fetchone()[0] for name in names)
    return (pages - free) * size
