"""A shop's products, with how often each is viewed and what is viewed with it, by all visitors."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, load_npz, save_npz

from topictrail.models.incidence import Incidence
from topictrail.models.prediction.items import subjects_of
from topictrail.models.threads import one_blas_thread
from topictrail.recommendation.neighbours import find_neighbours, top_of_each_row
from topictrail.recommendation.products import Products, find_products
from topictrail.shop.event_arrays import EventArrays, at_random, sample_sessions
from topictrail.shop.intents import Intents, IntentsRecord
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays, save_arrays

_SESSIONS, _SUBJECTS_IN_A_SESSION = 400_000, 40


class ItemViews(NamedTuple):
    products: Products
    neighbours: csr_array  # (subjects, products)
    product: np.ndarray  # of each page, or -1
    views: np.ndarray  # of each product

    @classmethod
    def of(cls, shop: Shop, intents: Intents | None, url_encoding: str) -> ItemViews:
        products, pages = find_products(shop, url_encoding), Pages.load(shop.all_pages)
        by_page, matrix, count = products.of_pages(pages), sections_of(pages, intents), len(products.table)
        starts, activities = (part.view(np.uint32) for part in matrix.rows())
        subjects = Incidence.padded(subjects_of(starts, activities, by_page, matrix.width), matrix.width + count)
        sessions = sample_sessions(shop.partitions, subjects, _SESSIONS, _with_several_events)
        sessions = top_of_each_row(sessions, _SUBJECTS_IN_A_SESSION).sign()
        neighbours = find_neighbours(sessions, matrix.width) if sessions.nnz else csr_array((subjects.width, count))
        return cls(products, neighbours, by_page, subjects.totals(shop.page_views())[matrix.width :])

    @classmethod
    def load(cls, result: TaskResult[None]) -> ItemViews:
        arrays = load_arrays(result.path, ["product", "views"])
        return cls(Products.load(result.path), load_npz(result / "neighbours.npz"), *arrays)


def count_item_views(out: Path, shop: Shop, intents: TaskResult[IntentsRecord], url_encoding: str) -> None:
    """Find the products, and count what is viewed together."""
    with one_blas_thread():
        found = ItemViews.of(shop, Intents.load(intents), url_encoding)
    found.products.save(out)
    save_npz(out / "neighbours.npz", found.neighbours, compressed=False)
    save_arrays(out, product=found.product, views=found.views)


def sections_of(pages: Pages, intents: Intents | None) -> Incidence:
    """Return the pages' activities that may stand for a section: those that the intents model."""
    return pages.matrix(intents.terms if intents else pages.terms.clear())


def _with_several_events(events: EventArrays) -> np.ndarray:
    return np.where(np.diff(events.session_starts) > 1, at_random(events), np.inf)
