"""The leading directions of many sparse documents, by subspace iteration, and the tall products that it needs."""

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.ita.products import add_transpose_matmul, gram_matmul, sparse_matmul
from topictrail.models.threads import in_parallel, spans
from topictrail.models.vectors import padded_rows, zero_rows

_ROWS_AT_ONCE = 2048
_STARTING_DOCUMENTS = 10_000


def leading_rows(documents: csr_array, roots: np.ndarray, rank: int, random: np.random.Generator) -> np.ndarray:
    """Return a sketch's (terms, rank) rows: the scaled mean document, then the leading directions about it.

    `roots` are the square roots of the documents' weights. The iteration runs over documents or over terms,
    whichever are fewer, since most of its time goes on dense matrices of that length.
    """
    level = (roots / max(float(np.linalg.norm(roots)), 1e-30)).astype(np.float32)
    if documents.shape[0] < documents.shape[1]:
        by_term, start = documents.T.tocsr(), _noise(len(level), rank, random)
        _subtract(start, level, level @ start)
        _, image = _iterate(by_term, start, level, None)
        basis = tall_matmul(image, np.roll(_whitening(gram_matrix(image)), 1, axis=1))
        basis[:, 0] = level
        return sparse_matmul(by_term, basis)
    starters = documents[np.sort(random.permutation(len(level))[:_STARTING_DOCUMENTS])]
    mean, start = documents.T @ level, zero_rows(documents.shape[1], rank)
    add_transpose_matmul(starters, _noise(starters.shape[0], rank, random), start)
    basis, image = _iterate(documents, start, None, mean)
    # Nystrom's form, which needs no score for every document.
    rows = tall_matmul(image, np.roll(_whitening(transpose_matmul(basis, image)), 1, axis=1))
    rows[:, 0] = mean
    return rows


def leading_eigenpairs(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues and their vectors. Those lost in rounding are zero.

    `gram` must be float64: in float32 the result differs from one process to another.
    """
    energies, vectors = np.linalg.eigh(gram)
    energies, vectors = energies[::-1][:count], vectors[:, ::-1][:, :count]
    real = energies > max(2e-7 * energies[0], 1e-10)
    return energies * real, vectors * real


def gram_matrix(rows: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    """`rows.T @ rows` in float64, for a tall `rows`, after multiplying each by its scale."""

    def part(some: slice) -> np.ndarray:
        scaled = rows[some] if scales is None else rows[some] * scales[some, None]
        return scaled.T @ scaled

    return np.array(in_parallel(part, spans(len(rows), _ROWS_AT_ONCE)), np.float64).sum(axis=0)


def transpose_matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left.T @ right`, for tall ones."""
    parts = in_parallel(lambda some: left[some].T @ right[some], spans(len(left), _ROWS_AT_ONCE))
    return np.array(parts, np.float64).sum(axis=0)


def tall_matmul(rows: np.ndarray, small: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    """`rows @ small` in float32, for a tall `rows`, with each row multiplied by its scale."""
    small, product = small.astype(np.float32), np.empty((len(rows), small.shape[1]), np.float32)

    def part(some: slice) -> None:
        np.matmul(rows[some], small, out=product[some])
        if scales is not None:
            product[some] *= scales[some, None]

    in_parallel(part, spans(len(rows), _ROWS_AT_ONCE))
    return product


def reciprocal(values: np.ndarray) -> np.ndarray:
    """`1 / values`, with zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _iterate(
    matrix: csr_array, image: np.ndarray, level: np.ndarray | None, mean: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Run shifted subspace iteration. Returns an orthonormal basis, and its image under `matrix.T @ matrix`.

    The mean document is taken out of each image: by `level` when iterating over documents, by `mean` over terms.
    """
    rounds = 5 if mean is None else 4  # The more documents, the further their subjects stand out from the noise.
    for iteration in range(rounds):
        basis = tall_matmul(image, _whitening(gram_matrix(image)))
        image = gram_matmul(matrix, basis)
        if level is not None:
            _subtract(image, level, level @ image)
        if mean is not None:
            _subtract(image, mean, mean @ basis)
        if 0 < iteration < rounds - (mean is not None):  # Nystrom's form needs the last image as it is.
            # Taking off half the least energy in the basis makes what lies below it die away faster.
            image -= basis[:, -1] @ image[:, -1] / 2 * basis
    return basis, image


def _noise(rows: int, rank: int, random: np.random.Generator) -> np.ndarray:
    return padded_rows(random.random((rows, rank), np.float32) - 0.5)


def _subtract(rows: np.ndarray, column: np.ndarray, along: np.ndarray) -> None:
    def part(some: slice) -> None:
        rows[some] -= column[some, None] * along

    in_parallel(part, spans(len(rows), _ROWS_AT_ONCE))


def _whitening(gram: np.ndarray) -> np.ndarray:
    energies, vectors = leading_eigenpairs(gram, len(gram))
    return vectors * reciprocal(np.sqrt(energies))
