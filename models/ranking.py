"""Small kernels that put candidate categories together and in order."""

import numpy as np

from topictrail.models.compiling import kernel
from topictrail.models.lanes import LANES, load, spread, total

_RARE = 0.002


@kernel
def suggest(scores: np.ndarray, heads: np.ndarray, count: int) -> np.ndarray:
    """For each row, the `count` categories in `heads` that score highest, then the first `count`; -1 if too few."""
    suggested = np.full((len(scores), 2 * count), -1, np.int32)
    for row in range(len(scores)):
        ceiling = np.inf
        for place in range(min(count, len(heads))):
            best = -1
            for column in range(len(heads)):
                if scores[row, column] < ceiling and (best < 0 or scores[row, column] > scores[row, best]):
                    best = column
            if best >= 0:
                suggested[row, place], ceiling = heads[best], scores[row, best]
            suggested[row, count + place] = heads[place]
    return suggested


@kernel
def describe_candidates(
    starts: np.ndarray,
    candidates: np.ndarray,
    head_scores: np.ndarray,
    head_of: np.ndarray,
    popularity: np.ndarray,
    exposure: np.ndarray,
    mixes: np.ndarray,
    affinity: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill `table` with each candidate's share of orders, score from activities, chance by intent and orders a view."""
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            category, chance = candidates[place], spread(0)
            for topic in range(0, mixes.shape[1], LANES):
                chance = chance + load(mixes, row, topic) * load(affinity, category, topic)
            head = head_of[category]
            table[place, 0] = popularity[category]
            table[place, 1] = head_scores[row, head] if head >= 0 else popularity[category]
            table[place, 2] = total(chance)
            table[place, 3] = np.log((popularity[category] + _RARE) / (exposure[category] + _RARE))


@kernel
def top_candidates(
    starts: np.ndarray, candidates: np.ndarray, chances: np.ndarray, prior: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best candidates (-1 if too few), and their chances, which add up to one at most. Uses up `chances`.

    Together, candidates are about as likely as their `prior` says, or more. A great shortfall is shared out by it.
    """
    best = np.full((len(starts) - 1, count), -1, np.int32)
    shares = np.full((len(starts) - 1, count), np.nan, np.float32)
    for row in range(len(starts) - 1):
        found = expected = np.float32(0)
        for place in range(starts[row], starts[row + 1]):
            found += chances[place]
            expected += prior[candidates[place]]
        for place in range(starts[row], starts[row + 1] if found < expected / 2 else 0):
            chances[place] += (1 - found / expected) * prior[candidates[place]]
        for rank in range(min(count, starts[row + 1] - starts[row])):
            top = starts[row]
            for place in range(starts[row], starts[row + 1]):
                top = place if chances[place] > chances[top] else top
            best[row, rank], shares[row, rank] = candidates[top], chances[top] / max(found, np.float32(1))
            chances[top] = -1
    return best, shares
