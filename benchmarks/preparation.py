"""What `prepare` makes of some files, held in memory, for measurements and tests that need no models."""

from pathlib import Path
from typing import NamedTuple

import polars as pl
from scipy.sparse import csr_array

from topictrail.api.inspection import Inspection
from topictrail.events.schema import CHANNELS
from topictrail.readers.paths import absolute
from topictrail.settings import ShopSettings
from topictrail.shop import guards, preparation
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.ingest import input_files
from topictrail.shop.intents import training_counts
from topictrail.shop.orders import OrdersRecord
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import scratch_store
from topictrail.shop.sequences import load_steps
from topictrail.shop.sessions import scan_sessions


class Prepared(NamedTuple):
    ledger: dict
    events: pl.DataFrame
    dropped: pl.DataFrame
    sessions: pl.DataFrame | None = None
    orders: pl.DataFrame | None = None
    sequences: pl.DataFrame | None = None
    steps: list[csr_array] | None = None
    terms: pl.Series | None = None
    for_intents: tuple[csr_array, list[csr_array], pl.Series] | None = None
    """What `training_counts` returns."""
    order_lines: pl.DataFrame | None = None
    order_record: OrdersRecord | None = None
    channels: list[str] | None = None
    """Of the sessions, in order of time."""


def prepare(*inputs: Path, strict: bool = True, **options) -> Prepared:
    """Unless `least_visitors` is given, every activity is kept, so that a few lines are enough to test with."""
    settings = ShopSettings(**{"least_visitors": 1, **options})
    with scratch_store(input_files(absolute(inputs), settings), settings) as scratch:
        guards.refuse_unreadable(scratch.store.sources if strict else [])
        shop = preparation.prepare(*scratch) if scratch.store.batches() else None
        inspection = Inspection(scratch.folder, scratch.store, shop)
        read = inspection.ledger().model_dump(), inspection.events(), inspection.dropped()
        if shop is None:
            return Prepared(*read)
        sessions = pl.concat(map(scan_sessions, shop.partitions)).drop("session_number").collect()
        events = EventArrays.concatenate(list(map(EventArrays.load, shop.partitions)))
        starts = events.sessions[0]
        return Prepared(
            *read,
            sessions.sort("start", "end", "events"),
            pl.read_parquet(shop.orders / "orders.parquet"),
            pl.read_parquet(shop.sequences / "sequences.parquet"),
            load_steps(shop.counts),
            Pages.load(shop.pages).terms,
            training_counts(shop, settings.dummy_tokens),
            pl.read_parquet(shop.orders / "order_lines.parquet"),
            shop.orders.record,
            CHANNELS.categories.gather(events.channel[starts[events.time[starts].argsort()]]).to_list(),
        )
