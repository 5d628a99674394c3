"""Score one visitor, and recommend for them, from their events in a release and those that came after it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topictrail.live.histories import Histories, HistoriesRecord
from topictrail.live.posted import Event, KnownPage, PostedEvents
from topictrail.models.prediction.history import PURCHASE, History, PredictionPoints
from topictrail.models.sparse import expand_ranges
from topictrail.prediction.predictor import Predictor, Scores
from topictrail.recommendation.products import Products
from topictrail.recommendation.recommender import Purchases, Recommender
from topictrail.settings import ShopSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.event_arrays import run_starts
from topictrail.shop.sessions import session_channels
from topictrail.workspace.records import Record
from topictrail.workspace.release import Release

_Named = tuple[Any, str | None]


class Item(NamedTuple):
    item: str
    name: str | None
    score: float


class Result(NamedTuple):
    scores: Scores
    categories: pl.Series
    """Those that the scores' positions are among."""
    items: list[Item]


class _Events(NamedTuple):
    time: np.ndarray
    kind: np.ndarray
    page: np.ndarray
    channel: np.ndarray
    product: np.ndarray
    lengths: np.ndarray
    activities: np.ndarray


class Scorer:
    """A release that an earlier version made has no `histories` and no recommender, until its next run."""

    def __init__(self, release: Release, settings: ShopSettings) -> None:
        fitted, recommender = release.model("predictor", Record), release.model("recommender", Record)
        stored = release.model("histories", HistoriesRecord)
        assert fitted
        self.histories = Histories.load(stored) if stored else None
        self._recommender = recommender and Recommender.load(recommender.path)
        self._predictor = Predictor.load((stored or fitted).path)
        self._columns = {term: column for column, term in enumerate(self._predictor.encoder.terms.to_list())}
        self._categories = {None, *self._predictor.encoder.categories.to_list()}
        products = self._recommender.products if self._recommender else Products.none()
        self._ids, self._names = (products.table[name].to_list() for name in ("item", "name"))
        self.posted = PostedEvents(settings, Catalogue(release.table("catalogue")), products)

    async def score(self, visitor_hash: int | None, posted: Sequence[Event], as_of: int, top: int) -> Result:
        """Score a visitor with some event, as of `as_of` or their last. With no hash, they have no earlier ones."""
        posted = sorted(posted, key=lambda event: event.order)
        predictor, new, unknown = self._encoded(posted, await self.posted.pages(posted))
        parts = [_stored(self.histories, visitor_hash), new] if self.histories and visitor_hash is not None else [new]
        time, kind, page, channel, product, lengths, activities = map(np.concatenate, zip(*parts, strict=True))
        channel = session_channels(time, channel, run_starts(time[1:] - time[:-1] > predictor.encoder.gap, len(time)))
        starts = np.concatenate([[0], lengths.cumsum()]).astype(np.uint32)
        history = History(time, kind, page, channel, starts, activities.astype(np.uint32))
        point = PredictionPoints(np.array([0]), np.array([len(time)]), np.array([max(as_of, time[-1])]))
        scores, items = predictor.score(history, point), []
        if self._recommender and self.histories and top:
            owner, is_purchase = np.array([visitor_hash or 0], np.uint64), new.kind == PURCHASE
            bought = self.histories.bought.by(owner[0])
            if count := np.count_nonzero(is_purchase):
                bought = bought.joined(Purchases(owner.repeat(count), new.time[is_purchase], new.product[is_purchase]))
            ranked = self._recommender.recommend(history, product, point, scores.mixes, owner, bought, top)
            items = self._items(ranked[0][0], ranked[1][0], unknown)
        return Result(scores, predictor.encoder.categories, items)

    def best_sellers(self, top: int) -> list[Item]:
        if not self._recommender:
            return []
        known = self._recommender.statistics
        return self._items(known.best_sellers[:top], known.sales[known.best_sellers[:top]])

    def _items(self, products: np.ndarray, scores: np.ndarray, unknown: Sequence[_Named] = ()) -> list[Item]:
        items, count = [], len(self._ids)
        for product, score in zip(products[products >= 0].tolist(), scores.tolist(), strict=False):
            item, name = (self._ids[product], self._names[product]) if product < count else unknown[product - count]
            items.append(Item(item, name, score))
        return items

    def _encoded(self, events: list[Event], pages: list[KnownPage]) -> tuple[Predictor, _Events, list[_Named]]:
        """Return a predictor that knows some events' categories, the events as numbers, and their new products."""
        predictor, columns = self._predictor, self._columns
        if new := {page.category for page in pages} - self._categories:
            predictor = predictor.with_categories(pl.Series(sorted(map(str, new))))
            added = predictor.encoder.terms[len(columns) :].to_list()
            columns = columns | {term: column for column, term in enumerate(added, len(columns))}
        known = [[columns[term] for term in page.activities if term in columns] for page in pages]
        unknown = {
            key: (item, name) for page in reversed(pages) for key, item, name in [page.new] if key and page.product < 0
        }
        numbers = {key: number for number, key in enumerate(unknown, len(self._ids))}
        encoded = _Events(
            np.array([event.time for event in events], np.int64),
            np.array([event.kind for event in events], np.int8),
            np.array([page.id for page in pages], np.int32),
            np.array([event.channel for event in events], np.int8),
            np.array([numbers.get(page.new[0] or "", page.product) for page in pages], np.int32),
            np.array([len(own) for own in known], np.int32),
            np.array([column for own in known for column in own], np.int32),
        )
        return predictor, encoded, list(unknown.values())


def _stored(histories: Histories, visitor_hash: int) -> _Events:
    time, kind, page, channel = histories.events(visitor_hash)
    starts, stops = histories.activity_starts[page], histories.activity_starts[page + 1]
    activities = histories.activities[expand_ranges(starts, stops)]
    return _Events(time, kind, histories.page_id[page], channel, histories.product[page], stops - starts, activities)
