"""The served recommender: from a visitor's past to the products to show them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.history import CART, PURCHASE, History, PredictionPoints
from topictrail.models.prediction.items import ItemStatistics, item_features
from topictrail.models.sparse import expand_ranges
from topictrail.prediction.examples import DAY
from topictrail.recommendation.products import Products
from topictrail.workspace.records import Record

JUST_BOUGHT = 30 * DAY


class RecommenderRecord(Record):
    products: int


class Purchases(NamedTuple):
    """Products that have been bought, sorted by `owner`."""

    owner: np.ndarray
    time: np.ndarray
    product: np.ndarray

    @classmethod
    def of(cls, owner: np.ndarray, time: np.ndarray, product: np.ndarray) -> Purchases:
        known = np.flatnonzero(product >= 0)
        order = known[np.argsort(owner[known], kind="stable")]
        return cls(owner[order], time[order], product[order].astype(np.int32))

    def by(self, owner: np.uint64) -> Purchases:
        own = slice(self.owner.searchsorted(owner), self.owner.searchsorted(owner, "right"))
        return Purchases(self.owner[own], self.time[own], self.product[own])

    def joined(self, other: Purchases) -> Purchases:
        return Purchases.of(*map(np.concatenate, zip(self, other, strict=True)))

    def just_bought(self, owners: np.ndarray, as_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return sparse rows, as starts and products, of what each owner bought in the 30 days up to a time."""
        starts, stops = self.owner.searchsorted(owners), self.owner.searchsorted(owners, "right")
        own, row = expand_ranges(starts, stops), np.arange(len(owners)).repeat(stops - starts)
        age = as_of[row] - self.time[own]
        is_recent = (age >= 0) & (age < JUST_BOUGHT)
        return row[is_recent].searchsorted(np.arange(len(owners) + 1)), self.product[own[is_recent]]


class Candidates(NamedTuple):
    products: np.ndarray  # (points, slots), padded with -1
    rows: np.ndarray  # ITEM_FEATURES, for each point's candidates in turn
    left_out: tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Recommender:
    products: Products
    statistics: ItemStatistics
    ranker: Classifier

    def save(self, folder: Path) -> None:
        self.products.save(folder)
        np.savez(folder / "statistics.npz", **self.statistics._asdict())
        np.savez(folder / "ranker.npz", **self.ranker._asdict())

    @classmethod
    def load(cls, folder: Path) -> Recommender:
        products = Products.load(folder)
        with np.load(folder / "statistics.npz") as archive:
            statistics = ItemStatistics(**{name: each if each.ndim else each.item() for name, each in archive.items()})
        # An erasure may have withdrawn a product since.
        available, best = products.table["available"].to_numpy(writable=True), statistics.best_sellers
        return cls(
            products, statistics._replace(available=available, best_sellers=best[available[best]]), load_ranker(folder)
        )

    def recommend(
        self,
        history: History,
        product: np.ndarray,
        points: PredictionPoints,
        mixes: np.ndarray,
        owners: np.ndarray,
        bought: Purchases,
        top: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (points, top) products, padded with -1, and their scores. `product` is each event's, or -1."""
        if self.products.are_pages:
            bought = bought.joined(_carted_before_an_order(history, product, points, owners))
        left_out = bought.just_bought(owners, points.as_of)
        found = find_candidates(self.statistics, history, product, PredictionPoints.of(*points), mixes, left_out)
        return rank_items(found, self.ranker, self.statistics, top)

    def table(self, visitors: pl.Series, products: np.ndarray, scores: np.ndarray) -> pl.DataFrame:
        row, rank = np.nonzero(products >= 0)
        item, name = self.products.table.select("item", "name")[products[row, rank]]
        columns = {"visitor": visitors.gather(row), "rank": (rank + 1).astype(np.int32), "item": item}
        return pl.DataFrame(columns | {"score": scores[row, rank], "name": name})


def load_ranker(folder: Path) -> Classifier:
    with np.load(folder / "ranker.npz") as archive:
        return Classifier(**archive)


def find_candidates(
    known: ItemStatistics,
    history: History,
    product: np.ndarray,
    points: PredictionPoints,
    mixes: np.ndarray,
    left_out: tuple[np.ndarray, np.ndarray],
) -> Candidates:
    return Candidates(*item_features(history, product, points, np.ascontiguousarray(mixes), known, left_out), left_out)


def rank_items(found: Candidates, ranker: Classifier, known: ItemStatistics, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's best candidates, and after them, if those are too few, the best sellers that are left."""
    odds = np.full(found.products.shape, -np.inf, np.float32)
    odds[found.products >= 0] = ranker.log_odds(found.rows)
    each, order = np.arange(len(odds))[:, None], np.argsort(-odds, axis=1, kind="stable")[:, :top]
    products, scores = np.full((len(odds), top), -1, np.int32), np.zeros((len(odds), top), np.float32)
    products[:, : order.shape[1]], scores[:, : order.shape[1]] = found.products[each, order], expit(odds[each, order])
    starts, left_out = found.left_out
    for point in np.flatnonzero(products[:, -1] < 0):
        count = np.count_nonzero(products[point] >= 0)
        taken = {*products[point, :count].tolist(), *left_out[starts[point] : starts[point + 1]].tolist()}
        rest = [best for best in known.best_sellers[: top + len(taken)].tolist() if best not in taken][: top - count]
        products[point, count : count + len(rest)] = rest
        scores[point, count : count + len(rest)] = np.minimum(
            known.sales[rest], scores[point, count - 1] if count else 1
        )
    return products, scores


def _carted_before_an_order(
    history: History, product: np.ndarray, points: PredictionPoints, owners: np.ndarray
) -> Purchases:
    """Where orders name no items, what was put in the cart in the day before one is taken as bought."""
    events, sizes = expand_ranges(points.first, points.stop), points.stop - points.first
    is_carted = history.kind[events] == CART
    carts, point = events[is_carted], np.arange(len(sizes)).repeat(sizes)[is_carted]
    orders = np.append(np.flatnonzero(history.kind == PURCHASE), len(product))
    order = orders[orders.searchsorted(carts)]
    time = history.time[np.minimum(order, len(product) - 1)]
    was_bought = (order < points.stop[point]) & (time - history.time[carts] < DAY)
    return Purchases.of(owners[point], time, np.where(was_bought, product[carts], -1))
