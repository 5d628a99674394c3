"""The list of the files that a shop's workspace has read. Their rows are in batches, under `store/`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

from topictrail.settings import ReadSettings
from topictrail.workspace.clock import Day, end_of_data
from topictrail.workspace.records import Record

Role = Literal["events", "orders"]
OptionalTable = Literal["refunds", "new_cookies", "consents"]
"""Most batches have no rows in these. A batch's tallies count them."""


class Tallies(Record):
    """Counts of a batch's kept events, from which a run judges whether its input looks right."""

    by_user_id: int = 0
    by_address: int = 0
    busiest_address: int = 0
    by_proxy: int = 0
    """Of those `by_address`, the ones from busy addresses that are private or have several browsers."""
    local_times: int = 0
    """Rows whose times named no zone."""
    refunds: int = 0
    new_cookies: int = 0
    consents: int = 0
    purchases: int = 0
    purchase_urls: int = 0
    to_forget: list[str] = []
    """Fingerprints of the devices and requests that its rows showed to be a forgotten visitor's."""
    unknown_events: dict[str, int] = {}
    """The commonest names of events that were dropped for having no meaning here."""

    @classmethod
    def total(cls, sources: Iterable[Source]) -> Tallies:
        parts = [batch.tallies for source in sources for batch in source.batches]
        unknown = sum((Counter(part.unknown_events) for part in parts), Counter[str]())
        counts = cls.model_fields.keys() - {"unknown_events", "to_forget"}
        sums = {name: sum(getattr(part, name) for part in parts) for name in counts}
        return cls(unknown_events=dict(unknown.most_common())).replace(**sums)


class Batch(Record):
    """The rows of one piece of a file."""

    key: str
    kept: int
    dropped: dict[str, int]
    tallies: Tallies
    first: datetime | None
    last: datetime | None
    days: dict[date, Day] = {}

    @property
    def rows(self) -> int:
        return self.kept + sum(self.dropped.values())


class Member(NamedTuple):
    name: str
    digest: str
    first_line: int  # in the bundle


class Source(Record):
    """A file, known by its decompressed content, whatever its name is now."""

    name: str
    role: Role
    format: str
    is_log: bool
    digest: str
    length: int
    reader_hash: str
    """Of the code and settings that read it. A file that is still there is read again when this changes."""
    settings: ReadSettings
    """Those that its rows were read with."""
    batches: list[Batch]
    earlier: list[str] = []
    """The digests that it had before it grew."""
    run: int = 0
    """Counts the runs that read anything."""
    modified: int = 0
    """When the file was last written, in seconds since 1970."""
    overwritten: bool = False
    """Whether a later version of the file has replaced some of its rows."""
    retired: list[Batch] = []
    """Batches that are outside the history window. They can return for as long as an older release keeps them."""
    expired: int = 0
    """Rows of retired batches that have been deleted."""
    members: list[Member] = []
    """If it stands for many small logs, which were read as one."""

    @property
    def outside_history(self) -> int:
        return self.expired + sum(batch.rows for batch in self.retired)

    @property
    def age(self) -> tuple[int, int, str, int, str, str]:
        """Sorts files from old to new. Those that were written in one minute, as by a copy, go by their last rows."""
        last = max((str(batch.last) for batch in self.batches if batch.last), default="")
        return self.modified // 60, self.run, last, self.modified, self.name, self.digest


class SeenFile(NamedTuple):
    signature: str  # its size and times
    digest: str


@dataclass(frozen=True)
class StoredBatch:
    """A batch as tasks take it."""

    key: str
    path: Path = field(compare=False)
    source: int
    """Its file's place among all, from old to new."""
    file: str
    is_log: bool
    members: list[Member] = field(compare=False)


class Store(Record):
    sources: list[Source] = []
    seen: dict[str, SeenFile] = {}
    """By path. It saves opening files that have not changed."""
    erased_rows: int = 0
    """How many rows `forget` has taken out, in all."""

    def of_role(self, role: Role) -> list[Source]:
        return [source for source in self.sources if source.role == role]

    def batches(self, role: Role = "events") -> list[tuple[Source, Batch]]:
        """Return the batches that hold rows, earliest first, whatever the order of reading."""
        held = [(source, batch) for source in self.of_role(role) for batch in source.batches if batch.kept]
        return sorted(held, key=lambda pair: (str(pair[1].first), pair[1].key))

    def by_digest(self) -> dict[str, Source]:
        """Return each source under its digest, those that it had before it grew, and those of its members."""
        known = (
            (source, (source.digest, *source.earlier, *(m.digest for m in source.members))) for source in self.sources
        )
        return {digest: source for source, digests in known for digest in digests}

    def located(self, folder: Path, role: Role = "events") -> list[StoredBatch]:
        """Return `batches`, with their places under the store's `folder`."""
        return self._located(folder, self.batches(role))

    def holding(self, folder: Path, table: OptionalTable) -> list[StoredBatch]:
        """Return the batches that have rows in one of the tables that most lack."""
        every = ((source, batch) for source in self.sources for batch in source.batches)
        return self._located(folder, [(source, batch) for source, batch in every if getattr(batch.tallies, table)])

    def _located(self, folder: Path, batches: list[tuple[Source, Batch]]) -> list[StoredBatch]:
        numbers = {source.digest: number for number, source in enumerate(sorted(self.sources, key=attrgetter("age")))}
        return [
            StoredBatch(
                batch.key, folder / batch.key, numbers[source.digest], source.name, source.is_log, source.members
            )
            for source, batch in batches
        ]

    @property
    def end(self) -> datetime | None:
        return end_of_data(batch.days for _, batch in self.batches())


class Ledger(Record):
    """What became of every row: `read` is `kept` plus all that were `dropped`, by reason."""

    read: int
    kept: int
    dropped: dict[str, int]

    @classmethod
    def of(cls, sources: Iterable[Source]) -> Ledger:
        kept, dropped = 0, Counter[str]()
        for source in sources:
            dropped["outside the history window"] += source.outside_history
            for batch in source.batches:
                kept += batch.kept
                dropped.update(batch.dropped)
        return cls(read=kept + dropped.total(), kept=kept, dropped=dict((+dropped).most_common()))

    def without(self, *later: Mapping[str, int]) -> Ledger:
        """Return the ledger after some kept rows have been dropped, for these reasons."""
        dropped = sum(map(Counter, later), Counter(self.dropped))
        return Ledger(read=self.read, kept=self.read - dropped.total(), dropped=dict(dropped.most_common()))
