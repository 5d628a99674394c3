"""The flow's preparation without Prefect, for measurements and tests that need only its tables and counts."""

from pathlib import Path
from typing import NamedTuple

import polars as pl
from scipy.sparse import csr_array

from topictrail import inspection
from topictrail.readers.paths import find_files
from topictrail.settings import ShopSettings
from topictrail.shop import orders, sequences
from topictrail.shop.pages import read_terms
from topictrail.shop.scratch import scratch_sessions


class Prepared(NamedTuple):
    ledger: dict
    events: pl.DataFrame
    dropped: pl.DataFrame
    sessions: pl.DataFrame | None = None
    orders: pl.DataFrame | None = None
    sequences: pl.DataFrame | None = None
    steps: list[csr_array] | None = None
    terms: pl.Series | None = None


def prepare(*inputs: Path, strict: bool = True, **options) -> Prepared:
    settings = ShopSettings(**options)
    with scratch_sessions(find_files(inputs), settings, strict=strict) as scratch:
        read = (
            inspection.whole_ledger(scratch),
            inspection.kept_events(scratch),
            inspection.all_dropped(scratch),
        )
        if not scratch.partitions:
            return Prepared(*read)
        out, partitions = scratch.workspace.cache, scratch.partitions
        orders.find_orders(out, partitions, scratch.pages, [], settings)
        sequences.build_sequences(out, partitions, out)
        sequences.pad_sequences(out, out, settings.steps)
        sequences.count_activities(out, out, partitions, scratch.pages)
        return Prepared(
            *read,
            pl.concat(pl.read_parquet(partition / "sessions.parquet") for partition in partitions).sort(
                "start", "end", "events"
            ),
            pl.read_parquet(out / "orders.parquet"),
            pl.read_parquet(out / "sequences.parquet"),
            sequences.load_steps(out, settings.steps),
            read_terms(scratch.pages)["term"],
        )
