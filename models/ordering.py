"""Sort events by visitor and time. Visitors are evenly spread hashes, so one counting pass does nearly all of it."""

import numpy as np

from topictrail.models.compiling import kernel

_EVENTS_IN_A_BUCKET = 8


def event_order(who: np.ndarray, time: np.ndarray, content: np.ndarray) -> np.ndarray:
    """The positions that sort by `who`, then `time`, then `content`."""
    lowest = who.min(initial=2**64 - 1)
    width = (int(who.max(initial=lowest)) - int(lowest)) // (len(who) // _EVENTS_IN_A_BUCKET + 2)
    return _order(who, time, content, lowest, np.uint64(width.bit_length()))


@kernel
def _order(who: np.ndarray, time: np.ndarray, content: np.ndarray, lowest: np.uint64, shift: np.uint64) -> np.ndarray:
    ends = np.zeros(len(who) // _EVENTS_IN_A_BUCKET + 4, np.int64)
    for row in range(len(who)):
        ends[np.int64((who[row] - lowest) >> shift) + 1] += 1
    for bucket in range(1, len(ends)):
        ends[bucket] += ends[bucket - 1]
    order = np.empty(len(who), np.uint32)
    for row in range(len(who)):
        own = (who[row] - lowest) >> shift
        order[ends[own]] = row
        ends[own] += 1

    start = 0
    for bucket in range(len(ends)):
        stop = int(ends[bucket])
        # Shell's sort, whose wider passes only a very busy visitor needs.
        gap = stop - start
        while gap > 1:
            gap = gap * 4 // 9 if gap > 256 or 2 < gap < stop - start else 1
            for last in range(start + gap, stop):
                row, place = order[last], last
                key = who[row], time[row], content[row]
                while place - gap >= start:
                    other = order[place - gap]
                    if (who[other], time[other], content[other]) <= key:
                        break
                    order[place], place = other, place - gap
                order[place] = row
        start = stop
    return order
