"""Keep erased visitors out of a batch, whether it is being read for the first time or rewritten."""

import polars as pl

from topictrail.workspace.folder import Workspace


def without_forgotten(tables: dict[str, pl.DataFrame], workspace: Workspace) -> dict[str, pl.DataFrame]:
    """A batch's tables, with the rows of forgotten visitors, devices and orders moved to `dropped`."""
    forgotten = set(workspace.forgotten())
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
    return result
