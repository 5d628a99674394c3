"""Reasons to stop a run before it publishes."""

from collections.abc import Iterable

from topictrail.errors import InputError
from topictrail.settings import ShopSettings
from topictrail.shop.parsing import InputFile
from topictrail.workspace.release import Release
from topictrail.workspace.store import Ledger, Source, Store, Tallies

_ENOUGH_ROWS = 200
_EXPECTED_PURCHASES = 25
_OVERRIDE = "Nothing was published. If this is right, run again with --force."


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
                f"{remedy}, or leave the file out. `topictrail inspect --dropped FILE` lists them."
            )
        if not rows.kept and rows.dropped.get("other event", 0) > rows.read / 2 and source.format != "GA4 export":
            names = list(Tallies.total([source]).unknown_events)[:5]
            raise InputError(
                f"{source.name}: none of its event names ({', '.join(names)}) is known. "
                f'Say what they mean in a config, under [event_names], as {names[0]} = "view".'
            )


def refuse_empty(files: list[InputFile], store: Store) -> None:
    """Refuse input that gave no event. One empty file among others is only a log just after rotation."""
    filled = {digest for digest, source in store.by_digest().items() if Ledger.of([source]).read}
    given = [file.path for file in files if file.role == "events"]
    if given and not any(store.seen[str(path)].digest in filled for path in given):
        raise InputError(f"{given[0]}: the file is empty, or has only a header. Check the export that wrote it.")
    if not store.batches():
        dropped = Ledger.of(store.of_role("events")).dropped
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        where = given[0] if given else "The input"
        raise InputError(f"{where}: no row was kept ({reasons}). See `topictrail inspect`.")


def refuse_unmatched_pattern(store: Store, settings: ShopSettings) -> None:
    sources = store.of_role("events")
    if settings.purchase_url and not Tallies.total(sources).purchase_urls:
        raise InputError(
            f"{sources[0].name}: the purchase pattern {settings.purchase_url!r} matches no URL, here or in any other "
            "input. `topictrail inspect` suggests likely ones."
        )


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
    usual, total = Ledger.of(old), Ledger.of(sources)
    read, kept = total.read - usual.read, total.kept - usual.kept
    if not names or read < _ENOUGH_ROWS or not usual.kept:
        return
    where = names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    unparsed_before = usual.dropped.get("unparsed", 0)
    unparsed = (total.dropped.get("unparsed", 0) - unparsed_before) / read
    if unparsed > 0.2 + unparsed_before / usual.read:
        raise InputError(
            f"{where}: {unparsed:.0%} of the new rows cannot be parsed. Has the format changed? {_OVERRIDE}"
        )
    if same_window and not settings.history_days and kept / read < 0.05 * usual.kept / usual.read:
        raise InputError(
            f"{where}: only {kept:,} of {read:,} new rows were kept. See `topictrail inspect`. {_OVERRIDE}"
        )
    purchases_before = Tallies.total(old).purchases
    expected = kept * purchases_before / usual.kept
    if expected >= _EXPECTED_PURCHASES and Tallies.total(sources).purchases == purchases_before:
        raise InputError(
            f"{where}: no orders in {kept:,} new events, where about {expected:,.0f} are usual. "
            f"Has the purchase URL or event changed? {_OVERRIDE}"
        )
