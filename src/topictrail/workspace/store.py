"""The list of what a workspace has read. The rows themselves are in batches, under `store/`."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

Role = Literal["events", "orders"]
_EVENTS_IN_A_GB = 1_200_000
"""Of the whole run's memory, in which a few partitions are at work at once."""


class Batch(BaseModel):
    """The rows of one piece of a file."""

    key: str
    kept: int
    dropped: dict[str, int]
    facts: dict[str, int]
    first: datetime | None
    last: datetime | None
    days: dict[date, tuple[int, datetime]] = {}
    """Each day's number of events and last event."""


class Source(BaseModel):
    """A file, known by its decompressed content, whatever its name is now."""

    name: str
    role: Role
    format: str
    is_log: bool
    digest: str
    length: int
    recipe: str
    """How it was read. A file that is still there is read again when this changes."""
    batches: list[Batch]
    earlier: list[str] = []
    """The digests that it had before it grew."""
    run: int = 0
    """Counts the runs that read anything. Where files disagree about an order, the later is right."""
    expired: int = 0
    """Rows deleted by the history window."""


class StoredBatch(NamedTuple):
    path: Path
    source: int
    file: str
    is_log: bool


class Store(BaseModel):
    sources: list[Source] = []
    seen: dict[str, tuple[str, str]] = {}
    """By path: size and times, and the digest then. It saves opening files that have not changed."""

    def batches(self, role: Role = "events") -> list[tuple[Source, Batch]]:
        """Those that hold rows, earliest first whatever the order of reading, so that events come nearly sorted."""
        held = [(source, batch) for source in self.sources if source.role == role for batch in source.batches]
        return sorted((pair for pair in held if pair[1].kept), key=lambda pair: (str(pair[1].first), pair[1].key))

    def by_digest(self) -> dict[str, Source]:
        """Each source, under its digest and under those that it had before it grew."""
        return {digest: source for source in self.sources for digest in (source.digest, *source.earlier)}

    def located(self, folder: Path, role: Role = "events") -> list[StoredBatch]:
        in_order = sorted(self.sources, key=lambda source: (source.run, source.name, source.digest))
        numbers = {source.digest: number for number, source in enumerate(in_order)}
        return [
            StoredBatch(folder / batch.key, numbers[source.digest], source.name, source.is_log)
            for source, batch in self.batches(role)
        ]

    @property
    def end(self) -> datetime | None:
        """The time of the last event, leaving out stragglers: one wrong clock must not move the present."""
        counts, lasts = Counter[date](), dict[date, datetime]()
        for _, batch in self.batches():
            for day, (count, last) in batch.days.items():
                counts[day] += count
                lasts[day] = max(last, lasts.get(day, last))
        days, later, end = sorted(counts, reverse=True), 0, None
        few = max(max(counts.values(), default=0) / 200, min(3, counts.total() / 30))
        for day, before in zip(days, [*days[1:], None], strict=False):
            end, later = end or lasts[day], later + counts[day]
            if later > few:
                break
            if before and day - before > timedelta(1):
                end = None
        return end


class Partition(NamedTuple):
    """One of some equal ranges of the visitors' hashes."""

    number: int
    of: int

    @classmethod
    def all(cls, store: Store, memory_gb: float = 4, count: int | None = None) -> list["Partition"]:
        events = sum(batch.kept for _, batch in store.batches())
        count = count or 1 << int(events / (_EVENTS_IN_A_GB * memory_gb)).bit_length()
        return [cls(number, count) for number in range(count)]


def ledger(sources: Iterable[Source], dropped_later: Iterable[dict[str, int]] = ()) -> dict[str, Any]:
    """`read` = `kept` + all `dropped`, where some rows that a reader kept were dropped with their session."""
    kept, dropped = 0, Counter[str]()
    for source in sources:
        dropped["outside the history window"] += source.expired
        for batch in source.batches:
            kept += batch.kept
            dropped.update(batch.dropped)
    for reasons in dropped_later:
        kept -= sum(reasons.values())
        dropped.update(reasons)
    return {"read": kept + dropped.total(), "kept": kept, "dropped": dict((+dropped).most_common())}


def facts(sources: Iterable[Source]) -> Counter[str]:
    return sum((Counter(batch.facts) for source in sources for batch in source.batches), Counter())
