"""Cautions about a shop's data, for the release and for `inspect`."""

from collections.abc import Iterator
from pathlib import Path

from topictrail.readers.sources import SIDE_FILE
from topictrail.settings import ShopSettings
from topictrail.shop.parsing import reader_hash
from topictrail.shop.preparation import Shop, ShopSessions
from topictrail.workspace.store import Ledger, Source, Tallies
from topictrail.workspace.summary import Calendar

PROXY = "one address makes nearly all the traffic, or a few do. That is probably a proxy"
_LARGE_LOG = 500


def is_behind_a_proxy(sources: list[Source], crawled: int) -> bool:
    """Say whether a few addresses stand for most of the visitors. `crawled` events were dropped as a crawler's."""
    counted = Tallies.total(sources)
    if counted.by_address < max(_LARGE_LOG, Ledger.of(sources).kept / 2):
        return False
    is_one_address = counted.busiest_address >= 0.9 * counted.by_address and 2 * crawled < counted.busiest_address
    return is_one_address or counted.by_proxy >= 0.8 * counted.by_address


def identity_notes(sources: list[Source], shop: ShopSessions) -> Iterator[str]:
    share = (Tallies.total(sources).by_address - shop.links.record.first_requests) / Ledger.of(sources).kept
    if share >= 0.005:
        yield (
            f"{min(share, 1):.0%} of events have no user id or cookie, "
            "so their visitor is a keyed hash of address and browser. That is weak: people behind one router merge, "
            "and a phone that moves splits. Log a cookie."
        )
    if is_behind_a_proxy(sources, crawled=0):
        yield f"Warning: {PROXY}: log X-Forwarded-For."


def skipped_notes(sources: list[Source]) -> Iterator[str]:
    if names := sorted({Path(source.name).name for source in sources if source.format == SIDE_FILE}):
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        yield f"Skipped, as vendors' side files that hold no events: {', '.join(names[:3])}{more}."


def calendar_notes(calendar: Calendar) -> Iterator[str]:
    if missing := calendar.missing_days:
        first, last = (f"{day.day} {day:%b %Y}" for day in (missing[0], missing[-1]))
        days = f"{len(missing):,} days between {first} and {last}" if len(missing) > 1 else first
        yield f"The input lacks {days}. Totals are of the other days, and trends compare only days that have data."
    for stage, count in calendar.days_without.items():
        if stage == "order":
            yield f"On {count:,} of the days there were visits but no order. Check the checkout, and its tracking."
        else:
            yield (
                f"On {count:,} of the days no session ended at the {stage}, so it probably went unrecorded. "
                "The shop's drop-out rates on each side of that stage include those days."
            )


def release_notes(sources: list[Source], shop: Shop, has_intents: bool, settings: ShopSettings) -> Iterator[str]:
    orders = shop.orders.record
    yield from identity_notes(sources, shop)
    yield from skipped_notes(sources)
    if not orders.orders:
        remedy = "Name the purchase event in `event_names`"
        if any(source.is_log for source in sources):
            remedy = "Set `purchase_url` to the confirmation page"
        yield f"There are no intents, because they follow buyers' journeys and no order was found. {remedy}."
    elif not has_intents:
        yield "There are no intents yet: buyers have seen too few pages before their orders."
    if orders.orders and not orders.with_category and settings.orders:
        yield "The orders files gave no category, so none is predicted. Name its column in `columns`, under category."
    elif orders.orders and not orders.with_category:
        yield (
            "No order has a category, so none is predicted. Give `orders`, a `catalogue`, "
            "or a group named category in `purchase_url`."
        )
    if orders.filed > orders.unmatched and not orders.ledger.reported.revenue:
        yield "The orders files gave no amounts. If they have them, name their column in `columns`, under revenue."
    if orders.unmatched:
        yield (
            f"{orders.unmatched:,} of the {orders.filed:,} orders in the orders files match no visit. "
            "See the table unmatched_orders."
            + " If they should join by time, check `timezone`."
            * (2 * orders.unmatched > orders.filed)
        )
    if stale := [source for source in sources if source.reader_hash != reader_hash(settings)]:
        yield (
            f"{len(stale):,} files are gone or overwritten, "
            "so they stay as earlier settings or an earlier version read them."
        )
