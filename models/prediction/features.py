"""Count features from a visitor's past. Each kernel returns a record array, with one named field a feature."""

import numpy as np

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.models.prediction.history import (
    CART,
    CHECKOUT,
    HOUR,
    MOST_EVENTS,
    PURCHASE,
    SEARCH,
    History,
    PredictionPoints,
)

OWN_CATEGORIES = 8
NEVER_HOURS = 24.0 * 400
"""The hours since something that has not happened."""

RFM_FEATURES = (
    "hours_idle",
    "hours_known",
    "sessions",
    "events",
    "events_in_last_session",
    "minutes_in_last_session",
    "sessions_in_last_week",
    "recent_events",  # each counts half after a day
    "hours_before_last_session",
    "carts",
    "carts_in_last_session",
    "carts_since_purchase",
    "hours_since_cart",
    "sessions_with_purchase",
    "hours_since_purchase",
    "events_since_purchase",
    "searches",
)
CHECKOUT_FEATURES = (
    "checkouts_since_purchase",
    "checkouts_in_last_session",
    "hours_since_checkout",  # this and the next leave out what a purchase has followed
    "hours_since_cart_or_checkout",
    "events_since_checkout",
)
INTEREST_FEATURES = (
    "last_viewed",  # this and the next two are 3, 2 and 1 for the top three categories by that rule
    "most_viewed",
    "last_carted",
    "attention",  # views, each counting 0.93 of the one after it
    "share_of_attention",
    "recent_views",  # each counts half after six hours
    "views",
    "cart_attention",
    "minutes_since_seen",
    "events_since_seen",
    "sessions_seen_in",
    "times_bought",
    "views_since_bought",
    "minutes_spent",
    "views_of_last_page",
    "views_in_last_session",
    "minutes_since_carted",
    "carts_of_last_page",
)
_RFM = np.dtype([(name, np.float32) for name in RFM_FEATURES])
_CHECKOUT = np.dtype([(name, np.float32) for name in CHECKOUT_FEATURES])
_INTEREST = np.dtype([(name, np.float32) for name in INTEREST_FEATURES])


@kernel
def rfm_features(history: History, points: PredictionPoints, gap: int) -> np.ndarray:
    """Return `RFM_FEATURES` at each point: recency, frequency, the cart and past purchases."""
    time, kind = history.time, history.kind
    table = np.zeros(len(points.first), _RFM)
    for point in range(len(table)):
        row, first, last, now = table[point], points.first[point], points.stop[point] - 1, points.as_of[point]
        row.hours_idle, row.hours_known = (now - time[last]) / HOUR, (now - time[first]) / HOUR
        row.events = last + 1 - first
        row.hours_before_last_session = row.hours_since_cart = row.hours_since_purchase = NEVER_HOURS
        session = bought_in = 0  # sessions are counted back from the last, which is 1
        for event in range(last, first - 1, -1):
            hours = (now - time[event]) / HOUR
            if event == last or time[event + 1] - time[event] > gap:
                session += 1
                row.sessions_in_last_week += hours < 168
                if session == 2:
                    row.hours_before_last_session = (time[event + 1] - time[event]) / HOUR
            row.recent_events += 1 / (1 + hours / 24)
            row.searches += kind[event] == SEARCH
            if session == 1:
                row.events_in_last_session += 1
                row.minutes_in_last_session = (time[last] - time[event]) / 60e6
            if kind[event] == CART:
                row.carts += 1
                row.carts_in_last_session += session == 1
                row.carts_since_purchase += bought_in == 0
                row.hours_since_cart = min(row.hours_since_cart, hours)
            if kind[event] == PURCHASE and bought_in != session:
                bought_in = session
                row.sessions_with_purchase += 1
                row.hours_since_purchase = min(row.hours_since_purchase, hours)
            row.events_since_purchase += bought_in == 0
        row.sessions = session
    return table


@kernel
def checkout_features(history: History, points: PredictionPoints, gap: int) -> np.ndarray:
    """Return `CHECKOUT_FEATURES` at each point: how far a visitor has got since their last purchase."""
    time, kind = history.time, history.kind
    table = np.zeros(len(points.first), _CHECKOUT)
    for point in range(len(table)):
        row, last, in_last_session = table[point], points.stop[point] - 1, True
        row.hours_since_checkout = row.hours_since_cart_or_checkout = NEVER_HOURS
        row.events_since_checkout = MOST_EVENTS
        for event in range(last, points.first[point] - 1, -1):
            if kind[event] == PURCHASE:
                break
            hours = (points.as_of[point] - time[event]) / HOUR
            in_last_session &= event == last or time[event + 1] - time[event] <= gap
            if kind[event] == CART or kind[event] == CHECKOUT:
                row.hours_since_cart_or_checkout = min(row.hours_since_cart_or_checkout, hours)
            if kind[event] == CHECKOUT:
                row.checkouts_since_purchase += 1
                row.checkouts_in_last_session += in_last_session
                row.hours_since_checkout = min(row.hours_since_checkout, hours)
                row.events_since_checkout = min(row.events_since_checkout, last - event)
    return table


@kernel
def candidate_features(
    history: History, points: PredictionPoints, gap: int, category_of: np.ndarray, suggested: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's candidate categories, padded with -1, and the `INTEREST_FEATURES` of each in turn.

    The candidates are the visitor's `OWN_CATEGORIES` strongest, then their row of `suggested`.
    """
    candidates = np.full((len(suggested), OWN_CATEGORIES + suggested.shape[1]), -1, np.int32)
    table, filled = np.empty(candidates.size, _INTEREST), 0
    seen, interest = np.empty(MOST_EVENTS, np.int32), np.empty(MOST_EVENTS + 1, _INTEREST)
    scratch, strength = np.empty((2, MOST_EVENTS), np.int32), np.empty(MOST_EVENTS)
    for point in range(len(candidates)):
        first, last = points.first[point], points.stop[point] - 1
        distinct = _count_interest(history, first, last, gap, category_of, seen, interest, scratch)
        _clear(interest, distinct, 60 * NEVER_HOURS, MOST_EVENTS)  # for a category that they have not seen
        for slot in range(distinct):
            row = interest[slot]
            strength[slot] = 1 + row.share_of_attention + row.last_viewed + row.most_viewed + row.last_carted
        own, taken = min(distinct, OWN_CATEGORIES), 0
        for place in range(own + suggested.shape[1]):
            category = seen[strength[:distinct].argmax()] if place < own else suggested[point, place - own]
            if category >= 0 and _position(candidates[point], taken, category) == taken:
                slot = _position(seen, distinct, category)
                candidates[point, taken], table[filled] = category, interest[slot]
                taken, filled = taken + 1, filled + 1
                if place < own:
                    strength[slot] = 0
    return candidates, table[:filled]


@in_place_kernel
def _count_interest(
    history: History,
    first: int,
    last: int,
    gap: int,
    category_of: np.ndarray,
    seen: np.ndarray,
    interest: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Fill `seen` with one visitor's categories, latest first, and `interest` with their features. Returns how many."""
    time, kind, page, _, activity_starts, activities = history
    last_page, last_session = scratch[0], scratch[1]
    distinct = viewed = carted = session = 0
    fade, all_attention = 1.0, 1e-9
    for event in range(last, first - 1, -1):
        pause = time[event + 1] - time[event] if event < last else 0
        session += event == last or pause > gap
        # A page's category is that of its last activity to have one, which is its most specific.
        category = -1
        for entry in range(activity_starts[event], activity_starts[event + 1]):
            category = category_of[activities[entry]] if category_of[activities[entry]] >= 0 else category
        if category < 0:
            continue
        slot, minutes = _position(seen, distinct, category), (time[last] - time[event]) / 60e6
        if slot == distinct:
            seen[slot], last_session[slot], distinct = category, 0, distinct + 1
            _clear(interest, slot, minutes, last - event)
        row = interest[slot]
        if kind[event] == PURCHASE:
            row.times_bought += 1
            continue
        if row.views == 0:
            row.last_viewed, viewed, last_page[slot] = max(3 - viewed, 0), viewed + 1, page[event]
        if kind[event] == CART:
            if row.cart_attention == 0:
                row.last_carted, row.minutes_since_carted, carted = max(3 - carted, 0), minutes, carted + 1
            row.carts_of_last_page += page[event] == last_page[slot]
            row.cart_attention += fade if row.times_bought == 0 else fade / 10
        row.attention += fade
        row.recent_views += 1 / (1 + minutes / 360)
        row.views += 1
        row.sessions_seen_in += last_session[slot] != session
        row.views_since_bought += row.times_bought == 0
        row.minutes_spent += min(pause, 300e6) / 60e6 if pause <= gap else 0
        row.views_of_last_page += page[event] == last_page[slot]
        row.views_in_last_session += session == 1
        last_session[slot], all_attention, fade = session, all_attention + fade, fade * 0.93
    for rank in range(min(3, viewed)):
        best = -1
        for slot in range(distinct):
            if interest[slot].most_viewed == 0 and (best < 0 or interest[slot].views > interest[best].views):
                best = slot
        interest[best].most_viewed = 3 - rank
    for slot in range(distinct):
        interest[slot].share_of_attention = interest[slot].attention / all_attention
    return distinct


@in_place_kernel
def _clear(interest: np.ndarray, slot: int, minutes_since_seen: float, events_since_seen: int) -> None:
    interest[slot : slot + 1].view(np.float32)[:] = 0
    row = interest[slot]
    row.minutes_since_seen, row.events_since_seen = minutes_since_seen, events_since_seen
    row.minutes_since_carted = 60 * NEVER_HOURS


@in_place_kernel
def _position(values: np.ndarray, length: int, wanted: int) -> int:
    """Return where `wanted` stands among the first `length` values, or `length` if it is not there."""
    place = 0
    while place < length and values[place] != wanted:
        place += 1
    return place
