"""Join a device's anonymous events to the user who logs in on it."""

from pathlib import Path
from typing import Any

import polars as pl

from topictrail.readers.events import KINDS, hash_visitors
from topictrail.settings import SessionSettings
from topictrail.sql import query
from topictrail.workspace.batches import scan


def stored_events(batches: list[Path]) -> pl.LazyFrame:
    """With each event's `batch`, as a position in `batches`."""
    files = [batch / "events.parquet" for batch in batches]
    paths = pl.Enum([file.as_posix() for file in files])
    events = scan(files, include_file_paths="batch")
    return events.with_columns(pl.col("batch").cast(paths).to_physical().cast(pl.UInt32))


def link_logins(out: Path, batches: list[Path], settings: SessionSettings, memory_gb: float = 4) -> dict[str, Any]:
    """Write the devices that have logins, and their anonymous events under the visitors they belong to."""
    events = stored_events(batches)
    any_login = scan(batch / "events.parquet" for batch in batches).select(pl.col("device").count()).collect().item()
    logins = (events if any_login else events.clear()).filter(pl.col("device").is_not_null()).collect()
    devices = hash_visitors(logins["device"].unique()).to_frame()
    on_devices = events.filter(pl.col("device").is_null()).join(devices.lazy(), on="who", how="semi")
    anonymous = (on_devices if len(devices) else on_devices.clear()).collect().with_columns(device="visitor")
    both = pl.concat(
        [
            anonymous.with_columns(logged_in=False),
            logins.join(anonymous, on="device", how="semi").with_columns(logged_in=True),
        ]
    ).cast({"kind": pl.String})
    linked = query("logins", {"events": both}, memory_gb, gap=settings.gap_microseconds).cast({"kind": KINDS})
    linked.with_columns(hash_visitors(linked["visitor"])).sort("who").write_parquet(out / "events.parquet")
    devices.write_parquet(out / "devices.parquet")
    return {"linked": int((linked["visitor"] != linked["device"]).sum())}
