"""Visitors' past events as the feature kernels read them, and two sparse views of that past."""

from typing import NamedTuple

import numpy as np

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.models.ttm.inference import SessionCounts

VIEW, SEARCH, CART, CHECKOUT, PURCHASE = range(5)
MOST_EVENTS = 400
MOST_SESSIONS = 10
HOUR = 3600e6


class History(NamedTuple):
    """Events sorted by visitor and time, each with its page's activities."""

    time: np.ndarray  # microseconds
    kind: np.ndarray
    page: np.ndarray
    channel: np.ndarray
    activity_starts: np.ndarray  # where each event's activities start, and one past the last
    activities: np.ndarray


class PredictionPoints(NamedTuple):
    """The times at which visitors are scored. Each point may see only the events from `first` up to `stop`."""

    first: np.ndarray
    stop: np.ndarray
    as_of: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, stop: np.ndarray, as_of: np.ndarray) -> PredictionPoints:
        """Make points that each see the last `MOST_EVENTS` of their events."""
        return cls(np.maximum(first, stop - MOST_EVENTS), stop, as_of)


@kernel
def decayed_activities(
    history: History, points: PredictionPoints, gap: int, vocabulary: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return one sparse row a point: the rows' starts, their activities, and two weights of each.

    Attention adds up views, fades event by event and has unit length: it says what the visitor is after.
    Presence is the latest view alone, and fades by the day: it says how far they got.
    Both count what came before a purchase at 0.15.
    """
    time, kind, _, _, activity_starts, activities = history
    first, stop, _ = points
    size = _activities_in(history, points)
    starts = np.empty(len(first) + 1, np.int32)
    found, slots = np.empty(size, np.int32), np.zeros(vocabulary, np.uint32)
    attention, presence = np.empty(size, np.float32), np.empty(size, np.float32)
    filled = 0
    for point in range(len(first)):
        starts[point], last = filled, stop[point] - 1
        fade = discount = 1.0
        for event in range(last, first[point] - 1, -1):
            if kind[event] == PURCHASE:
                discount = 0.15
                continue
            fade *= 0.7 if event < last and time[event + 1] - time[event] > gap else 0.97
            attended = np.float32(discount * fade * (3 if kind[event] == CART else 1))
            present = discount / (1 + (time[last] - time[event]) / (72 * HOUR))
            for entry in range(activity_starts[event], activity_starts[event + 1]):
                activity = activities[entry]
                found[filled], attention[filled], presence[filled] = activity, 0, present
                slot = _slot(slots, activity, starts[point], filled)
                attention[slot] += attended
                filled += slot == filled
        length = 1e-12
        for place in range(starts[point], filled):
            length += attention[place] ** 2
        scale = np.float32(1 / np.sqrt(length))
        for place in range(starts[point], filled):
            attention[place] *= scale
    starts[-1] = filled
    return starts, found[:filled], attention[:filled], presence[:filled]


@kernel
def recent_sessions(
    history: History, points: PredictionPoints, gap: int, modelled: int, persistence: float
) -> SessionCounts:
    """Return each point's last `MOST_SESSIONS` sessions, oldest first. Only activities below `modelled` count.

    A mix carries over with the strength `persistence`, which halves in a week's absence, and at a purchase.
    """
    time, kind, _, _, activity_starts, activities = history
    first, stop, _ = points
    size = _activities_in(history, points)
    owners, carries, starts = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size + 1, np.int32)
    found, counts, slots = np.empty(size, np.int32), np.empty(size, np.float32), np.zeros(modelled, np.uint32)
    filled = made = 0
    for point in range(len(first)):
        start, back = stop[point] - 1, 1
        while start > first[point]:
            back += time[start] - time[start - 1] > gap
            if back > MOST_SESSIONS:
                break
            start -= 1
        carry, opened = 0.0, False
        for event in range(start, stop[point]):
            if event > start and time[event] - time[event - 1] > gap:
                carry, opened = carry * 0.5 ** ((time[event] - time[event - 1]) / (168 * HOUR)), False
            if kind[event] == PURCHASE:
                carry, opened = min(carry, persistence / 2), False
                continue
            for entry in range(activity_starts[event], activity_starts[event + 1]):
                activity = activities[entry]
                if activity >= modelled:
                    continue
                if not opened:
                    owners[made], carries[made], starts[made] = point, carry, filled
                    made, carry, opened = made + 1, persistence, True
                found[filled], counts[filled] = activity, 0
                slot = _slot(slots, activity, starts[made - 1], filled)
                counts[slot] += 1
                filled += slot == filled
    starts[made] = filled
    return SessionCounts(owners[:made], carries[:made], starts[: made + 1], found, counts)


@kernel
def latest_steps(history: History, points: PredictionPoints) -> np.ndarray:
    """Return (4, points) events: the last cart, checkout and purchase, or -1; and where the two began after that.

    That is never a visitor's first event, so that something comes before it.
    """
    steps = np.full((4, len(points.first)), -1)
    for point in range(len(points.first)):
        for event in range(points.stop[point] - 1, points.first[point] - 1, -1):
            if history.kind[event] >= CART:
                row = history.kind[event] - CART
                steps[row, point] = max(steps[row, point], event)
                if history.kind[event] == PURCHASE:
                    break
                steps[3, point] = max(event, points.first[point] + 1)
    return steps


@kernel
def last_marked(starts: np.ndarray, activities: np.ndarray, marks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for some rows of activities, the mark (0 or more) of the last and most specific to have one, or -1."""
    found = np.full(len(rows), -1, np.int32)
    for place, row in enumerate(rows):
        for activity in activities[starts[row] : starts[row + 1]]:
            if marks[activity] >= 0:
                found[place] = marks[activity]
    return found


@in_place_kernel
def _activities_in(history: History, points: PredictionPoints) -> int:
    """Count the activities that the points see, with repeats."""
    size = 0
    for point in range(len(points.first)):
        size += history.activity_starts[points.stop[point]] - history.activity_starts[points.first[point]]
    return size


@in_place_kernel
def _slot(slots: np.ndarray, activity: int, row_start: int, filled: int) -> np.uint32:
    """Return an activity's place in the row being built, or the next free one. `slots` holds last places, plus one."""
    slots[activity] = slots[activity] if slots[activity] > row_start else filled + 1
    return np.uint32(slots[activity] - 1)
