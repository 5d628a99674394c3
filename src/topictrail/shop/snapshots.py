"""A small description of a shop's data, kept beside each model, from which a later run sees what has changed."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from topictrail.events.identity import stable_hash
from topictrail.models.threads import in_parallel
from topictrail.readers.times import microseconds
from topictrail.shop.event_arrays import EventArrays, hash_integers
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.policy import Drift
from topictrail.workspace.records import Record

_CHECKSUMS = 10_000


class Snapshot(Record):
    """Beside it are the lowest checksums of events, orders and buyers: samples that later ones take again."""

    as_of: datetime
    since: datetime | None
    events: int
    sessions: int
    orders: int
    categorised_orders: int
    erased_rows: int


def take_snapshot(out: Path, shop: Shop, erased_rows: int) -> Snapshot:
    """Count the shop's data, and take checksums of a sample of it."""
    pages = Pages.load(shop.all_pages)
    # By their activities, since pages are numbered afresh each night.
    starts, activities = pages.activities.rows()
    running_sum = np.cumulative_sum(stable_hash(pages.terms).to_numpy()[activities], include_initial=True)
    by_page = np.diff(running_sum[starts]).view(np.int64)

    def sample(own: EventArrays) -> pl.DataFrame:
        checksums = hash_integers(4 * own.time + own.kind + by_page[own.page])
        return _lowest(pl.DataFrame({"time": own.time, "checksum": checksums}))

    events = in_parallel(sample, map(EventArrays.load, shop.partitions))
    orders = read(shop.orders / "orders.parquet").with_columns(pl.col("time").to_physical())
    lines = read(shop.orders / "order_lines.parquet").group_by("visitor", "order")
    bought = lines.agg(categories=pl.col("category").drop_nulls().unique().sort().str.join("|").replace("", None))
    orders = orders.join(bought, on=["visitor", "order"])
    texts = {
        # An order that gains a category is late, not corrected, so its time has a checksum of its own.
        "orders": pl.concat_list(pl.col("time").cast(pl.String), pl.format("{} {}", "time", "categories")),
        "buyers": pl.concat_list(pl.format("{} {}", "time", "visitor")),
    }
    samples = {"events": pl.concat(events)}
    for name, text in texts.items():
        rows = orders.select("time", text=text).explode("text").drop_nulls()
        samples[name] = rows.select("time", checksum=stable_hash(rows["text"]))
    lowest = pl.concat(_lowest(rows).with_columns(of=pl.lit(name)) for name, rows in samples.items())
    lowest.write_parquet(out / "checksums.parquet")
    return Snapshot(
        as_of=shop.as_of,
        since=shop.since,
        events=sum(partition.record.events for partition in shop.partitions),
        sessions=sum(partition.record.sessions for partition in shop.partitions),
        orders=shop.orders.record.orders,
        categorised_orders=shop.orders.record.with_category,
        erased_rows=erased_rows,
    )


def drift_since(
    then: TaskResult[Snapshot] | None, now: TaskResult[Snapshot], sizes: Sequence[str], corrected: Sequence[str]
) -> Drift:
    """Compare two snapshots, in the named `sizes` and for corrections to "events", "orders" or "buyers"."""
    erased: Literal["a visitor"] | None = (
        "a visitor" if now.record.erased_rows > (then.record.erased_rows if then else 0) else None
    )
    if then is None:
        return Drift(upgraded=True, erased=erased)
    return Drift(
        sizes={name.replace("_", " "): (getattr(then.record, name), getattr(now.record, name)) for name in sizes},
        erased=erased,
        corrected={name: _corrected_share(name, then, now) for name in corrected},
    )


def _corrected_share(name: str, then: TaskResult[Snapshot], now: TaskResult[Snapshot]) -> float:
    """Return the share of one sample of `then` that has changed or gone, other than by growing old."""
    old, new = (read(snapshot / "checksums.parquet").filter(of=name) for snapshot in (then, now))
    if now.record.since:
        old = old.filter(pl.col("time") >= microseconds(now.record.since))
    if len(new) == _CHECKSUMS:
        old = old.filter(pl.col("checksum") < new["checksum"].max())
    # By count, since many orders share a checksum where times are whole days.
    both = old.group_by("checksum").len("then").join(new.group_by("checksum").len("now"), on="checksum", how="left")
    return int((both["then"].cast(pl.Int64) - both["now"].fill_null(0)).clip(0).sum()) / max(len(old), 1)


def _lowest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.bottom_k(_CHECKSUMS, by="checksum")
