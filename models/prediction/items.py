"""Choose the products worth ranking for a visitor, and describe each."""

from typing import NamedTuple

import numpy as np

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.models.prediction.history import CART, HOUR, PURCHASE, History, PredictionPoints

ITEM_FEATURES = (
    "viewed",  # 1 if they have; the next three describe those views
    "recency",  # 1 for the last subject, 1/2 for the one before, and so on
    "attention",
    "carted",
    "neighbours",  # the sum of its weights as a neighbour of all that they viewed
    "recent_neighbours",
    "bought_after",  # how often it was bought by those who viewed the same
    "intent",  # how often it is bought with their intent mix
    "sales",
    "views",
    "subjects",  # how many products and sections they have viewed
    "hours_since_viewed",
)
_VIEWED, _RECENCY, _ATTENTION, _CARTED, _NEIGHBOURS, _RECENT = range(6)
_BOUGHT_AFTER, _INTENT, _SALES, _VIEWS, _SUBJECTS, _HOURS = range(6, 12)
_SOURCES = ((_RECENCY, 30), (_NEIGHBOURS, 15), (_RECENT, 15), (_BOUGHT_AFTER, 15), (_INTENT, 5))
"""Candidates are the best so many by each of these, and then some best sellers."""
_BEST_SELLERS, SLOTS = 10, 90
_MOST_SUBJECTS, _SUBJECTS_OF_A_PAGE, _LEAST_OF_A_MIX = 60, 4, 0.02
_FADE, _BEFORE_A_PURCHASE = 0.9, 0.15


class ItemStatistics(NamedTuple):
    """A subject is an activity that stands for a section, or after those a product.

    The first three are a sparse matrix of products. Its rows are each subject's neighbours, then what is bought after
    each subject, then what is bought with each intent.
    """

    starts: np.ndarray
    products: np.ndarray
    weights: np.ndarray
    sales: np.ndarray  # each product's share of recent orders
    views: np.ndarray
    available: np.ndarray
    best_sellers: np.ndarray  # the available products, best first
    sections: int
    least: float  # the share of sales and of views that a product gets if it is newer than these


class _Reached(NamedTuple):
    """The products that have been reached for one visitor, in that order."""

    size: np.ndarray  # of one number
    products: np.ndarray
    features: np.ndarray
    places: np.ndarray  # each product's position in those two, plus one


class _Seen(NamedTuple):
    subjects: np.ndarray
    features: np.ndarray


@kernel
def subjects_of(starts: np.ndarray, activities: np.ndarray, product: np.ndarray, sections: int) -> np.ndarray:
    """Return each page's subjects, most specific first, padded with -1."""
    subjects = np.empty((len(product), _SUBJECTS_OF_A_PAGE), np.int32)
    for row in range(len(product)):
        subjects[row, _subjects(starts, activities, product, row, sections, subjects[row]) :] = -1
    return subjects


@kernel
def item_features(
    history: History,
    viewed: np.ndarray,
    points: PredictionPoints,
    mixes: np.ndarray,
    known: ItemStatistics,
    left_out: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's candidates, padded with -1, and the `ITEM_FEATURES` of each in turn.

    `left_out` has sparse rows of products, as starts and values. A visitor who has viewed nothing gets no candidates.
    `viewed` is each event's product, or -1. Products may be numbered past those that are `known`.
    """
    width, filled, room = len(ITEM_FEATURES), 0, len(known.sales)
    for each in viewed:
        room = max(room, each + 1)
    candidates, rows = np.full((len(mixes), SLOTS), -1, np.int32), np.empty((len(mixes) * SLOTS, width), np.float32)
    features = np.empty((room, width), np.float32)
    reached = _Reached(np.zeros(1, np.int64), np.empty(room, np.int32), features, np.zeros(room, np.int32))
    seen = _Seen(np.empty(_MOST_SUBJECTS, np.int64), np.empty((_MOST_SUBJECTS, width), np.float32))
    for point in range(len(mixes)):
        distinct = _attend(history, viewed, points, point, known.sections, seen)
        if not distinct:
            continue
        _reach_from(seen.subjects[:distinct], seen.features, mixes[point], known, reached)
        wanted = _choose(known, reached, left_out[1][left_out[0][point] : left_out[0][point + 1]])
        first = filled
        for place in range(reached.size[0]):
            product, row = reached.products[place], features[place]
            reached.places[product] = 0
            if wanted[place] and filled - first < SLOTS:
                row[_BOUGHT_AFTER], row[_INTENT] = np.log(row[_BOUGHT_AFTER] + 1e-3), np.log(row[_INTENT] + 1e-3)
                row[_SALES] = np.log(known.sales[product] if product < len(known.sales) else known.least)
                row[_VIEWS] = np.log(known.views[product] if product < len(known.sales) else known.least)
                row[_SUBJECTS], candidates[point, filled - first] = np.log(distinct), product
                _copy(row, rows[filled])
                filled += 1
        reached.size[0] = 0
    return candidates, rows[:filled]


@kernel
def strongest(starts: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Mark in each row the `count` values that are furthest from zero, and not zero. Of equals, the first."""
    marks, best = np.zeros(len(values), np.bool_), np.empty(count + 1, np.int64)
    for row in range(len(starts) - 1):
        held = 0
        for place in range(starts[row], starts[row + 1]):
            slot = held
            while slot and abs(values[best[slot - 1]]) < abs(values[place]):
                best[slot], slot = best[slot - 1], slot - 1
            best[slot], held = place, min(held + 1, count)
        for slot in range(held):
            marks[best[slot]] = values[best[slot]] != 0
    return marks


@kernel
def _attend(
    history: History, product: np.ndarray, points: PredictionPoints, point: int, sections: int, seen: _Seen
) -> int:
    """Fill in a visitor's last subjects, latest first. Returns how many."""
    distinct, views, fade, discount, previous = 0, 0, 1.0, 1.0, -1
    subjects = np.empty(_SUBJECTS_OF_A_PAGE, np.int64)
    for event in range(points.stop[point] - 1, points.first[point] - 1, -1):
        if history.kind[event] == PURCHASE:
            discount = _BEFORE_A_PURCHASE
            continue
        count = _subjects(history.activity_starts, history.activities, product, event, sections, subjects)
        if not count:
            continue
        if distinct + count > _MOST_SUBJECTS:
            break
        is_another = subjects[0] != previous  # A tracker may report one view as several events.
        views, previous = views + is_another, subjects[0]
        for subject in subjects[:count]:
            slot = 0
            while slot < distinct and seen.subjects[slot] != subject:
                slot += 1
            own = seen.features[slot]
            if slot == distinct:
                seen.subjects[slot], own[:], distinct = subject, 0, distinct + 1
                own[_VIEWED], own[_RECENCY] = 1, 1 / views
                own[_HOURS] = np.log1p((points.as_of[point] - history.time[event]) / HOUR)
            if history.kind[event] >= CART:
                own[_CARTED] = max(own[_CARTED], discount)
            own[_ATTENTION] += is_another * fade * discount
        fade *= _FADE if is_another else 1
    return distinct


@in_place_kernel
def _subjects(
    starts: np.ndarray, activities: np.ndarray, product: np.ndarray, row: int, sections: int, subjects: np.ndarray
) -> int:
    """Fill in what a page is about, most specific first: its product, and its activities below `sections`."""
    count = int(product[row] >= 0)
    subjects[0] = sections + product[row]
    for activity in activities[starts[row] : starts[row + 1]][::-1]:
        if activity < sections and count < len(subjects):
            subjects[count], count = activity, count + 1
    return count


@in_place_kernel
def _reach_from(seen: np.ndarray, own: np.ndarray, mix: np.ndarray, known: ItemStatistics, reached: _Reached) -> None:
    """Reach the products that a visitor has seen, then those that go with their views and their intents."""
    subjects, total = known.sections + len(known.sales), 0.0
    for slot, subject in enumerate(seen):
        total += own[slot, _ATTENTION]
        if subject >= known.sections:
            _copy(own[slot], reached.features[_reach(subject - known.sections, reached)])
    for slot, subject in enumerate(seen):
        if subject < subjects:
            share = own[slot, _ATTENTION] / total
            _spread(known, subject, 1.0, _NEIGHBOURS, reached)
            _spread(known, subject, share, _RECENT, reached)
            _spread(known, subjects + subject, share, _BOUGHT_AFTER, reached)
    for intent, share in enumerate(mix):
        if share > _LEAST_OF_A_MIX:
            _spread(known, 2 * subjects + intent, share, _INTENT, reached)


@kernel
def _choose(known: ItemStatistics, reached: _Reached, unwanted: np.ndarray) -> np.ndarray:
    """Mark the candidates among the products that have been reached."""
    best_sellers = known.best_sellers[: _BEST_SELLERS + len(unwanted)]
    for product in best_sellers:
        _reach(product, reached)
    count = reached.size[0]
    is_free, chosen, strengths = np.empty(count, np.bool_), np.zeros(count, np.bool_), np.empty(count, np.float32)
    for place, product in enumerate(reached.products[:count]):
        is_free[place] = product >= len(known.sales) or known.available[product]
    for product in unwanted:
        if product < len(reached.places) and reached.places[product]:
            is_free[reached.places[product] - 1] = False
    for column, most in _SOURCES:
        for place in range(count):
            strengths[place] = max(reached.features[place, column], 0) * is_free[place]
        for place, is_strong in enumerate(strongest(np.array([0, count]), strengths, most)):
            chosen[place] |= is_strong
    for product in best_sellers:
        chosen[reached.places[product] - 1] = is_free[reached.places[product] - 1]
    return chosen


@in_place_kernel
def _spread(known: ItemStatistics, row: int, weight: float, column: int, reached: _Reached) -> None:
    """Add a row of the statistics to one feature of its products."""
    products, weights, places, features = known.products, known.weights, reached.places, reached.features
    for entry in range(known.starts[row], known.starts[row + 1]):
        place = places[products[entry]] - 1
        features[place if place >= 0 else _reach(products[entry], reached), column] += weight * weights[entry]


@in_place_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Assigning to a slice takes numba seconds to compile."""
    for place, value in enumerate(source):
        target[place] = value


@in_place_kernel
def _reach(product: int, reached: _Reached) -> int:
    """Return a product's position among those reached, adding it if it is new."""
    if not reached.places[product]:
        place = reached.size[0]
        reached.products[place], reached.features[place] = product, 0
        reached.places[product] = reached.size[0] = place + 1
    return reached.places[product] - 1
