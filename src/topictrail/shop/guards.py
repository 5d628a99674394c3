"""Reasons to stop a run before it publishes."""

from topictrail.errors import InputError
from topictrail.settings import ShopSettings
from topictrail.shop.intake import Pending
from topictrail.workspace.release import Release
from topictrail.workspace.steps import Step
from topictrail.workspace.store import Source, Store, facts, ledger

_ENOUGH_ROWS = 200
_EXPECTED_PURCHASES = 25
_OVERRIDE = "Nothing was published. If this is right, run again with --force."


def refuse_empty(files: list[Pending], store: Store) -> None:
    """One empty file among others is a log just after rotation. Nothing but empty files is a mistake."""
    filled = {digest for digest, source in store.by_digest().items() if ledger([source])["read"]}
    given = [file.path for file in files if file.role == "events"]
    if given and not any(store.seen[str(path)][1] in filled for path in given):
        raise InputError(f"{given[0]}: the file is empty, or has only a header. Check the export that wrote it.")
    if not store.batches():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in ledger(_events(store))["dropped"].items())
        raise InputError(
            f"{given[0] if given else 'The input'}: no row was kept ({reasons}). See `topictrail inspect`."
        )


def check(store: Store, orders: Step, settings: ShopSettings, latest: Release | None) -> None:
    """Compare with the `latest` release, if there is one to compare with."""
    sources = _events(store)
    if settings.purchase_url and not facts(sources)["purchase URLs"]:
        raise InputError(
            f"{sources[0].name}: the purchase pattern {settings.purchase_url!r} matches no URL, here or in any other "
            "input. `topictrail inspect` suggests likely ones."
        )
    if latest is None:
        return
    before, now = latest.summary["orders"], orders.facts["orders"]
    same_window = latest.state["settings"].get("history_days") == settings.history_days
    if before >= _EXPECTED_PURCHASES and now < before / 2 and same_window:
        raise InputError(
            f"Orders fell from {before:,} to {now:,}. Check the purchase pattern and the orders files. {_OVERRIDE}"
        )

    old = _events(latest.store)
    known = {source.digest for source in old}
    names = [source.name for source in sources if source.digest not in known]
    # By difference, so that a file that has grown is judged by what it has gained.
    usual, total = ledger(old), ledger(sources)
    read, kept = total["read"] - usual["read"], total["kept"] - usual["kept"]
    if not names or read < _ENOUGH_ROWS or not usual["kept"]:
        return
    where = names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    unparsed_before = usual["dropped"].get("unparsed", 0)
    unparsed = (total["dropped"].get("unparsed", 0) - unparsed_before) / read
    if unparsed > 0.2 + unparsed_before / usual["read"]:
        raise InputError(
            f"{where}: {unparsed:.0%} of the new rows cannot be parsed. Has the format changed? {_OVERRIDE}"
        )
    if same_window and not settings.history_days and kept / read < 0.05 * usual["kept"] / usual["read"]:
        raise InputError(
            f"{where}: only {kept:,} of {read:,} new rows were kept. See `topictrail inspect`. {_OVERRIDE}"
        )
    expected = kept * facts(old)["purchases"] / usual["kept"]
    if expected >= _EXPECTED_PURCHASES and facts(sources)["purchases"] == facts(old)["purchases"]:
        raise InputError(
            f"{where}: no orders in {kept:,} new events, where about {expected:,.0f} are usual. "
            f"Has the purchase URL or event changed? {_OVERRIDE}"
        )


def _events(store: Store) -> list[Source]:
    return [source for source in store.sources if source.role == "events"]
