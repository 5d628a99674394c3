"""Count what is viewed and bought together, and make the examples that rankers learn from and are tested on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from topictrail.models.incidence import Incidence
from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.history import CART, PredictionPoints
from topictrail.models.prediction.items import ITEM_FEATURES, ItemStatistics, subjects_of
from topictrail.models.sparse import expand_ranges
from topictrail.models.threads import one_blas_thread
from topictrail.prediction.candidates import FULL, NO_INTENTS, Candidate, blend, in_order_of, without_intents
from topictrail.prediction.datasets import Dataset
from topictrail.prediction.encodings import FOLDS
from topictrail.prediction.examples import DAY, Examples, draw_sample, holds
from topictrail.readers.times import microseconds
from topictrail.recommendation.neighbours import top_of_each_row
from topictrail.recommendation.products import Products
from topictrail.recommendation.recommender import (
    Candidates,
    Purchases,
    Recommender,
    RecommenderRecord,
    find_candidates,
    load_ranker,
)
from topictrail.recommendation.views import ItemViews, sections_of
from topictrail.settings import PredictionSettings
from topictrail.shop.event_arrays import first_after
from topictrail.shop.intents import Intents, IntentsRecord
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.summary import OutcomeTest

MOMENTS = ("after 3 views", "after 10 views", "a visit earlier")
EASE = "viewed, then EASE"
_HALF_LIFE_DAYS = 21
_PRIOR_ORDERS, _BOUGHT_AFTER = 10, 50
_MOST_EXAMPLES = 4000


def _rule(data: Dataset, **weights: float) -> Classifier:
    direction = np.zeros((len(data.names), 1))
    direction[data.columns(list(weights)), 0] = list(weights.values())
    ranker = in_order_of(data, direction)
    return ranker._replace(bounds=Classifier.linear(ranker.weights).bounds)  # Clipping would change the order.


RANKERS: dict[str, Candidate] = {
    FULL: partial(blend, names=ITEM_FEATURES),
    NO_INTENTS: partial(blend, names=without_intents(ITEM_FEATURES)),
    "best sellers": partial(_rule, sales=1),
    "viewed, then best sellers": partial(_rule, viewed=10, recency=10, sales=1e-3),
    EASE: partial(_rule, viewed=10, recency=10, neighbours=1, sales=1e-5),
}


class Shoppers:
    """A sample of a shop's visitors and their orders, in terms of some products and intents."""

    def __init__(
        self, shop: Shop, products: Products, by_page: np.ndarray, intents: Intents | None, settings: PredictionSettings
    ) -> None:
        self.shop, self.intents, self.count = shop, intents, len(products.table)
        self.sample, matrix = draw_sample(shop, settings), sections_of(Pages.load(shop.all_pages), intents)
        self.sections, events = matrix.width, self.sample.events
        self.history, self.product = events.history(matrix), by_page[events.page]
        self.subjects = subjects_of(self.history.activity_starts, self.history.activities, self.product, self.sections)

        orders = self.sample.orders.select("visitor", "time", "lines").with_row_index("order")
        if products.are_pages:
            lines = orders.with_columns(product=self._last_chosen(), name=None, item=None).filter(
                pl.col("product") >= 0
            )
        else:
            lines = orders.explode("lines").unnest("lines").drop_nulls("item")
            lines = lines.with_columns(product=products.of_lines(lines))
        self.bought = Purchases.of(*(lines[name].to_numpy() for name in ("visitor", "time", "product")))
        known = lines.filter(pl.col("product") >= 0).unique(["order", "product"]).sort("order", "product")
        shape = len(self.sample.orders), self.count
        self.baskets = csr_array((np.ones(len(known), np.float32), (known["order"], known["product"])), shape)
        unknown = lines.filter(pl.col("product") < 0).unique(["order", "name", "item"])["order"]
        self.basket_sizes = np.diff(self.baskets.indptr) + np.bincount(unknown, minlength=shape[0])

    def _last_chosen(self) -> np.ndarray:
        """Return the product that each order's buyer had last carted in the day before it, or else viewed, or -1."""
        events, (time, visitor) = self.sample.events, self.sample.orders.select("time", "visitor").to_numpy().T
        bounds = events.time, events.visitor_starts[visitor], events.visitor_starts[visitor + 1]
        first, stop, chosen = first_after(*bounds, time - DAY), first_after(*bounds, time), np.full(len(time), -1)
        for is_evidence in (events.is_browsing, events.kind == CART):
            places = np.append(-1, np.flatnonzero(is_evidence & (self.product >= 0)))
            last = places[places.searchsorted(stop) - 1]
            chosen = np.where(last >= first, self.product[last], chosen)
        return chosen

    def before_orders(self) -> Examples:
        """Return the point before each order, which sees all since the visitor's order before it."""
        events, time, visitor = (
            self.sample.events,
            *(self.sample.orders[name].to_numpy() for name in ("time", "visitor")),
        )
        bounds = events.time, events.visitor_starts[visitor], events.visitor_starts[visitor + 1]
        previous = np.where(np.diff(visitor, prepend=-1) == 0, np.roll(time, 1), -1)
        first, stop, orders = first_after(*bounds, previous), first_after(*bounds, time - 1), np.arange(len(time))
        every = Examples(
            first, stop, events.time[stop - 1], visitor, self.sample.weights[visitor], time, orders, orders >= 0
        )
        return every.where((stop > first) & (self.basket_sizes > 0))

    def moments(self) -> tuple[Examples, np.ndarray]:
        """Return examples at each of the `MOMENTS` before an order, and which each is at."""
        events, orders = self.sample.events, self.before_orders()
        subject = self.subjects[:, 0]
        places = np.flatnonzero((subject >= 0) & events.is_browsing)
        views = places[
            np.diff(subject[places], prepend=-1).astype(bool) | (np.diff(events.visitors_of(places), prepend=-1) > 0)
        ]
        views, first = np.append(views, len(subject)), views.searchsorted(orders.first)
        stops = [np.minimum(views[np.minimum(first + count - 1, len(views) - 1)] + 1, orders.stop) for count in (3, 10)]
        stops.append(events.session_starts[events.session_starts.searchsorted(orders.stop) - 1])
        parts = [
            orders._replace(first=events.visitor_starts[orders.visitor], stop=stop, as_of=events.time[stop - 1]).where(
                stop > orders.first
            )
            for stop in stops
        ]
        return Examples(*map(np.concatenate, zip(*parts, strict=True))), np.arange(len(parts)).repeat(
            [len(part.first) for part in parts]
        )

    def mixes(self, points: PredictionPoints) -> np.ndarray:
        return (
            self.intents.mixes(self.history, points, self.shop.gap)
            if self.intents
            else np.zeros((len(points.first), 1), np.float32)
        )

    def candidates(self, examples: Examples, known: ItemStatistics) -> Candidates:
        left_out = self.bought.just_bought(examples.visitor, examples.as_of)
        return find_candidates(
            known, self.history, self.product, examples.points, self.mixes(examples.points), left_out
        )


class ItemTraining:
    def __init__(self, shop: Shop, items: ItemViews, intents: Intents | None, settings: PredictionSettings) -> None:
        self.products, self.seed, self._now = items.products, settings.seed, microseconds(shop.as_of)
        self.shoppers = shoppers = Shoppers(shop, items.products, items.product, intents, settings)
        self._subjects = Incidence.padded(shoppers.subjects, shoppers.sections + shoppers.count)
        self._neighbours, self._views = items.neighbours, items.views + 1
        _, time, product = shoppers.bought
        if not self.products.are_pages:  # Then every order can be counted, and not only the sample's.
            lines = read(shop.orders / "order_lines.parquet")
            sold = lines.select("visitor", "order", pl.col("time").to_physical(), product=self.products.of_lines(lines))
            time, product = (
                sold.filter(pl.col("product") >= 0).unique(maintain_order=True)["time", "product"].to_numpy().T
            )
        self._sales = np.bincount(product, self._faded(time), shoppers.count)

    def statistics(
        self, is_counted: Callable[[np.ndarray], np.ndarray] = lambda visitor: visitor >= 0
    ) -> ItemStatistics:
        """Count the orders of some of the sampled visitors, and what everyone has viewed."""
        shoppers = self.shoppers
        orders = shoppers.before_orders()
        counted, others = (orders.where(is_counted(orders.visitor) == side) for side in (True, False))
        sales = np.maximum(self._sales - self._faded(others.known_at) @ shoppers.baskets[others.order], 0)
        views = self._views / max(self._views.sum(), 1)
        sales = (sales + views) / (sales.sum() + 1)  # Views break ties, and stand in where no sales are known.

        first, stop, _ = counted.points
        viewed = self._subjects.sums(expand_ranges(first, stop), stop - first).sign()
        baskets, weights = shoppers.baskets[counted.order], self._faded(counted.known_at) ** 0.5
        rows = [self._neighbours]
        for having in (viewed, csr_array(shoppers.mixes(counted.points))):
            weighted = csr_array(having.T * weights)
            chances = (weighted @ baskets) * (1 / (weighted.sum(axis=1) + _PRIOR_ORDERS))[:, None]
            rows.append(top_of_each_row(chances, _BOUGHT_AFTER))
        available, shared = (self.products.table[name].to_numpy(writable=True) for name in ("available", "shared"))
        matrix = vstack(rows, format="csr", dtype=np.float32)
        matrix.data *= shared[matrix.indices]
        matrix.eliminate_zeros()
        best = np.argsort(-sales, kind="stable").astype(np.int32)
        sparse = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
        shares = sales.astype(np.float32), views.astype(np.float32)
        least = 1 / max(self._views.sum(), 1)
        return ItemStatistics(*sparse, *shares, available, best[(available & shared)[best]], shoppers.sections, least)

    def dataset(self) -> Dataset:
        """Describe each fold's candidates by the statistics of the other folds, as a new order's would be."""
        examples, _ = self.shoppers.moments()
        examples, parts = examples.where(np.sort(np.argsort(-examples.known_at, kind="stable")[:_MOST_EXAMPLES])), []
        for fold in range(FOLDS):
            own = examples.where(examples.visitor % FOLDS == fold)
            found = self.shoppers.candidates(own, self.statistics(partial(_is_outside, fold)))
            example, product = np.nonzero(found.products >= 0)[0], found.products[found.products >= 0]
            right = holds(self.shoppers.baskets, own.order[example], product).astype(np.int8)
            parts.append((found.rows, right, (own.weight / self.shoppers.basket_sizes[own.order] ** 0.5)[example]))
        rows, outcome, weight = map(np.concatenate, zip(*parts, strict=True))
        return Dataset(ITEM_FEATURES, rows, outcome, weight, self.seed)

    def _faded(self, times: np.ndarray) -> np.ndarray:
        return 0.5 ** (np.maximum(self._now - times, 0) / (_HALF_LIFE_DAYS * DAY))


def fit_recommender(
    out: Path,
    shop: Shop,
    intents: TaskResult[IntentsRecord],
    items: TaskResult[None],
    ranker: TaskResult[OutcomeTest],
    settings: PredictionSettings,
) -> RecommenderRecord:
    """Count tonight's products, views and sales for the standing ranker, since stock and best sellers change daily."""
    with one_blas_thread():
        training = ItemTraining(shop, ItemViews.load(items), Intents.load(intents), settings)
        Recommender(training.products, training.statistics(), load_ranker(ranker.path)).save(out)
    return RecommenderRecord(products=len(training.products.table))


def _is_outside(fold: int, visitor: np.ndarray) -> np.ndarray:
    return visitor % FOLDS != fold
