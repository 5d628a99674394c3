"""The history window: batches before it retire, and return if it widens while an older release still keeps them."""

from datetime import timedelta
from pathlib import Path

from topictrail.workspace.batches import is_whole_batch
from topictrail.workspace.store import Store


def with_whole_history(store: Store, folder: Path) -> Store:
    """Bring back the retired batches that are still in the store's `folder`, and count the rest as expired."""
    sources = []
    for source in store.sources:
        back = [batch for batch in source.retired if is_whole_batch(folder, batch, source.role)]
        expired = source.expired + sum(batch.rows for batch in source.retired if batch not in back)
        sources.append(source.replace(batches=[*source.batches, *back], retired=[], expired=expired))
    return store.replace(sources=sources)


def within_history(store: Store, history_days: int | None) -> Store:
    """Retire the batches that lie wholly before the history window."""
    if history_days is None or (end := store.end) is None:
        return store
    start, sources = end - timedelta(history_days), []
    for source in store.sources:
        old = [batch for batch in source.batches if batch.last and batch.last < start and source.role == "events"]
        sources.append(source.replace(batches=[batch for batch in source.batches if batch not in old], retired=old))
    return store.replace(sources=sources)
