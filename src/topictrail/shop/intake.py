"""Decide which files need reading, and fold what was read into the store's list. Opens no file."""

from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from topictrail.errors import InputError
from topictrail.readers.paths import find_files, signature
from topictrail.settings import ReadSettings, ShopSettings
from topictrail.workspace.steps import code_digest, digest
from topictrail.workspace.store import Role, Source, Store

_EARLIER_DIGESTS = 400


class Pending(NamedTuple):
    path: Path
    role: Role


class Reading(NamedTuple):
    path: Path
    signature: str
    digest: str
    source: Source | None
    """None if this content had been read already."""


def reading_recipe(settings: ShopSettings) -> str:
    return digest([code_digest("readers"), settings.part(ReadSettings), settings.history_days])


def find(inputs: list[str], settings: ShopSettings, store: Store) -> list[Pending]:
    """The orders files and the catalogue may lie among the logs."""
    orders = []
    for given in settings.orders:
        try:
            orders += find_files([given])
        except InputError:
            # Orders files are remembered from run to run, and may have been archived since they were read.
            if not store.batches("orders"):
                raise
    events = [path for path in find_files(inputs) if path not in orders and str(path) != settings.catalogue]
    return [Pending(path, "events") for path in events] + [Pending(path, "orders") for path in orders]


def without_orders(store: Store) -> Store:
    """As if no orders file had been read, for when the setting is taken back."""
    sources = store.by_digest()
    seen = {
        name: entry for name, entry in store.seen.items() if getattr(sources.get(entry[1]), "role", None) == "events"
    }
    return Store(sources=[source for source in store.sources if source.role == "events"], seen=seen)


def plan(files: list[Pending], store: Store, recipe: str) -> list[Pending]:
    """New and changed files, and earlier ones that are still there and were read under other settings."""
    sources = store.by_digest()
    pending = {}
    for file in files:
        stamp, content = store.seen.get(str(file.path), ("", ""))
        if stamp != signature(file.path) or (content in sources and sources[content].recipe != recipe):
            pending[file.path] = file
    for name, (stamp, content) in store.seen.items():
        path, source = Path(name), sources.get(content)
        if source and source.recipe != recipe and path.is_file() and stamp == signature(path):
            pending[path] = Pending(path, source.role)
    return list(pending.values())


def updated(store: Store, readings: list[Reading]) -> Store:
    """A file that has grown, or been read again, takes the place of what was known of it."""
    sources = {source.digest: source for source in store.sources}
    this_run = 1 + max((source.run for source in store.sources), default=0)
    for _, _, content, source in readings:
        if source:
            sources[content] = source.model_copy(
                update={"run": sources[content].run if content in sources else this_run}
            )
    replaced = {digest for source in sources.values() for digest in source.earlier}
    seen = {name: entry for name, entry in store.seen.items() if Path(name).exists()}
    seen |= {str(reading.path): (reading.signature, reading.digest) for reading in readings}
    kept = [source for digest, source in sorted(sources.items()) if digest not in replaced]
    return Store(sources=[s.model_copy(update={"earlier": s.earlier[-_EARLIER_DIGESTS:]}) for s in kept], seen=seen)


def expired(store: Store, history_days: int | None) -> Store:
    """Without the batches that lie wholly before the history window."""
    if history_days is None or (end := store.end) is None:
        return store
    start, sources = end - timedelta(history_days), []
    for source in store.sources:
        old = [batch for batch in source.batches if batch.last and batch.last < start and source.role == "events"]
        rows = source.expired + sum(batch.kept + sum(batch.dropped.values()) for batch in old)
        sources.append(
            source.model_copy(update={"batches": [b for b in source.batches if b not in old], "expired": rows})
        )
    return store.model_copy(update={"sources": sources})
