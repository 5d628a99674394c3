"""Join a device's anonymous events to the user who logs in on it."""

from datetime import datetime
from pathlib import Path

import polars as pl

from topictrail.events.identity import stable_hash
from topictrail.events.schema import KINDS
from topictrail.settings import SessionSettings
from topictrail.sql import query
from topictrail.workspace.files import scan
from topictrail.workspace.store import StoredBatch


def stored_events(batches: list[StoredBatch], until: datetime | None) -> pl.LazyFrame:
    """Scan the events up to a time, each with its `batch` as a position in `batches`."""
    files = [batch.path / "events.parquet" for batch in batches]
    paths = pl.Enum([file.as_posix() for file in files])
    events = scan(files, include_file_paths="batch")
    events = events.filter(pl.col("time") <= until) if until else events
    return events.with_columns(pl.col("batch").cast(paths).to_physical().cast(pl.UInt32))


def link_logins(
    out: Path, batches: list[StoredBatch], until: datetime | None, settings: SessionSettings, memory_gb: float
) -> None:
    """Find the devices that have logins, and give their anonymous events to the visitors they belong to."""
    events = stored_events(batches, until)
    files = (batch.path / "events.parquet" for batch in batches)
    any_login = scan(files).select(pl.col("device").count()).collect().item()
    logins = (events if any_login else events.clear()).filter(pl.col("device").is_not_null()).collect()
    devices = stable_hash(logins["device"].unique()).to_frame("visitor_hash")
    on_devices = events.filter(pl.col("device").is_null()).join(devices.lazy(), on="visitor_hash", how="semi")
    anonymous = (on_devices if len(devices) else on_devices.clear()).collect().with_columns(device="visitor")
    logged_in = logins.join(anonymous, on="device", how="semi")
    both = pl.concat([anonymous.with_columns(logged_in=False), logged_in.with_columns(logged_in=True)])
    tables = {"events": both.cast({"kind": pl.String})}
    linked = query("logins", tables, memory_gb, gap=settings.gap_microseconds).cast({"kind": KINDS})
    linked = linked.with_columns(visitor_hash=stable_hash(linked["visitor"]))
    linked.sort("visitor_hash").write_parquet(out / "events.parquet")
    devices.write_parquet(out / "devices.parquet")
