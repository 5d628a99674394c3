"""Decide which files need reading, and bring the store's list of files up to date."""

from datetime import timedelta
from functools import partial
from pathlib import Path

from topictrail.errors import InputError
from topictrail.readers.paths import find_files, signature
from topictrail.settings import ShopSettings
from topictrail.shop.parsing import InputFile, ReadResult, read_files, reader_hash
from topictrail.workspace.cache import Runner
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Store

_EARLIER_DIGESTS = 400


def input_files(inputs: list[str], settings: ShopSettings, store: Store) -> list[InputFile]:
    """Find the files of events and of orders. The orders files and the catalogue may lie among the logs."""
    orders = []
    for given in settings.orders:
        try:
            orders += find_files([given])
        except InputError:
            # Orders files are remembered from run to run, and may have been archived since they were read.
            if not store.batches("orders"):
                raise
    events = [path for path in find_files(inputs) if path not in orders and str(path) != settings.catalogue]
    return [InputFile(path, "events") for path in events] + [InputFile(path, "orders") for path in orders]


def ingest(run: Runner, workspace: Workspace, files: list[InputFile], known: Store, settings: ShopSettings) -> Store:
    """Read what is new in the files, and return the `known` store with that added."""
    pending = _needing_reading(files, known, reader_hash(settings))
    results = run.distribute(read_files, [partial(read_files, file, workspace, known, settings) for file in pending])
    store = _within_history(_with_results(known, results), settings.history_days)
    return store if settings.orders else _without_orders(store)


def _needing_reading(files: list[InputFile], store: Store, reader: str) -> list[InputFile]:
    """Return new and changed files, and earlier ones that are still there and were read in another way."""
    sources = store.by_digest()
    pending = {}
    for file in files:
        stamp, content = store.seen.get(str(file.path), ("", ""))
        if stamp != signature(file.path) or (content in sources and sources[content].reader_hash != reader):
            pending[file.path] = file
    for name, (stamp, content) in store.seen.items():
        path, source = Path(name), sources.get(content)
        if source and source.reader_hash != reader and path.is_file() and stamp == signature(path):
            pending[path] = InputFile(path, source.role)
    return list(pending.values())


def _with_results(store: Store, results: list[ReadResult]) -> Store:
    """Add what was read. A file that has grown, or been read again, takes the place of what was known of it."""
    sources = {source.digest: source for source in store.sources}
    this_run = 1 + max((source.run for source in store.sources), default=0)
    for source in filter(None, (result.source for result in results)):
        known = sources.get(source.digest)
        sources[source.digest] = source.replace(run=known.run if known else this_run)
    replaced = {digest for source in sources.values() for digest in source.earlier}
    seen = {name: entry for name, entry in store.seen.items() if Path(name).exists()}
    seen |= {str(result.path): result.seen for result in results}
    kept = [source for digest, source in sorted(sources.items()) if digest not in replaced]
    return store.replace(sources=[each.replace(earlier=each.earlier[-_EARLIER_DIGESTS:]) for each in kept], seen=seen)


def _within_history(store: Store, history_days: int | None) -> Store:
    """Drop the batches that lie wholly before the history window."""
    if history_days is None or (end := store.end) is None:
        return store
    start, sources = end - timedelta(history_days), []
    for source in store.sources:
        old = [batch for batch in source.batches if batch.last and batch.last < start and source.role == "events"]
        rows = source.expired + sum(batch.kept + sum(batch.dropped.values()) for batch in old)
        sources.append(source.replace(batches=[batch for batch in source.batches if batch not in old], expired=rows))
    return store.replace(sources=sources)


def _without_orders(store: Store) -> Store:
    """Drop the orders files, for when their setting is taken back."""
    events = store.replace(sources=store.of_role("events"))
    digests = events.by_digest()
    return events.replace(seen={name: entry for name, entry in store.seen.items() if entry.digest in digests})
