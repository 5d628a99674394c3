"""Take forgotten visitors out of batches, whether those are being read for the first time or are already stored."""

import polars as pl

from topictrail.workspace.batches import Tables, write_batch
from topictrail.workspace.cache import hash_of
from topictrail.workspace.files import read
from topictrail.workspace.folder import Forgotten, Workspace
from topictrail.workspace.store import Batch


def without_forgotten(tables: Tables, workspace: Workspace) -> Tables:
    """Return a batch's tables, with the rows of forgotten visitors, devices and orders moved to `dropped`."""
    forgotten = set(workspace.read(Forgotten).fingerprints)
    if not forgotten:
        return tables
    name = "events" if "events" in tables else "orders"
    rows = tables[name]

    def among_forgotten(column: str, prefix: str = "") -> pl.Expr:
        ids = rows[column].drop_nulls().unique().to_list()
        marks = workspace.fingerprints([prefix + text for text in ids])
        erased = [text for text, mark in zip(ids, marks, strict=True) if mark in forgotten]
        return pl.col(column).is_in(pl.Series(erased, dtype=pl.String).implode()).fill_null(False)

    erased = among_forgotten("visitor") | (among_forgotten("order_id", "order:") if name == "orders" else False)
    dropped = pl.concat([tables["dropped"], rows.filter(erased).select("line", reason=pl.lit("forgotten"))])
    result = {name: rows.filter(~erased), "dropped": dropped.sort("line")}
    if name == "events":
        # Someone else who logged in on a forgotten device stays, without the link to it.
        events = result["events"].with_columns(device=pl.when(~among_forgotten("device")).then("device"))
        used = events.group_by("page").len().sort("page")
        result["pages"] = tables["pages"][used["page"]].with_columns(hits=used["len"])
        result["events"] = events.with_columns(page=used["page"].search_sorted(events["page"]))
        result["purchases"] = tables["purchases"].join(result["pages"], "purchase", "semi", maintain_order="left")
    return result


def cleaned_batch(workspace: Workspace, batch: Batch) -> Batch:
    """Store a batch again without forgotten visitors. It gets a new key, so that the old stays whole while in use."""
    tables = {path.stem: read(path) for path in (workspace.store / batch.key).glob("*.parquet")}
    cleaned = without_forgotten(tables, workspace)
    if all(cleaned[name].equals(table) for name, table in tables.items()):
        return batch
    path = workspace.store / hash_of([batch.key, workspace.read(Forgotten)])
    write_batch(path, cleaned, batch.tallies)
    return Batch.load(path / "batch.json")
