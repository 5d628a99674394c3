"""Take forgotten visitors out of batches, whether those are being read for the first time or are already stored."""

from functools import partial

import polars as pl

from topictrail.events.identity import spellings
from topictrail.workspace.batches import Tables, kept_rows, revised_batch, without_rows
from topictrail.workspace.folder import Forgotten, Workspace
from topictrail.workspace.store import Batch


def without_forgotten(tables: Tables, workspace: Workspace) -> Tables:
    """Return a batch's tables, with the rows of forgotten visitors, devices and orders moved to `dropped`."""
    forgotten = set(workspace.read(Forgotten).fingerprints)
    if not forgotten:
        return tables

    def among_forgotten(ids: pl.Series, prefix: str = "") -> pl.Series:
        own = ids.drop_nulls().unique().to_list()
        texts = own if prefix else spellings(own)
        marks = workspace.fingerprints([prefix + text for text in texts])
        erased = [text for text, mark in zip(texts, marks, strict=True) if mark in forgotten]
        return ids.is_in(pl.Series(erased if prefix else spellings(erased), dtype=pl.String).implode()).fill_null(False)

    def theirs(rows: pl.DataFrame) -> pl.Series:
        return among_forgotten(rows["visitor"]) | ("order_id" in rows and among_forgotten(rows["order_id"], "order:"))

    result = dict(without_rows(tables, theirs(kept_rows(tables)), "forgotten"))
    result |= {name: result[name].filter(~theirs(result[name])) for name in {"refunds", "new_cookies"} & set(result)}
    if "events" in result:
        # Someone else who logged in on a forgotten device stays, without the link to it.
        devices = result["events"]["device"]
        result["events"] = result["events"].with_columns(devices.set(among_forgotten(devices), None))
    return result


def cleaned_batch(workspace: Workspace, batch: Batch) -> Batch:
    """Store a batch again without forgotten visitors."""
    clean = partial(without_forgotten, workspace=workspace)
    return revised_batch(workspace.store, batch, clean, workspace.read(Forgotten))
