"""Count the parts of runs of items: the activities of a session's pages, or the terms of a text's words."""

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import in_parallel, kernel

_ITEMS_AT_ONCE = 200_000
_SORTED_UP_TO = 1024


def tally(items: np.ndarray, starts: np.ndarray, stops: np.ndarray, parts: csr_array) -> csr_array:
    """For each run of `items`, how many have each part. An item is a row of `parts`, or -1 for nothing."""
    edges = np.flatnonzero(np.diff(np.cumsum(stops - starts) // _ITEMS_AT_ONCE)) + 1
    pieces = in_parallel(
        lambda runs: _tally(items, runs[0], runs[1], parts.indptr, parts.indices, parts.shape[1]),
        zip(*(np.split(bounds.astype(np.int64), edges) for bounds in (starts, stops)), strict=True),
    )
    lengths, columns, counts = map(np.concatenate, zip(*pieces, strict=True))
    indptr = np.r_[0, lengths.cumsum()].astype(np.int32 if len(columns) < 2**31 else np.int64)
    tallies = csr_array((counts, columns, indptr), (len(starts), parts.shape[1]))
    tallies.has_sorted_indices = lengths.max(initial=0) <= _SORTED_UP_TO
    tallies.sort_indices()
    return tallies


def with_columns(matrix: csr_array, columns: np.ndarray) -> csr_array:
    """`matrix[:, columns]`, for distinct columns."""
    places = np.full(matrix.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    return renumbered(matrix, places, len(columns))


def renumbered(matrix: csr_array, columns: np.ndarray, width: int) -> csr_array:
    """With each column moved to its place in `columns`, or left out for -1. Rows keep their own order."""
    indptr, indices, data = _renumber(matrix.indptr, matrix.indices, matrix.data, columns.astype(np.int32))
    return csr_array((data, indices, indptr), (matrix.shape[0], width))


@kernel
def parts_of(items: np.ndarray, part_starts: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts of each item in turn: where each item's start, and the parts."""
    starts = np.empty(len(items) + 1, np.uint32)
    starts[0] = size = 0
    for place in range(len(items)):
        size += part_starts[np.uint32(items[place] + 1)] - part_starts[np.uint32(items[place])]
        starts[place + 1] = size
    listed = np.empty(size, np.uint32)
    for place in range(len(items)):
        source = part_starts[np.uint32(items[place])] - np.int64(starts[place])
        for entry in range(starts[place], starts[place + 1]):
            listed[entry] = parts[np.uint32(source + entry)]
    return starts, listed


@kernel
def _renumber(
    starts: np.ndarray, old: np.ndarray, values: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_starts, new, kept = np.empty_like(starts), np.empty_like(old), np.empty_like(values)
    new_starts[0] = filled = 0
    for row in range(len(starts) - 1):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = columns[np.uint32(old[entry])]
            new[np.uint64(filled)], kept[np.uint64(filled)] = column, values[entry]
            filled += column >= 0
        new_starts[row + 1] = filled
    return new_starts, new[:filled], kept[:filled]


@kernel
def _tally(
    items: np.ndarray, starts: np.ndarray, stops: np.ndarray, part_starts: np.ndarray, parts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = 0
    for run in range(len(starts)):
        for item in items[starts[run] : stops[run]]:
            size += part_starts[np.uint32(item + 1)] - part_starts[np.uint32(max(item, 0))]
    lengths, columns, counts = np.empty(len(starts), np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    seen, found = np.zeros(width, np.int32), np.zeros(width + 1, np.int32)
    filled = 0
    for run in range(len(starts)):
        distinct = 0
        for item in items[starts[run] : stops[run]]:
            for entry in range(part_starts[np.uint32(max(item, 0))], part_starts[np.uint32(item + 1)]):
                part = np.uint32(parts[np.uint32(entry)])
                found[np.uint32(distinct)] = part
                distinct += seen[part] == 0
                seen[part] += 1
        for slot in range(distinct):
            column, place = found[slot], np.int32(slot)
            if distinct <= _SORTED_UP_TO:
                # Counting the smaller ones has no branch to guess, and so beats a sort on short rows.
                place = np.int32(0)
                for other in range(distinct):
                    place = np.int32(place + np.int32(found[other] < column))
            columns[np.uint64(filled + place)], counts[np.uint64(filled + place)] = column, seen[np.uint32(column)]
            seen[np.uint32(column)] = 0
        lengths[run] = distinct
        filled += distinct
    return lengths, columns[:filled], counts[:filled]
