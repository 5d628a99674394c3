"""What a visitor's past looks like at a moment. Each kernel reads only the events `first[m]` up to `stop[m]`."""

from typing import NamedTuple

import numpy as np

from topictrail.models.compiling import kernel

VIEW, SEARCH, CART, PURCHASE = range(4)
MOST_EVENTS = 400
MOST_SESSIONS = 10
OWN_CATEGORIES = 8
_HOUR = 3600e6
_NEVER = 24.0 * 400
"""Hours since something that has not happened."""

HABITS = (
    "hours idle", "hours known", "sessions", "events", "events in last session", "minutes in last session",
    "sessions in last week", "recent events", "hours before last session", "carts", "carts in last session",
    "carts since purchase", "hours since cart", "sessions with a purchase", "hours since purchase",
    "events since purchase", "searches",
)  # fmt: skip
INTEREST = (
    "last viewed", "most viewed", "last carted", "attention", "share of attention", "recent views", "views",
    "cart attention", "minutes since seen", "events since seen", "sessions seen in", "times bought",
    "views since bought", "minutes spent", "returns to its last page", "views in last session",
    "minutes since carted", "last page carted",
)  # fmt: skip


class History(NamedTuple):
    """Events sorted by visitor and time. Each has its own copy of its page's activities, to be read in one stream."""

    time: np.ndarray
    kind: np.ndarray
    page: np.ndarray
    entries: np.ndarray  # where each event's activities start
    activities: np.ndarray


class Moments(NamedTuple):
    first: np.ndarray
    stop: np.ndarray
    as_of: np.ndarray


@kernel
def _windows(moments: Moments) -> np.ndarray:
    """The first event that each moment remembers."""
    first = np.empty(len(moments.first), np.int64)
    for moment in range(len(first)):
        first[moment] = max(moments.first[moment], moments.stop[moment] - MOST_EVENTS)
    return first


@kernel
def _entries(history: History, first: np.ndarray, stop: np.ndarray) -> int:
    """How many activities the windows hold, with repeats."""
    size = 0
    for moment in range(len(first)):
        size += history.entries[stop[moment]] - history.entries[first[moment]]
    return size


@kernel
def _slot(slots: np.ndarray, activity: int, row_start: int, filled: int) -> np.uint32:
    """An activity's place in the row being built, or the next free one. `slots` holds last places, plus one."""
    slots[activity] = slots[activity] if slots[activity] > row_start else filled + 1
    return np.uint32(slots[activity] - 1)


@kernel
def habits(time: np.ndarray, kind: np.ndarray, moments: Moments, gap: int) -> np.ndarray:
    """HABITS at each moment: recency, frequency and the cart."""
    first, stop = _windows(moments), moments.stop
    table = np.empty((len(first), len(HABITS)), np.float32)
    for moment in range(len(first)):
        start, last, now = first[moment], stop[moment] - 1, moments.as_of[moment]
        sessions = in_week = in_last = carts = carts_in_last = open_carts = buying = searches = since_purchase = 0
        recent = minutes = 0.0
        pause = to_cart = to_purchase = _NEVER
        bought_in = 0
        for event in range(last, start - 1, -1):
            hours = (now - time[event]) / _HOUR
            if event == last or time[event + 1] - time[event] > gap:
                sessions += 1
                in_week += hours < 168
                if sessions == 2:
                    pause = (time[event + 1] - time[event]) / _HOUR
            recent += 1 / (1 + hours / 24)
            searches += kind[event] == SEARCH
            if sessions == 1:
                in_last += 1
                minutes = (time[last] - time[event]) / 60e6
            if kind[event] == CART:
                carts += 1
                carts_in_last += sessions == 1
                open_carts += buying == 0
                to_cart = min(to_cart, hours)
            if kind[event] == PURCHASE and bought_in != sessions:
                buying, bought_in, to_purchase = buying + 1, sessions, min(to_purchase, hours)
            since_purchase += buying == 0
        row = table[moment]
        row[0], row[1], row[2], row[3] = (
            (now - time[last]) / _HOUR,
            (now - time[start]) / _HOUR,
            sessions,
            last + 1 - start,
        )
        row[4], row[5], row[6], row[7], row[8] = in_last, minutes, in_week, recent, pause
        row[9], row[10], row[11], row[12] = carts, carts_in_last, open_carts, to_cart
        row[13], row[14], row[15], row[16] = buying, to_purchase, since_purchase, searches
    return table


@kernel
def activities(
    history: History,
    moments: Moments,
    gap: int,
    vocabulary: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sparse rows: starts, activities, and two decayed weights of each.

    Attention fades event by event and has unit length: it says what the visitor is after.
    Presence fades by the day and does not add up: it says how far they got.
    """
    time, kind, _, entries, seen = history
    first, stop = _windows(moments), moments.stop
    size = _entries(history, first, stop)
    starts = np.empty(len(first) + 1, np.int32)
    found, slots = np.empty(size, np.int32), np.zeros(vocabulary, np.uint32)
    attention, presence = np.empty(size, np.float32), np.empty(size, np.float32)
    filled = 0
    for moment in range(len(first)):
        starts[moment], last = filled, stop[moment] - 1
        fade = settled = 1.0
        for event in range(last, first[moment] - 1, -1):
            if kind[event] == PURCHASE:
                settled = 0.15
                continue
            fade *= 0.7 if event < last and time[event + 1] - time[event] > gap else 0.97
            attended = np.float32(settled * fade * (3 if kind[event] == CART else 1))
            present = settled / (1 + (time[last] - time[event]) / (72 * _HOUR))
            for entry in range(entries[event], entries[event + 1]):
                activity = seen[entry]
                found[filled], attention[filled], presence[filled] = activity, 0, present
                slot = _slot(slots, activity, starts[moment], filled)
                attention[slot] += attended
                filled += slot == filled
        length = 1e-12
        for place in range(starts[moment], filled):
            length += attention[place] ** 2
        scale = np.float32(1 / np.sqrt(length))
        for place in range(starts[moment], filled):
            attention[place] *= scale
    starts[-1] = filled
    return starts, found[:filled], attention[:filled], presence[:filled]


@kernel
def sessions(
    history: History,
    moments: Moments,
    gap: int,
    modelled: int,
    persistence: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each moment's last sessions, oldest first, as `carry_mixes` takes them. Only activities below `modelled` count.

    The strength with which a mix carries over halves in a week's absence, and at a purchase.
    """
    time, kind, _, entries, seen = history
    first, stop = _windows(moments), moments.stop
    size = _entries(history, first, stop)
    owners, carries, starts = (
        np.empty(size, np.int32),
        np.empty(size, np.float32),
        np.empty(size + 1, np.int32),
    )
    found, counts, slots = np.empty(size, np.int32), np.empty(size, np.float32), np.zeros(modelled, np.uint32)
    filled = made = 0
    for moment in range(len(first)):
        start, back = stop[moment] - 1, 1
        while start > first[moment]:
            back += time[start] - time[start - 1] > gap
            if back > MOST_SESSIONS:
                break
            start -= 1
        carry, opened = 0.0, False
        for event in range(start, stop[moment]):
            if event > start and time[event] - time[event - 1] > gap:
                carry, opened = carry * 0.5 ** ((time[event] - time[event - 1]) / (168 * _HOUR)), False
            if kind[event] == PURCHASE:
                carry, opened = min(carry, persistence / 2), False
                continue
            for entry in range(entries[event], entries[event + 1]):
                activity = seen[entry]
                if activity >= modelled:
                    continue
                if not opened:
                    owners[made], carries[made], starts[made] = moment, carry, filled
                    made, carry, opened = made + 1, persistence, True
                found[filled], counts[filled] = activity, 0
                slot = _slot(slots, activity, starts[made - 1], filled)
                counts[slot] += 1
                filled += slot == filled
    starts[made] = filled
    return owners[:made], carries[:made], starts[: made + 1], found, counts


@kernel
def interests(
    history: History,
    moments: Moments,
    gap: int,
    category_of: np.ndarray,
    suggested: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Candidate categories: the visitor's own, then those `suggested`. Gives their starts, ids and INTEREST.

    The first three features are 3, 2 and 1 for the top three by a simple rule. A page's category is that of
    its last activity to have one, which is its most specific.
    """
    time, kind, page, entries, seen = history
    first, stop = _windows(moments), moments.stop
    room = len(first) * (OWN_CATEGORIES + suggested.shape[1])
    starts, candidates = np.empty(len(first) + 1, np.int32), np.empty(room, np.int32)
    table = np.empty((room, len(INTEREST)), np.float32)
    own, work = np.empty(MOST_EVENTS, np.int32), np.empty((MOST_EVENTS, len(INTEREST) + 2), np.float32)
    last_session, priority = len(INTEREST), len(INTEREST) + 1
    last_page = np.empty(MOST_EVENTS, np.int32)
    filled = 0
    for moment in range(len(first)):
        starts[moment], last = filled, stop[moment] - 1
        distinct = viewed = carted = session = 0
        fade, all_attention = 1.0, 1e-9
        for event in range(last, first[moment] - 1, -1):
            pause = time[event + 1] - time[event] if event < last else 0
            session += event == last or pause > gap
            category = -1
            for entry in range(entries[event], entries[event + 1]):
                own_category = category_of[seen[entry]]
                category = own_category if own_category >= 0 else category
            if category < 0:
                continue
            slot, hours = 0, (time[last] - time[event]) / _HOUR
            while slot < distinct and own[slot] != category:
                slot += 1
            if slot == distinct:
                own[slot], distinct = category, distinct + 1
                for feature in range(work.shape[1]):
                    work[slot, feature] = 0
                work[slot, 8], work[slot, 9] = 60 * hours, last - event
                work[slot, 16] = 60 * _NEVER
            if kind[event] == PURCHASE:
                work[slot, 11] += 1
                continue
            if work[slot, 6] == 0:
                work[slot, 0], viewed, last_page[slot] = max(3 - viewed, 0), viewed + 1, page[event]
            if kind[event] == CART:
                if work[slot, 7] == 0:
                    work[slot, 2], work[slot, 16], carted = max(3 - carted, 0), 60 * hours, carted + 1
                work[slot, 17] += page[event] == last_page[slot]
                work[slot, 7] += fade if work[slot, 11] == 0 else fade / 10
            work[slot, 3] += fade
            work[slot, 5] += 1 / (1 + hours / 6)
            work[slot, 6] += 1
            work[slot, 10] += work[slot, last_session] != session
            work[slot, last_session] = session
            work[slot, 12] += work[slot, 11] == 0
            work[slot, 13] += min(pause, 300e6) / 60e6 if pause <= gap else 0
            work[slot, 14] += page[event] == last_page[slot]
            work[slot, 15] += session == 1
            all_attention += fade
            fade *= 0.93
        for place in range(min(3, viewed)):
            best = -1
            for slot in range(distinct):
                if work[slot, 1] == 0 and (best < 0 or work[slot, 6] > work[best, 6]):
                    best = slot
            work[best, 1] = 3 - place
        for slot in range(distinct):
            work[slot, 4] = work[slot, 3] / all_attention
            work[slot, priority] = 1 + work[slot, 4] + work[slot, 0] + work[slot, 1] + work[slot, 2]
        for place in range(min(distinct, OWN_CATEGORIES) + suggested.shape[1]):
            best, category = -1, -1
            if place < min(distinct, OWN_CATEGORIES):
                for slot in range(distinct):
                    if best < 0 or work[slot, priority] > work[best, priority]:
                        best = slot
                category = own[best]
            else:
                category = suggested[moment, place - min(distinct, OWN_CATEGORIES)]
                for slot in range(distinct):
                    best = slot if own[slot] == category else best
            for taken in range(starts[moment], filled):
                category = -1 if candidates[taken] == category else category
            if category < 0:
                continue
            candidates[filled] = category
            for feature in range(len(INTEREST)):
                table[filled, feature] = work[best, feature] if best >= 0 else 0
            if best >= 0:
                work[best, priority] = 0
            else:
                table[filled, 8], table[filled, 9], table[filled, 16] = 60 * _NEVER, MOST_EVENTS, 60 * _NEVER
            filled += 1
    starts[-1] = filled
    return starts, candidates[:filled], table[:filled]
