"""Erase a visitor from the store, the cache and every release."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.publishing import present, republish, rewrite
from topictrail.settings import ShopSettings
from topictrail.shop.forgetting import without_forgotten
from topictrail.shop.ingest import write_batch
from topictrail.shop.session_themes import without_visitors
from topictrail.workspace.atomic import new_folder, read_json, remove, replacing, write_json
from topictrail.workspace.batches import read, scan
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import Release
from topictrail.workspace.steps import digest
from topictrail.workspace.store import Batch


def forget(workspace: Workspace, visitors: list[str]) -> int:
    """Returns how many stored rows went. It can be run again after a kill, and finishes the job."""
    workspace.published("shop")
    with workspace.locked():
        releases = workspace.releases()
        ids = [*visitors, *_devices(workspace, visitors)]
        theirs = pl.col("visitor").is_in(ids)
        orders = {order for release in releases for order in release.scan("orders").filter(theirs).collect()["order"]}
        marks = workspace.fingerprints([*ids, *(f"order:{order}" for order in orders)])
        write_json(workspace.path / "forgotten.json", sorted({*workspace.forgotten(), *marks}))

        for step in list(workspace.cache.iterdir()):
            remove(step)
        stored = {
            batch.key: batch for release in releases for source in release.store.sources for batch in source.batches
        }
        cleaned = {key: _clean_batch(workspace, batch) for key, batch in stored.items()}
        for release in releases:
            _clean_release(workspace, release, ids, cleaned)
        # A new release, so that a running service lets go of the old scores.
        republish(workspace)
        workspace.prune(workspace.settings(ShopSettings).keep_releases)
        return sum(batch.kept - cleaned[key].kept for key, batch in stored.items())


def _devices(workspace: Workspace, visitors: list[str]) -> list[str]:
    """Where they logged in. Those devices' anonymous events may be theirs, so they go too."""
    events = scan(sorted(workspace.store.glob("*/events.parquet")))
    return (
        events.filter(pl.col("visitor").is_in(visitors))
        .select("device")
        .drop_nulls()
        .unique()
        .collect()["device"]
        .to_list()
    )


def _clean_batch(workspace: Workspace, batch: Batch) -> Batch:
    """Under a new key, so that the old one is whole for as long as any release names it."""
    tables = {path.stem: read(path) for path in (workspace.store / batch.key).glob("*.parquet")}
    cleaned = without_forgotten(tables, workspace)
    if all(cleaned[name].equals(table) for name, table in tables.items()):
        return batch
    key = digest([batch.key, workspace.forgotten()])
    with new_folder(workspace.store / key) as folder:
        write_batch(folder, cleaned, key, Counter(batch.facts))
    return Batch.model_validate(read_json(workspace.store / key / "batch.json"))


def _clean_release(workspace: Workspace, release: Release, ids: list[str], cleaned: dict[str, Batch]) -> None:
    theirs = pl.col("visitor").is_in(ids)
    for path in list(release.path.rglob("sketched.npy")):
        with replacing(path) as temporary:
            np.save(temporary, without_visitors(np.load(path), ids))
    for path in filter(Path.is_file, release.path.rglob("*.parquet")):
        table = scan(path)
        if "visitor" in table.collect_schema() and len(table.filter(theirs).head(1).collect()):
            rewrite(path, table.filter(~theirs).collect())
    store = release.store.model_copy(deep=True)
    for source in store.sources:
        source.batches = [cleaned[batch.key] for batch in source.batches]
    write_json(release.path / "state.json", release.state | {"store": store.model_dump(mode="json")})

    def count(table: str) -> int:
        return release.scan(table).select(pl.len()).collect().item()

    rows, kept = (
        release.summary["rows"],
        release.scan("sessions").select(pl.col("events").sum()).collect().item(),
    )
    dropped = Counter(rows["dropped"]) + Counter(forgotten=rows["kept"] - kept)
    counts = {
        "visitors": count("scores"),
        "sessions": count("sessions"),
        "orders": count("orders"),
        "sequences": count("orders"),
    }
    present(
        workspace,
        release.path,
        release.summary | counts | {"rows": rows | {"kept": kept, "dropped": dropped}},
    )
