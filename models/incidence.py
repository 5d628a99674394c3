"""A sparse matrix of ones, such as (pages, activities), whose rows are looked up millions of times."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import kernel

_AHEAD = 64


class Incidence(NamedTuple):
    """Each row lists some entries, and each entry stands for a column. So choosing columns copies no row."""

    starts: np.ndarray  # of each row's entries, and one past the last
    entries: np.ndarray
    columns: np.ndarray  # of each kind of entry, or -1 if it is left out
    width: int

    @classmethod
    def of(cls, starts: np.ndarray, entries: np.ndarray, width: int) -> Incidence:
        """Return one whose entries are its columns. An entry of -1 is none."""
        return cls(_indices(starts), _indices(entries), _indices(np.r_[:width, -1]), width)

    @classmethod
    def padded(cls, table: np.ndarray, width: int) -> Incidence:
        """Return one from a (rows, most entries) table, which is padded with -1."""
        return cls.of(np.arange(len(table) + 1) * table.shape[1], table.ravel(), width)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def moved(self, targets: np.ndarray, width: int) -> Incidence:
        """Move each column to its position in `targets`, or leave it out for -1."""
        return self._replace(columns=_indices(np.append(targets, -1)[self.columns]), width=width)

    def rows(self, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and the columns of some rows, or of all, in their own order. Row -1 is empty."""
        return _rows(
            self.starts, self.entries, self.columns, _indices(np.arange(self.height) if rows is None else rows)
        )

    def sums(self, rows: np.ndarray, lengths: np.ndarray) -> csr_array:
        """Add up groups of rows, which are listed in turn: (groups, columns), in the order that columns first come."""
        starts, columns = self.rows(rows)
        bounds = starts[np.r_[0, lengths.cumsum(dtype=np.int64)]]
        return csr_array(_count(bounds, columns, self.width), (len(lengths), self.width))

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """Return each column's sum, given a weight for each row."""
        return _totals(self.starts, self.entries, self.columns, weights.astype(np.float64), self.width)


def _indices(numbers: np.ndarray) -> np.ndarray:
    """Kernels are compiled again for each other type."""
    return np.require(numbers, np.int32, ["C", "W"])


@kernel
def _rows(
    starts: np.ndarray, entries: np.ndarray, columns: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows lie all over memory. Loops that only fetch let the processor wait for many at once."""
    firsts, found_starts, size = np.empty(len(rows), np.int32), np.zeros(len(rows) + 1, np.int32), 0
    for place in range(len(rows)):
        firsts[place] = starts[max(rows[place], 0)]
        found_starts[place + 1] = starts[rows[place] + 1] - firsts[place]
        size += found_starts[place + 1]
    found, fetched, filled = np.empty(size + 1, np.int32), np.empty(_AHEAD, np.int32), 0
    for block in range(0, len(rows) if size else 0, _AHEAD):
        stop = min(block + _AHEAD, len(rows))
        for place in range(block, stop):
            fetched[place - block] = entries[min(firsts[place], len(entries) - 1)]
        for place in range(block, stop):
            for at in range(firsts[place], firsts[place] + found_starts[place + 1]):
                column = found[np.uint64(filled)] = columns[entries[np.uint64(at)]]
                filled += column >= 0
            found_starts[place + 1] = filled
    return found_starts, found[:filled]


@kernel
def _count(bounds: np.ndarray, columns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counts, distinct columns and starts of each stretch between `bounds`. It overwrites its arguments."""
    counts, places, filled, at = np.empty(len(columns) + 1, np.float32), np.full(width, -1, np.int32), 0, 0
    for group in range(len(bounds) - 1):
        first, stop = filled, bounds[group + 1]
        for column in columns[at:stop]:
            last = places[np.uint64(column)]
            place = places[np.uint64(column)] = last if last >= first else filled
            columns[np.uint64(filled)], counts[np.uint64(filled)] = column, 0
            counts[np.uint64(place)] += 1
            filled += place == filled
        at, bounds[group + 1] = stop, filled
    return counts[:filled], columns[:filled], bounds


@kernel
def _totals(
    starts: np.ndarray, entries: np.ndarray, columns: np.ndarray, weights: np.ndarray, width: int
) -> np.ndarray:
    totals = np.zeros(width + 1)
    for row in range(len(weights)):
        for at in range(starts[row], starts[row + 1]):
            totals[columns[entries[at]]] += weights[row]
    return totals[:width]
