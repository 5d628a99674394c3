"""Cautions about a shop's data, for the release and for `inspect`."""

from collections.abc import Iterator

from topictrail.settings import ShopSettings
from topictrail.shop.orders import OrdersRecord
from topictrail.shop.parsing import reader_hash
from topictrail.workspace.store import Ledger, Source, Tallies

_LARGE_LOG = 500


def identity_notes(sources: list[Source]) -> Iterator[str]:
    counted, kept = Tallies.total(sources), Ledger.of(sources).kept
    if counted.by_address:
        yield (
            f"{counted.by_address / kept:.0%} of events have no user id or cookie, "
            "so their visitor is a keyed hash of address and browser. That is weak: people behind one router merge, "
            "and a phone that moves splits. Log a cookie."
        )
    if counted.by_address >= _LARGE_LOG and counted.busiest_address >= 0.9 * counted.by_address:
        yield ("Warning: one address makes nearly all the traffic. It is probably a proxy: log X-Forwarded-For.")


def release_notes(
    sources: list[Source], orders: OrdersRecord, has_intents: bool, settings: ShopSettings
) -> Iterator[str]:
    yield from identity_notes(sources)
    if not orders.orders:
        remedy = "Name the purchase event under [event_names]"
        if any(source.is_log for source in sources):
            remedy = "Set --purchase-url to the confirmation page"
        yield f"There are no intents, because they follow buyers' journeys and no order was found. {remedy}."
    elif not has_intents:
        yield "There are no intents yet: buyers have seen too few pages before their orders."
    if orders.orders and not orders.with_category and settings.orders:
        yield "The orders files gave no category, so none is predicted. Name its column with --columns.category HEADER."
    elif orders.orders and not orders.with_category:
        yield (
            "No order has a category, so none is predicted. Give --orders, --catalogue, "
            "or a group named category in --purchase-url."
        )
    if orders.unmatched:
        yield (
            f"{orders.unmatched:,} of the {orders.filed:,} orders in the orders files match no visit. "
            "See the table unmatched_orders."
        )
    if stale := [source for source in sources if source.reader_hash != reader_hash(settings)]:
        yield (
            f"{len(stale):,} files are gone or overwritten, "
            "so they stay as earlier settings or an earlier version read them."
        )
