"""From a shop's files to sessions, orders and padded sequences.

Each task imports its work only when it runs, so that a run with nothing new loads no numerical library.
"""

from datetime import timedelta
from pathlib import Path
from typing import Any

from topictrail.settings import ActivitySettings, SessionSettings, ShopSettings
from topictrail.shop.intake import Pending, Reading
from topictrail.tasks.caching import Cached, retried
from topictrail.workspace.atomic import write_json
from topictrail.workspace.folder import Workspace
from topictrail.workspace.steps import Step, code_digest, digest
from topictrail.workspace.store import Partition, Store, StoredBatch


@retried("read-files", "Parse new and changed files into the workspace's store.")
def read_files(workspace: Workspace, files: list[Pending], known: Path | None, settings: ShopSettings) -> list[Reading]:
    from topictrail.shop.ingest import read_file
    from topictrail.workspace.release import Release

    store = Release(known).store if known else Store()
    return [read_file(workspace, file, store, settings) for file in files]


@Cached
def read_events(out: Path, store: Store, forgotten: list[str]) -> None:
    """List the batches of events that the workspace holds."""
    write_json(out / "store.json", store.model_dump(mode="json"))


@Cached
def split_urls(
    out: Path, events: Step, settings: ActivitySettings, catalogue_version: str | None, *, shortcut: Step | None
) -> dict[str, Any]:
    """Split each distinct page into activities, unless an earlier run has."""
    from topictrail.shop import pages

    rules = digest([code_digest(), settings, catalogue_version])
    earlier = shortcut.path if shortcut and shortcut.facts.get("rules") == rules else None
    return pages.split_urls(out, [batch.path for batch in _batches(events)], settings, earlier) | {"rules": rules}


@Cached
def link_logins(out: Path, events: Step, settings: SessionSettings, *, memory_gb: float) -> dict[str, Any]:
    """Join each device's anonymous events to the user who logs in on it."""
    from topictrail.shop import logins

    return logins.link_logins(out, [batch.path for batch in _batches(events)], settings, memory_gb)


@Cached
def split_sessions(
    out: Path, events: Step, pages: Step, logins: Step, partition: Partition, settings: SessionSettings
) -> dict[str, Any]:
    """Sort one partition of visitors' events into sessions."""
    from topictrail.shop import sessions

    end = _store(events).end
    since = end - timedelta(settings.history_days) if end and settings.history_days else None
    return sessions.split_sessions(out, _batches(events), pages.path, logins.path, partition, settings, since)


@Cached
def find_orders(
    out: Path, events: Step, visits: list[Step], pages: Step, settings: SessionSettings, *, memory_gb: float
) -> dict[str, Any]:
    """Count each order once, and join the orders files."""
    from topictrail.shop import orders

    filed = _store(events).located(events.path.parents[1] / "store", "orders")
    return orders.find_orders(out, paths(visits), pages.path, filed, settings, memory_gb)


@Cached
def build_sequences(out: Path, visits: list[Step], orders: Step, *, memory_gb: float) -> None:
    """Keep buyers, and cut their sessions into one sequence an order."""
    from topictrail.shop import sequences

    sequences.build_sequences(out, paths(visits), orders.path, memory_gb)


@Cached
def pad_sequences(out: Path, unpadded: Step, steps: int, *, memory_gb: float) -> dict[str, Any]:
    """Put dummy sessions in front of short sequences."""
    from topictrail.shop import sequences

    return sequences.pad_sequences(out, unpadded.path, steps, memory_gb)


@Cached
def count_activities(out: Path, padded: Step, visits: list[Step], pages: Step) -> dict[str, Any]:
    """Count the activities of each step of each sequence."""
    from topictrail.shop import sequences

    return sequences.count_activities(out, padded.path, paths(visits), pages.path)


def paths(steps: list[Step]) -> list[Path]:
    return [step.path for step in steps]


def _store(events: Step) -> Store:
    return Store.model_validate_json((events / "store.json").read_bytes())


def _batches(events: Step) -> list[StoredBatch]:
    return _store(events).located(events.path.parents[1] / "store")
