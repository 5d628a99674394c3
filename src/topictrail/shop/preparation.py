"""From stored events to what the models read. Runs, the backtest, `score` and `inspect` all prepare data here."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topictrail.readers.paths import find_files, signature
from topictrail.settings import CurrencySettings, SessionSettings, ShopSettings, TableSettings, VocabularySettings
from topictrail.shop.catalogue import read_catalogue
from topictrail.shop.common_activities import find_common_activities
from topictrail.shop.ingest import ingest
from topictrail.shop.logins import LinksRecord, link_logins
from topictrail.shop.orders import OrderBatches, OrdersRecord, find_orders
from topictrail.shop.pages import split_urls
from topictrail.shop.parsing import InputFile
from topictrail.shop.sequences import SequencesRecord, build_sequences, count_activities, pad_sequences
from topictrail.shop.sessions import Partition, SessionsRecord, split_sessions
from topictrail.workspace.cache import Runner, TaskResult
from topictrail.workspace.files import load_arrays
from topictrail.workspace.folder import Forgotten, Marker, Workspace
from topictrail.workspace.store import Ledger, Store

_EVENTS_IN_A_GB = 1_200_000
"""Of the whole run's memory, in which a few partitions are at work at once."""


@dataclass(frozen=True)
class ShopSessions:
    """Every visitor's sessions."""

    catalogue: TaskResult[None]
    pages: TaskResult[None]
    links: TaskResult[LinksRecord]
    partitions: list[TaskResult[SessionsRecord]]
    since: datetime | None
    as_of: datetime
    gap: int
    """The longest pause within a session, in microseconds."""


@dataclass(frozen=True)
class Shop(ShopSessions):
    """The sessions, with the orders and buyers' sequences. Its `pages` have only the activities that may be shown."""

    all_pages: TaskResult[None]
    orders: TaskResult[OrdersRecord]
    sequences: TaskResult[SequencesRecord]
    counts: TaskResult[SequencesRecord]

    def page_views(self) -> np.ndarray:
        """Return how often each page was browsed in these sessions."""
        return load_arrays(self.pages.path, ["views"])[0]


def prepare_sessions(
    run: Runner, folder: Path, store: Store, settings: ShopSettings, until: datetime | None = None
) -> ShopSessions:
    """Make the sessions of a store whose batches are in `folder`. With `until`, later events are ignored."""
    assert store.end
    batches, own = store.located(folder), settings.part(SessionSettings)
    since = store.end - timedelta(settings.history_days) if settings.history_days else None
    file = find_files([settings.catalogue])[0] if settings.catalogue else None
    events = Ledger.of(store.of_role("events")).kept
    count = settings.partitions or 1 << int(events / _EVENTS_IN_A_GB / settings.memory_gb).bit_length()

    catalogue = run(read_catalogue, file, signature(file) if file else None, settings.part(TableSettings))
    pages = run(split_urls, batches, catalogue, settings.url_encoding, settings.part(VocabularySettings))
    logins = run(link_logins, batches, store.holding(folder, "new_cookies"), until, own, settings.memory_gb)
    partitions = [Partition(number, count) for number in range(count)]
    sessions = run.map(split_sessions, partitions, batches, pages, logins, since, until, own)
    return ShopSessions(catalogue, pages, logins, sessions, since, until or store.end, own.gap_microseconds)


def prepare(run: Runner, folder: Path, store: Store, settings: ShopSettings, until: datetime | None = None) -> Shop:
    """Make the sessions as `prepare_sessions` does, then the orders and sequences."""
    sessions, memory = prepare_sessions(run, folder, store, settings, until), settings.memory_gb
    batches = OrderBatches(store.located(folder), store.holding(folder, "refunds"), store.located(folder, "orders"))
    own = settings.part(SessionSettings), settings.part(CurrencySettings)
    orders = run(find_orders, sessions.partitions, batches, sessions.pages, sessions.catalogue, *own, memory)
    unpadded = run(build_sequences, sessions.partitions, orders, memory)
    sequences = run(pad_sequences, unpadded, settings.steps, memory)
    common = run(find_common_activities, sessions.partitions, sessions.pages, settings.least_visitors)
    counts = run(count_activities, sequences, sessions.partitions, common)
    return Shop(
        **vars(replace(sessions, pages=common)),
        all_pages=sessions.pages,
        orders=orders,
        sequences=sequences,
        counts=counts,
    )


class Scratch(NamedTuple):
    """What `prepare` takes."""

    run: Runner
    folder: Path
    store: Store
    settings: ShopSettings


@contextmanager
def scratch_store(files: list[InputFile], settings: ShopSettings, like: Workspace | None = None) -> Iterator[Scratch]:
    """Read files whole, with no history window. With `like`, pseudonyms and forgotten ids are that workspace's."""
    settings = settings.updated({"history_days": None, "partitions": None})
    with tempfile.TemporaryDirectory(prefix="topictrail-") as temporary:
        workspace = Workspace(Path(temporary))
        if like and like.exists:
            workspace.write(like.read(Marker))
            workspace.write(like.read(Forgotten))
        with workspace.locked():
            run = Runner(workspace.cache)
            yield Scratch(run, workspace.store, ingest(run, workspace, files, Store(), settings), settings)
