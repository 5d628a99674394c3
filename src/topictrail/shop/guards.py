"""Reasons to stop a run before it publishes."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from topictrail.errors import InputError
from topictrail.settings import ShopSettings
from topictrail.shop.notes import PROXY, is_behind_a_proxy
from topictrail.shop.parsing import InputFile
from topictrail.shop.preparation import Shop
from topictrail.shop.sessions import scan_sessions
from topictrail.shop.url_patterns import commonest_shapes, likely_patterns
from topictrail.shop.versions import REPLACED
from topictrail.workspace.files import read, scan
from topictrail.workspace.release import Release
from topictrail.workspace.store import Ledger, Source, Store, Tallies

_ENOUGH_ROWS = 200
_ENOUGH_EVENTS = 500
_BATCHES_SEARCHED = 4
_EXPECTED_PURCHASES = 25
_OVERRIDE = "Nothing was published. If this is right, run again with `force` (--force)."


def refuse_unreadable(sources: Iterable[Source]) -> None:
    """Refuse a file that is mostly unreadable, or whose event names are all unknown."""
    for source in sources:
        rows = Ledger.of([source])
        unreadable = sum(rows.dropped.get(reason, 0) for reason in ("unparsed", "line too long", "JSON too deep"))
        if unreadable > max(rows.read / 2, 1):
            remedy = "Check its time and event columns"
            if source.is_log:
                remedy = "Set `log_format` to the server's format string"
            raise InputError(
                f"{source.name}: {unreadable:,} of {rows.read:,} rows cannot be read as {source.format}. "
                f"{remedy}, or leave the file out. In a terminal, `topictrail inspect --dropped FILE` lists them."
            )
        if not rows.kept and rows.dropped.get("other event", 0) > rows.read / 2 and source.format != "GA4 export":
            names = list(Tallies.total([source]).unknown_events)[:5]
            raise InputError(
                f"{source.name}: none of its event names ({', '.join(names)}) is known. "
                f'Say what they mean in `event_names`, as {names[0]} = "view".'
            )


def refuse_empty(files: list[InputFile], store: Store) -> None:
    """Refuse a store that holds no event. After the first run, an empty file is only a quiet day's."""
    if store.batches():
        return
    where = next((file.location for file in files if file.role == "events"), "The input")
    if not (dropped := Ledger.of(store.of_role("events")).dropped):
        raise InputError(f"{where}: the file is empty, or has only a header. Check the export that wrote it.")
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    raise InputError(f"{where}: no row was kept ({reasons}). Check the input, and the settings for reading it.")


def refuse_unmatched_pattern(store: Store, settings: ShopSettings, folder: Path) -> None:
    """Refuse a `purchase_url` that matches nothing, and offer URLs from the latest batches in the store's `folder`."""
    sources = store.of_role("events")
    if not settings.purchase_url or Tallies.total(sources).purchase_urls:
        return
    hits = (
        scan(batch.path / "events.parquet")
        .group_by("page")
        .len("hits")
        .join(scan(batch.path / "pages.parquet", row_index_name="page").select("page", "url"), on="page")
        for batch in store.located(folder)[-_BATCHES_SEARCHED:]
    )
    pages = pl.concat(hits).drop_nulls().collect()
    if likely := likely_patterns(pages).get("purchase_url"):
        remedy = f"A likely one is {likely[0]} ({likely[1]:,} hits)"
    else:
        shapes = ", ".join(commonest_shapes(pages, 20)["shape"]) or "none"
        remedy = f"The commonest kinds of URL are: {shapes}"
    raise InputError(
        f"The purchase pattern {settings.purchase_url!r} matches no URL in {sources[0].name} or any other input. "
        f"Set `purchase_url` to the page that follows an order. {remedy}"
    )


def refuse_collapsed_identity(store: Store, shop: Shop, latest: Release | None) -> None:
    """Refuse a run in which many shoppers have plainly become one visitor."""
    known = {source.digest for source in latest.state.store.sources} if latest else set()
    new = [source for source in store.of_role("events") if source.digest not in known]
    crawled = sum(partition.record.dropped["crawler behaviour"] for partition in shop.partitions)
    if is_behind_a_proxy(new, crawled):
        raise InputError(
            f"{max(new, key=lambda source: Tallies.total([source]).by_address).name}: {PROXY}, so shoppers cannot be "
            f"told apart. Log X-Forwarded-For or a cookie, and set `log_format` or `cookie` to match. {_OVERRIDE}"
        )
    # Whoever has most of the events is in the largest partition.
    largest = max(shop.partitions, key=lambda partition: partition.record.events)
    events = sum(partition.record.events for partition in shop.partitions)
    excess = _one_visitors_excess(scan_sessions(largest), events, read(shop.orders / "orders.parquet"))
    if excess and not (
        latest and _one_visitors_excess(latest.scan("sessions"), latest.summary.rows.kept, latest.table("orders"))
    ):
        raise InputError(
            f"One visitor has {excess}, so identity has collapsed: many shoppers share an id or an address. Check "
            f"which column or cookie gives the id (`columns`, `cookie`, `log_format`). {_OVERRIDE}"
        )


def _one_visitors_excess(sessions: pl.LazyFrame, total: int, orders: pl.DataFrame) -> str | None:
    """Describe the share of orders or events that one visitor has, if it is most of them and more than a person's."""
    most = orders.group_by("visitor").len()["len"].to_numpy().max(initial=0)
    if most >= _EXPECTED_PURCHASES and 2 * most > len(orders):
        return f"{most:,} of the {len(orders):,} orders"
    events = pl.col("events")
    visitor = sessions.select(pl.col("visitor").get(events.arg_max(), null_on_oob=True)).collect().item()
    days = (pl.col("end").max() - pl.col("start").min()).dt.total_days()
    own, span = (
        sessions.filter(pl.col("visitor") == pl.lit(visitor, pl.String)).select(events.sum(), days).collect().row(0)
    )
    return f"{own:,} of the {total:,} events" if own >= _ENOUGH_EVENTS and 2 * own > total and span >= 2 else None


def refuse_collapse(store: Store, orders: int, settings: ShopSettings, latest: Release) -> None:
    """Refuse a run with far fewer orders, parsed rows or kept rows than the `latest` release leads one to expect."""
    before = latest.summary.counts["orders"]
    same_window = "history_days" not in {change.name for change in settings.changes_from(latest.state.settings)}
    if before >= _EXPECTED_PURCHASES and orders < before / 2 and same_window:
        raise InputError(
            f"Orders fell from {before:,} to {orders:,}. Check the purchase pattern and the orders files. {_OVERRIDE}"
        )

    old, sources = latest.state.store.of_role("events"), store.of_role("events")
    known = {source.digest for source in old}
    names = [source.name for source in sources if source.digest not in known]
    # By difference, so that a file that has grown is judged by what it has gained.
    usual, total = _as_read(old), _as_read(sources)
    rows, kept = total.read - usual.read, total.kept - usual.kept
    if not names or rows < _ENOUGH_ROWS or not usual.kept:
        return
    where = names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    unparsed_before = usual.dropped.get("unparsed", 0)
    unparsed = (total.dropped.get("unparsed", 0) - unparsed_before) / rows
    if unparsed > 0.2 + unparsed_before / usual.read:
        raise InputError(
            f"{where}: {unparsed:.0%} of the new rows cannot be parsed. Has the format changed? {_OVERRIDE}"
        )
    if same_window and not settings.history_days and kept / rows < 0.05 * usual.kept / usual.read:
        reason = max(total.dropped, key=lambda name: total.dropped[name] - usual.dropped.get(name, 0))
        raise InputError(
            f"{where}: only {kept:,} of {rows:,} new rows were kept. Most were dropped as {reason!r}. {_OVERRIDE}"
        )
    purchases_before = Tallies.total(old).purchases
    expected = kept * purchases_before / usual.kept
    if expected >= _EXPECTED_PURCHASES and Tallies.total(sources).purchases == purchases_before:
        raise InputError(
            f"{where}: no orders in {kept:,} new events, where about {expected:,.0f} are usual. "
            f"Has the purchase URL or event changed? {_OVERRIDE}"
        )


def _as_read(sources: list[Source]) -> Ledger:
    """Return the ledger with the rows that a newer file has taken over still counted as kept."""
    rows = Ledger.of(sources)
    return rows.replace(kept=rows.kept + rows.dropped.get(REPLACED, 0) + rows.dropped.get("repeated", 0))
