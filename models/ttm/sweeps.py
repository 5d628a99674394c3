"""A step's kernels: equation 12, sampled (Gibbs) or in expectation (CVB0), and changes of prior between sweeps.

Both sweeps take one block. `mixes` (sessions x topics), `profiles` (activities x topics) and `totals` (1 x topics)
hold counts plus their priors, which are the three factors of equation 12. Both return the summed log of that
equation's normaliser over a sample of pairs, and the sample's size, from which convergence is judged.
"""

import numpy as np

from topictrail.models.compiling import kernel
from topictrail.models.ttm.blocks import Block
from topictrail.models.vectors import LANES, broadcast, count_at_most, exclusive_scan, load, maximum, store, total

WHOLE = 32768
"""CVB0 keeps each pair's topic shares as uint16 fractions of this."""
UNASSIGNED = -1
TINY = np.float32(1e-9)
"""Rounding can take a count plus a small prior below zero."""
_ONE = np.float32(1)
_TILE = 16
_EXACT_BELOW = 4096
_REFRESH_EVERY = 16


@kernel
def sweep_cvb0(
    block: Block, shares: np.ndarray, mixes: np.ndarray, profiles: np.ndarray, totals: np.ndarray, boost: float
) -> tuple[float, float]:
    """Move each pair's `shares` to their conditional, and `boost` times as far again (over-relaxation).

    A session's mix takes its changes after each tile of pairs, so that within a tile no pair waits for another.
    """
    sessions, activities, counts = block
    width = mixes.shape[1]
    weights = np.empty((_TILE, width), np.float32)
    inverses = np.empty((1, width), np.float32)
    scales = np.empty(_TILE, np.float32)
    zero, tiny, unit, half = broadcast(0), broadcast(TINY), broadcast(1 / WHOLE), broadcast(0.5)
    log_likelihood = sampled = 0.0
    first, refreshed = 0, -_REFRESH_EVERY
    while first < len(sessions):
        session, size = sessions[first], 1
        while size < _TILE and first + size < len(sessions) and sessions[first + size] == session:
            size += 1
        refresh = first - refreshed >= _REFRESH_EVERY
        if refresh:
            for topic in range(0, width, LANES):
                store(inverses, 0, topic, broadcast(1) / maximum(load(totals, 0, topic), tiny))

        for slot in range(size):
            pair, activity, mass = first + slot, activities[first + slot], zero
            for topic in range(0, width, LANES):
                own = load(shares, pair, topic) * unit
                mix = maximum(load(mixes, session, topic) - own, zero)
                profile = maximum(load(profiles, activity, topic) - own, tiny)
                mass = mass + store(weights, slot, topic, mix * profile * load(inverses, 0, topic))
            scales[slot] = np.float32(WHOLE) / max(total(mass), np.float32(1e-30))
        if refresh:
            refreshed = first
            log_likelihood += counts[first] * np.log(WHOLE / scales[0])
            sampled += counts[first]

        for slot in range(size if boost > 0 else 0):
            ahead, behind, mass = broadcast(scales[slot] * (1 + boost)), broadcast(boost), zero
            for topic in range(0, width, LANES):
                moved = load(weights, slot, topic) * ahead - load(shares, first + slot, topic) * behind
                mass = mass + store(weights, slot, topic, maximum(moved, zero))
            scales[slot] = np.float32(WHOLE) / max(total(mass), _ONE)

        for topic in range(0, width, LANES):
            changes = zero
            for slot in range(size):
                pair, activity = first + slot, activities[first + slot]
                before = load(shares, pair, topic)
                after = store(shares, pair, topic, load(weights, slot, topic) * broadcast(scales[slot]) + half)
                change = (after - before) * broadcast(counts[pair]) * unit
                store(profiles, activity, topic, load(profiles, activity, topic) + change)
                changes = changes + change
            store(mixes, session, topic, load(mixes, session, topic) + changes)
            store(totals, 0, topic, load(totals, 0, topic) + changes)
        first += size
    return log_likelihood, sampled


def unassigned_tokens(block: Block) -> np.ndarray:
    """The sampler's state: one row of (session, activity, topic) a token, with neighbours far apart in the block."""
    pairs = np.repeat(np.arange(len(block.counts), dtype=np.int32), block.counts.astype(np.int64))
    order = np.arange(-(-len(pairs) // _TILE) * _TILE).reshape(_TILE, -1).T.ravel()
    pairs = pairs[order[order < len(pairs)]]
    return np.column_stack([block.sessions[pairs], block.activities[pairs], np.full_like(pairs, UNASSIGNED)])


@kernel
def sweep_gibbs(
    tokens: np.ndarray, mixes: np.ndarray, profiles: np.ndarray, totals: np.ndarray, seed: int
) -> tuple[float, float]:
    """Draw each token's topic from its conditional: first a lane, then a topic within it.

    A tile of tokens, each from another session, is drawn before any count changes, so no draw waits for the
    last. In a small block, where those tokens would meet, a tile is one token and the sampler is exact.
    """
    width = mixes.shape[1]
    tile = _TILE if len(tokens) >= _EXACT_BELOW else 1
    inverses = np.empty((1, width), np.float32)
    lane_so_far = np.empty((_TILE, width), np.float32)
    lane_starts = np.empty((_TILE, LANES), np.float32)
    draws = np.empty(_TILE, np.float32)
    random = np.uint64(seed)
    log_likelihood = sampled = 0.0
    for first in range(0, len(tokens), tile):
        batch = tokens[first : first + tile]
        for slot in range(len(batch)):
            session, activity, old = np.uint32(batch[slot, 0]), np.uint32(batch[slot, 1]), batch[slot, 2]
            if old != UNASSIGNED:
                mixes[session, np.uint32(old)] -= _ONE
                profiles[activity, np.uint32(old)] -= _ONE
                totals[0, np.uint32(old)] -= _ONE
        for topic in range(0, width, LANES):
            store(inverses, 0, topic, broadcast(1) / maximum(load(totals, 0, topic), broadcast(TINY)))
        mass = _ONE
        for slot in range(len(batch)):
            session, activity, sums = batch[slot, 0], batch[slot, 1], broadcast(0)
            for topic in range(0, width, LANES):
                store(lane_so_far, slot, topic, sums)
                leaning = load(mixes, session, topic) * load(inverses, 0, topic)
                sums = sums + leaning * maximum(load(profiles, activity, topic), broadcast(TINY))
            store(lane_starts, slot, 0, exclusive_scan(sums))
            # Knuth's 64-bit congruential generator, of which only the top 24 bits are used.
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            mass = total(sums)
            draws[slot] = np.float32(np.int32(random >> np.uint64(40))) * np.float32(0.999999 * 2**-24) * mass
        log_likelihood += np.log(max(mass, np.float32(1e-30)))
        sampled += 1
        for slot in range(len(batch)):
            lane = np.uint32(max(count_at_most(load(lane_starts, slot, 0), broadcast(draws[slot])) - 1, 0))
            draw, new = draws[slot] - lane_starts[slot, lane], lane
            for topic in range(LANES, width, LANES):
                new += LANES * (lane_so_far[slot, np.uint32(topic + lane)] <= draw)
            # Rounding can carry a draw into the padding, where the mix is zero.
            batch[slot, 2] = new if mixes[np.uint32(batch[slot, 0]), np.uint32(new)] > 0 else max(batch[slot, 2], 0)
        for slot in range(len(batch)):
            session, activity, new = (np.uint32(batch[slot, 0]), np.uint32(batch[slot, 1]), np.uint32(batch[slot, 2]))
            mixes[session, new] += _ONE
            profiles[activity, new] += _ONE
            totals[0, new] += _ONE
    return log_likelihood, sampled


@kernel
def move_prior(smoothed: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    """Replace the `old` prior in counts plus priors by the `new` one. A prior of one row serves every row."""
    for row in range(len(smoothed)):
        for topic in range(0, smoothed.shape[1], LANES):
            change = load(new, min(row, len(new) - 1), topic) - load(old, min(row, len(old) - 1), topic)
            store(smoothed, row, topic, load(smoothed, row, topic) + change)


@kernel
def add_rows(target: np.ndarray, source: np.ndarray, rows: np.ndarray, sign: int) -> np.ndarray:
    """`target += sign * source[rows]`. Returns what that added to each column."""
    sums = np.zeros(source.shape[1])
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        for topic in range(source.shape[1]):
            added = np.float32(sign) * source[row, topic]
            target[place, topic] += added
            sums[topic] += added
    return sums


@kernel
def smoothed_rows(
    profiles: np.ndarray, places: np.ndarray, centre: np.ndarray, beta: np.ndarray, result: np.ndarray
) -> np.ndarray:
    """Fill `result` from the `places` in `profiles`, or with the prior alone for -1. Returns its columns' sums."""
    sums = np.zeros(result.shape[1])
    for row in range(len(result)):
        own, place, seen = min(row, len(centre) - 1), max(places[row], 0), np.float32(places[row] >= 0)
        for topic in range(result.shape[1]):
            result[row, topic] = max(seen * profiles[place, topic], centre[own, topic] * beta[0, topic])
            sums[topic] += result[row, topic]
    return sums
