"""Erase a visitor from the store, the cache and every release."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.identity import spellings, stable_hash
from topictrail.report.publishing import republish, write_report
from topictrail.settings import ShopSettings
from topictrail.shop.erasure import cleaned_batch
from topictrail.shop.themes import without_visitors
from topictrail.workspace.atomic import remove, replacing
from topictrail.workspace.files import read, rewrite, scan
from topictrail.workspace.folder import Forgotten, Workspace
from topictrail.workspace.release import Release
from topictrail.workspace.store import Batch
from topictrail.workspace.summary import Sales


def forget(workspace: Workspace, visitors: list[str]) -> int:
    """Erase visitors, and return how many stored rows went. It can be run again after a kill, and finishes the job."""
    workspace.published("shop")
    with workspace.locked():
        releases, ids = workspace.releases(), spellings([*visitors, *_devices(workspace, spellings(visitors))])
        tables = (each.scan(name) for each in releases for name in ("orders", "dropped_orders") if name in each.tables)
        theirs = pl.concat(table.filter(pl.col("visitor").is_in(ids)).select("order") for table in tables)
        orders = set(theirs.drop_nulls().collect()["order"])
        marks = workspace.fingerprints([*ids, *(f"order:{order}" for order in orders)])
        workspace.write(Forgotten(fingerprints=sorted({*workspace.read(Forgotten).fingerprints, *marks})))

        for result in list(workspace.cache.iterdir()):
            remove(result)
        sources = (source for release in releases for source in release.state.store.sources)
        stored = {batch.key: batch for source in sources for batch in source.batches}
        cleaned = {key: cleaned_batch(workspace, batch) for key, batch in stored.items()}
        erased = sum(batch.kept - cleaned[key].kept for key, batch in stored.items())
        for release in releases:
            _clean_release(workspace, release, ids, cleaned, erased)
        # A new release, so that a running service lets go of the old scores.
        republish(workspace)
        workspace.prune(workspace.settings(ShopSettings).keep_releases)
        return erased


def _devices(workspace: Workspace, visitors: list[str]) -> list[str]:
    """Return the devices that they logged in on. Those devices' anonymous events may be theirs, so they go too."""
    events = scan(sorted(workspace.store.glob("*/events.parquet"))).filter(pl.col("visitor").is_in(visitors))
    return events.select("device").drop_nulls().unique().collect()["device"].to_list()


def _clean_release(
    workspace: Workspace, release: Release, ids: list[str], cleaned: dict[str, Batch], erased: int
) -> None:
    theirs = pl.col("visitor").is_in(ids)
    for path in list(release.path.rglob("sketched.npy")):
        with replacing(path) as temporary:
            np.save(temporary, without_visitors(np.load(path), stable_hash(pl.Series(ids)).to_numpy()))
    for path in list(filter(Path.is_file, release.path.rglob("*.parquet"))):
        table = scan(path)
        if "visitor" in table.collect_schema() and len(table.filter(theirs).head(1).collect()):
            rewrite(path, table.filter(~theirs).collect())
        elif erased and path.name == "checksums.parquet":  # No longer needed: every model will be fitted again.
            rewrite(path, read(path).clear())
    store = release.state.store
    sources = [source.replace(batches=[cleaned[batch.key] for batch in source.batches]) for source in store.sources]
    store = store.replace(sources=sources, erased_rows=store.erased_rows + erased)
    release.state.replace(store=store).save(release.path / "state.json")

    tables = {"visitors": "scores", "sessions": "sessions", "orders": "orders", "sequences": "orders"}
    counts = {name: release.scan(table).select(pl.len()).collect().item() for name, table in tables.items()}
    rows, kept = release.summary.rows, release.scan("sessions").select(pl.col("events").sum()).collect().item()
    summary = release.summary.replace(rows=rows.without({"forgotten": rows.kept - kept}), **counts)
    if ledger := release.shop.order_ledger:
        left = Sales.of(release.table("orders")["revenue"])
        summary = summary.replace(order_ledger=ledger.reduced_to(left, "forgotten"))
    write_report(workspace, release.path, summary)
