"""Products of sparse documents with dense, lane-padded matrices, on all cores."""

from itertools import product

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.compiling import in_place_kernel, kernel
from topictrail.models.threads import in_parallel, spans
from topictrail.models.vectors import LANES, broadcast, load, store, zero_rows

_PANEL = 4 * LANES
_DAMPED = (1 + np.log(np.arange(64).clip(1))).astype(np.float32)


def tf_idf(counts: csr_array, idf: np.ndarray, damped: bool) -> csr_array:
    """Unit-length tf-idf rows."""
    weights = np.empty(counts.nnz, np.float32)
    in_parallel(lambda rows: _unit_weights(*_rows_of(counts, rows), idf, damped, weights), spans(counts.shape[0], 2048))
    return csr_array((weights, counts.indices, counts.indptr), shape=counts.shape)


def term_sums(documents: csr_array, weights: np.ndarray) -> np.ndarray:
    """Over documents of these `weights`: how many hold each term, the sum of its values, and of their squares."""
    return _term_sums(documents.indptr, documents.indices, documents.data, weights, documents.shape[1]).T


def sparse_matmul(documents: csr_array, directions: np.ndarray) -> np.ndarray:
    """`documents @ directions`."""
    scores = zero_rows(documents.shape[0], directions.shape[1])
    in_parallel(lambda at: _gather_rows(*_rows_of(documents, at), directions, scores[at]), spans(len(scores), 2048))
    return scores


def add_transpose_matmul(documents: csr_array, scores: np.ndarray, directions: np.ndarray) -> None:
    """`directions += documents.T @ scores`."""
    _scatter_rows(documents.indptr, documents.indices, documents.data, scores, directions)


def gram_matmul(documents: csr_array, directions: np.ndarray) -> np.ndarray:
    """`documents.T @ documents @ directions`, without holding a score for every document.

    It takes a panel of columns at a time, so that a document's scores stay in registers and common terms in the cache.
    """
    result, halves = zero_rows(*directions.shape), spans(documents.shape[0], -(-documents.shape[0] // 2))

    def share(part: tuple[slice, slice]) -> np.ndarray:
        columns, rows = part
        width = columns.stop - columns.start
        panel, image = zero_rows(len(directions), _PANEL), zero_rows(len(directions), _PANEL)
        panel[:, :width] = directions[:, columns]
        _gather_and_scatter(*_rows_of(documents, rows), panel, image)
        return image[:, :width]

    parts = list(product(spans(directions.shape[1], _PANEL), halves))
    for (columns, _), image in zip(parts, in_parallel(share, parts), strict=True):
        result[:, columns] += image
    return result


def _rows_of(documents: csr_array, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return documents.indptr[rows.start : rows.stop + 1], documents.indices, documents.data


@in_place_kernel
def _gather_rows(
    starts: np.ndarray, terms: np.ndarray, values: np.ndarray, directions: np.ndarray, scores: np.ndarray
) -> None:
    """Add each sparse row's product with `directions` to its row of `scores`."""
    for row in range(len(starts) - 1):
        pair, stop = starts[row], starts[row + 1]
        while pair + 1 < stop:  # Two at a time halves the stores.
            first, second = broadcast(values[pair]), broadcast(values[pair + 1])
            left, right = terms[pair], terms[pair + 1]
            for column in range(0, scores.shape[1], LANES):
                both = first * load(directions, left, column) + second * load(directions, right, column)
                store(scores, row, column, load(scores, row, column) + both)
            pair += 2
        if pair < stop:
            for column in range(0, scores.shape[1], LANES):
                last = broadcast(values[pair]) * load(directions, terms[pair], column)
                store(scores, row, column, load(scores, row, column) + last)


@in_place_kernel
def _scatter_rows(
    starts: np.ndarray, terms: np.ndarray, values: np.ndarray, scores: np.ndarray, directions: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        for pair in range(starts[row], starts[row + 1]):
            term, value = terms[pair], broadcast(values[pair])
            for column in range(0, scores.shape[1], LANES):
                store(directions, term, column, load(directions, term, column) + value * load(scores, row, column))


@in_place_kernel
def _gather_and_scatter(
    starts: np.ndarray, terms: np.ndarray, values: np.ndarray, panel: np.ndarray, image: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        pairs = range(np.uint32(starts[row]), np.uint32(starts[row + 1]))
        first = second = third = fourth = broadcast(0)
        for pair in pairs:
            term, value = terms[pair], broadcast(values[pair])
            first, second = first + value * load(panel, term, 0), second + value * load(panel, term, LANES)
            third, fourth = third + value * load(panel, term, 2 * LANES), fourth + value * load(panel, term, 3 * LANES)
        for pair in pairs:
            term, value = terms[pair], broadcast(values[pair])
            store(image, term, 0, load(image, term, 0) + value * first)
            store(image, term, LANES, load(image, term, LANES) + value * second)
            store(image, term, 2 * LANES, load(image, term, 2 * LANES) + value * third)
            store(image, term, 3 * LANES, load(image, term, 3 * LANES) + value * fourth)


@kernel
def _unit_weights(
    starts: np.ndarray, terms: np.ndarray, counts: np.ndarray, idf: np.ndarray, damped: bool, weights: np.ndarray
) -> None:
    """Fill `weights` with term frequencies times `idf`, at unit length in each row."""
    for row in range(len(starts) - 1):
        pairs, squares = range(np.uint32(starts[row]), np.uint32(starts[row + 1])), 0.0
        for pair in pairs:
            count = counts[pair]
            if damped:  # Most counts are small and whole, and a logarithm costs more than all the rest.
                whole = np.uint32(min(count, len(_DAMPED) - 1))
                count = _DAMPED[whole] if whole == count else np.float32(min(count, 1 + np.log(max(count, 1))))
            weights[pair] = count * idf[np.uint32(terms[pair])]
            squares += np.float64(weights[pair]) ** 2
        scale = np.float32(1 / np.sqrt(squares) if squares > 0 else 0)
        for pair in pairs:
            weights[pair] *= scale


@kernel
def _term_sums(
    starts: np.ndarray, terms: np.ndarray, values: np.ndarray, weights: np.ndarray, width: int
) -> np.ndarray:
    sums = np.zeros((width, 3))
    for row in range(len(starts) - 1):
        for pair in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            term, value = np.uint32(terms[pair]), np.float64(values[pair])
            sums[term, 0] += weights[row]
            sums[term, 1] += weights[row] * value
            sums[term, 2] += weights[row] * value * value
    return sums
