"""A low-rank summary of any number of documents, from which their leading singular vectors can be had.

With X the documents' weighted term frequencies and D the idf, `D @ rows @ rows.T @ D` approximates
`D @ X.T @ X @ D`. The idf is left out of `rows`, so it can move as documents arrive. Column 0 is the mean
document, scaled by the root of their number; the others are the leading directions about that mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from topictrail.models.ita.products import add_transpose_matmul, sparse_matmul, term_sums, tf_idf
from topictrail.models.ita.subspace import gram_matrix, leading_eigenpairs, leading_rows, reciprocal, tall_matmul
from topictrail.models.vectors import padded_rows, zero_rows

_SMALL_BATCH = 400
"""Up to here a batch joins through an exact Gram matrix. A larger one is sketched first."""


class Sketch(NamedTuple):
    rows: np.ndarray  # (terms, rank)
    gram: np.ndarray  # (rank, rank), of the rows under the idf
    frequencies: np.ndarray  # documents that hold each term
    occurrences: np.ndarray  # of each term
    squares: np.ndarray  # of each term's weights, summed
    documents: float

    @classmethod
    def empty(cls, terms: int) -> Sketch:
        return cls(zero_rows(terms, 1), np.zeros((8, 8)), np.zeros(terms), np.zeros(terms), np.zeros(terms), 0.0)

    @property
    def idf(self) -> np.ndarray:
        seen = self.frequencies > 0
        ratio = self.documents / np.where(seen, self.frequencies, 1)
        return np.where(seen, np.log(np.maximum(ratio, 1)), 0).astype(np.float32)

    def faded(self, factor: float) -> Sketch:
        """As if each document so far counted `factor` times."""
        return Sketch(self.rows * np.float32(np.sqrt(factor)), *(part * factor for part in self[1:]))  # type: ignore[arg-type]


class BatchOptions(NamedTuple):
    """Each document's weight, the rank to keep, whether counts are damped, and the random generator."""

    weights: np.ndarray
    rank: int
    damped: bool
    random: np.random.Generator


def absorb(
    sketch: Sketch,
    counts: csr_array,
    options: BatchOptions,
    exemplars: csr_array | None = None,
    background: Sketch | None = None,
) -> Sketch:
    """Add documents. `exemplars` shape the directions again, without being counted again.

    `background` is a sketch that this one will be merged into, whose documents count toward the idf already.
    """
    weights, rank, damped, random = options
    uneven, weights = (weights != 1).any(), weights * (np.diff(counts.indptr) > 0)
    frequencies, occurrences, _ = term_sums(counts, weights)
    own = sketch._replace(frequencies=frequencies, occurrences=occurrences, documents=float(weights.sum()))
    counted = _counted_together(sketch, own)
    idf = counted.idf if background is None else _counted_together(counted, background).idf
    batch, roots, shrink = tf_idf(counts, idf, damped), np.sqrt(weights), _shrink(sketch, idf)
    squares = term_sums(batch, weights)[2] * reciprocal(idf) ** 2
    counted = counted._replace(squares=sketch.squares * shrink**2 + squares)
    if uneven:
        batch.data *= np.repeat(roots.astype(np.float32), np.diff(batch.indptr))
    if exemplars is not None:
        batch = vstack([batch, tf_idf(exemplars, idf, damped)], format="csr")
        roots = np.pad(roots, (0, exemplars.shape[0]))
    if batch.shape[0] <= _SMALL_BATCH:
        return _compress(counted, idf, sketch.rows, np.r_[_mean_marker(sketch), roots], rank, shrink, batch)
    rows = leading_rows(batch, roots, rank, random)
    rows *= reciprocal(idf)[:, None]
    added = Sketch(rows, gram_matrix(rows, idf), *counted[2:])
    if not sketch.documents:
        return added
    marker = np.r_[_mean_marker(sketch), _mean_marker(added._replace(documents=float(roots @ roots)))]
    return _compress(counted, idf, np.hstack([sketch.rows * shrink, rows]), marker, rank)


def merge(first: Sketch, second: Sketch, rank: int) -> Sketch:
    """The sketch of both sets of documents."""
    counted = _counted_together(first, second)
    left, right = _shrink(first, counted.idf), _shrink(second, counted.idf)
    counted = counted._replace(squares=first.squares * left**2 + second.squares * right**2)
    marker = np.r_[_mean_marker(first), _mean_marker(second)]
    return _compress(counted, counted.idf, np.hstack([first.rows * left, second.rows * right]), marker, rank)


def leading_directions(sketch: Sketch, count: int, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Singular values, and the (rank, count) matrix that turns `idf * rows` into right singular vectors."""
    gram = sketch.gram.copy()
    if centred:
        gram[0], gram[:, 0] = 0, 0
    energies, vectors = leading_eigenpairs(gram, count)
    singular = np.sqrt(energies)
    return singular, vectors * reciprocal(singular)


def _counted_together(first: Sketch, second: Sketch) -> Sketch:
    return first._replace(
        frequencies=first.frequencies + second.frequencies,
        occurrences=first.occurrences + second.occurrences,
        documents=first.documents + second.documents,
    )


def _shrink(sketch: Sketch, idf: np.ndarray) -> float:
    """Return the factor that brings old documents back to unit length, on average, under a new idf."""
    energy = float(sketch.squares @ idf**2)
    return (sketch.documents / energy) ** 0.5 if energy > 0 else 1.0


def _mean_marker(sketch: Sketch) -> np.ndarray:
    """Return the combination of a sketch's columns that gives the sum of its documents."""
    return np.sqrt(sketch.documents) * np.eye(1, sketch.rows.shape[1])[0]


def _compress(
    counted: Sketch,
    idf: np.ndarray,
    dense: np.ndarray,
    marker: np.ndarray,
    rank: int,
    shrink: float = 1,
    sparse: csr_array | None = None,
) -> Sketch:
    """Keep the mean and the leading directions of `dense`'s columns and `sparse`'s rows, which have the idf."""
    width = dense.shape[1]
    gram = gram_matrix(dense, idf) * shrink**2
    if sparse is not None:
        cross = sparse_matmul(_scaled(sparse, idf), dense) * shrink
        gram = np.block([[gram, cross.T], [cross, (sparse @ sparse.T).toarray()]])
    mean = marker / max(float(np.linalg.norm(marker)), 1e-30)
    pull = gram @ mean - mean * (mean @ gram @ mean) / 2
    _, about_mean = leading_eigenpairs(gram - np.outer(pull, mean) - np.outer(mean, pull), rank - 1)
    kept = padded_rows(np.column_stack([mean, about_mean]))
    rows = tall_matmul(dense, kept[:width] * shrink)
    if sparse is not None:
        add_transpose_matmul(_scaled(sparse, reciprocal(idf)), kept[width:], rows)
    return counted._replace(rows=rows, gram=kept.T @ gram @ kept)


def _scaled(documents: csr_array, by_term: np.ndarray) -> csr_array:
    values = documents.data * by_term[documents.indices]
    return csr_array((values, documents.indices, documents.indptr), documents.shape)
