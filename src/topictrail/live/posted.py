"""Posted events, put through the readers and the normaliser that files go through.

Those work on frames, at a cost of milliseconds however few the rows. But what they make of an event depends only on its
fields and the release, and most events are of pages that others have just seen. So their results are kept.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from topictrail.errors import InputError
from topictrail.events.normaliser import normalise
from topictrail.events.schema import PAGE_COLUMNS, PAGES
from topictrail.live.histories import page_ids
from topictrail.live.memo import Memo
from topictrail.readers.tables.columns import EVENTS
from topictrail.readers.tables.rows import event_rows
from topictrail.readers.tables.table import frame_table
from topictrail.recommendation.product_pages import as_key
from topictrail.recommendation.products import Products
from topictrail.settings import ShopSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import NO_CHANNEL

FIELDS = (
    "event", "url", "page_title", "item", "item_name", "category", "brand", "query",
    "referrer", "channel", "source", "medium", "campaign",
)  # fmt: skip
"""Of an event, all that a score depends on but its time."""
Fields = tuple[str | None, ...]
Page = tuple[str | None, ...]
"""The `PAGE_COLUMNS`, scrubbed. Of a purchase, `purchase` holds its `item` and `name`, as JSON."""
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_SKIPPED = ("ignored URL", "other event", "refund")


class Event(NamedTuple):
    time: int
    kind: int
    channel: int
    """The one that it names, or `NO_CHANNEL`."""
    page: Page

    @property
    def order(self) -> tuple[object, ...]:
        """Sorts events as a run does: those of one instant by their content."""
        return self.time, self.kind, [(text is not None, text) for text in self.page]


class KnownPage(NamedTuple):
    id: int
    activities: list[str]
    category: str | None
    product: int
    """Viewed, or for a purchase bought. It is -1 if the release has none such."""
    new: tuple[str | None, str | None, str | None]
    """In that case its item's key, id and name, if it has an item."""


class PostedEvents:
    def __init__(self, settings: ShopSettings, catalogue: Catalogue, products: Products) -> None:
        self._settings, self._catalogue, self._products = settings, catalogue, products
        self._normalised, self._described = Memo(self._normalise), Memo(self._describe)

    async def learn_from(self, other: PostedEvents) -> None:
        """Work out all that another has kept, so that a new release starts as quick as the last one ended."""
        await self._normalised.get(other._normalised.keys())
        await self._described.get(other._described.keys())

    async def pages(self, events: Sequence[Event]) -> list[KnownPage]:
        return await self._described.get([event.page for event in events])

    async def events(self, posted: Sequence[Fields], times: Sequence[int | None]) -> tuple[list[Event], Counter[str]]:
        """Return the events that a file with these rows would keep, and how many it would skip for each reason."""
        events, skipped = [], Counter[str]()
        for number, (time, found) in enumerate(zip(times, await self._normalised.get(posted), strict=True), 1):
            if isinstance(found, Event) and time is not None:
                events.append(found._replace(time=time))
            elif found in _SKIPPED:
                skipped[str(found)] += 1
            else:
                reason = found if isinstance(found, str) else "unparsed"
                raise InputError(f"Event {number} cannot be used ({reason}). Check its timestamp and event.")
        return events, skipped

    def _normalise(self, posted: list[Fields]) -> list[Event | str]:
        """Return each as an event with no time, or why it is dropped. Each has its own visitor, to sway no other."""
        frame = pl.DataFrame(posted, dict.fromkeys(FIELDS, pl.String), orient="row")
        frame = frame.with_columns(user_id=pl.format("visitor {}", pl.int_range(pl.len())), timestamp=_ANY_TIME)
        (rows,) = event_rows(frame_table(frame, "events", EVENTS), self._settings)
        batch, _ = normalise(rows, self._settings, key=b"")
        bought = batch.purchases.select("purchase", bought=pl.struct("item", name="item_name").struct.json_encode())
        pages = (
            batch.pages.join(bought, "purchase", "left", maintain_order="left")
            .select(*PAGE_COLUMNS[:-1], "bought")
            .rows()
        )
        kept = batch.events.select("line", pl.col("kind", "channel").to_physical().fill_null(NO_CHANNEL), "page")
        found: dict[int, Event | str] = {
            line: Event(0, kind, channel, pages[page]) for line, kind, channel, page in kept.rows()
        }
        return [each for _, each in sorted((found | dict(batch.dropped.rows())).items())]

    def _describe(self, keys: list[Page]) -> list[KnownPage]:
        table = pl.DataFrame(keys, dict.fromkeys(PAGE_COLUMNS, pl.String), orient="row")
        stored = table.with_columns(purchase=pl.when(pl.col("purchase").is_not_null()).then(1), hits=1).cast(PAGES)
        # So few pages cannot show which parameters are for tracking. The models know no such activities anyway.
        pages = Pages.of([stored.lazy()], self._catalogue, self._settings.url_encoding, self._settings, tracking=[])
        ids, products, (categories,) = page_ids(pages), self._products.of_pages(pages), pages.columns("category")
        starts, columns = pages.activities.rows()
        terms = pages.terms.gather(columns).to_list()
        new = self._products.new_items(pages, products).rows()
        known = [
            KnownPage(ids[page], terms[starts[page] : starts[page + 1]], categories[page], products[page], new[page])
            for page in pages.numbers.tolist()
        ]
        if table["purchase"].count():
            lines = table["purchase"].str.json_decode(pl.Struct({"item": pl.String, "name": pl.String})).struct.unnest()
            named = lines.select(as_key(pl.col("item")).alias("key"), "item", "name").rows()
            for place, product in enumerate(self._products.of_lines(lines)):
                if keys[place][-1]:
                    known[place] = known[place]._replace(product=product, new=named[place])
        return known
