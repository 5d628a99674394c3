"""A low-rank summary of any number of documents, from which their leading singular vectors can be had.

With X the documents' weighted term frequencies and D the idf, `D @ rows @ rows.T @ D` approximates
`D @ X.T @ X @ D`. The idf is left out of `rows`, so it can move as documents arrive. Column 0 is the mean
document, scaled by the root of their number; the others are the leading directions about that mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from topictrail.models.compiling import in_parallel, spans
from topictrail.models.lanes import padded_rows, zero_rows
from topictrail.models.products import add_back, project, there_and_back, unit_weights

_SMALL_BATCH = 400
"""Up to here a batch joins through an exact Gram matrix. A larger one is sketched first."""
_POWER_ITERATIONS = 4
_TERMS_AT_ONCE = 2048


class Sketch(NamedTuple):
    rows: np.ndarray  # (terms, rank)
    gram: np.ndarray  # (rank, rank), of the rows under the idf
    frequencies: np.ndarray  # documents that hold each term
    occurrences: np.ndarray  # of each term
    squares: np.ndarray  # of each term's weights, summed
    documents: float

    @classmethod
    def empty(cls, terms: int) -> "Sketch":
        return cls(zero_rows(terms, 1), np.zeros((8, 8)), np.zeros(terms), np.zeros(terms), np.zeros(terms), 0.0)

    @property
    def idf(self) -> np.ndarray:
        seen = self.frequencies > 0
        ratio = self.documents / np.where(seen, self.frequencies, 1)
        return np.where(seen, np.log(np.maximum(ratio, 1)), 0).astype(np.float32)

    def faded(self, factor: float) -> "Sketch":
        """As if each document so far counted `factor` times."""
        return Sketch(self.rows * np.float32(np.sqrt(factor)), *(part * factor for part in self[1:]))  # type: ignore[arg-type]


class Recipe(NamedTuple):
    """How a batch of documents is taken in."""

    weights: np.ndarray
    rank: int
    damped: bool
    random: np.random.Generator


def weigh(counts: csr_array, idf: np.ndarray, damped: bool) -> csr_array:
    """Unit-length tf-idf rows, less their factor of idf."""
    weights = unit_weights(counts.indptr, counts.indices, counts.data, idf, damped)
    return csr_array((weights, counts.indices, counts.indptr), shape=counts.shape)


def absorb(
    sketch: Sketch,
    counts: csr_array,
    recipe: Recipe,
    rehearsed: csr_array | None = None,
    background: Sketch | None = None,
) -> Sketch:
    """Add documents. `rehearsed` ones shape the directions again, without being counted again.

    `background` is a sketch that this one will be merged into, whose documents count toward the idf already.
    """
    weights, rank, damped, random = recipe
    lengths = np.diff(counts.indptr)
    each, terms = np.repeat(weights.astype(np.float32), lengths), counts.shape[1]
    counted = sketch._replace(
        frequencies=sketch.frequencies + np.bincount(counts.indices, each, terms),
        occurrences=sketch.occurrences + np.bincount(counts.indices, each * counts.data, terms),
        documents=sketch.documents + float(weights[lengths > 0].sum()),
    )
    idf = counted.idf if background is None else _counted_together(counted, background).idf
    batch, roots = weigh(counts, idf, damped), np.sqrt(weights * (lengths > 0))
    if (weights != 1).any():
        batch.data *= np.sqrt(each)
    shrink = _shrink(sketch, idf)
    counted = counted._replace(squares=sketch.squares * shrink**2 + np.bincount(batch.indices, batch.data**2, terms))
    if rehearsed is not None:
        batch = vstack([batch, weigh(rehearsed, idf, damped)], format="csr")
        roots = np.pad(roots, (0, rehearsed.shape[0]))
    if batch.shape[0] <= _SMALL_BATCH:
        return _compress(counted, idf, sketch.rows, np.r_[_mean_marker(sketch), roots], rank, shrink, batch)
    rows = _sketch_batch(batch, roots, idf, rank, random)
    added = Sketch(rows, _gram(rows, idf), *counted[2:])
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
    energies, vectors = _leading(gram, count)
    singular = np.sqrt(energies)
    return singular, vectors * np.divide(1, singular, out=np.zeros(len(singular)), where=singular > 0)


def _counted_together(first: Sketch, second: Sketch) -> Sketch:
    return first._replace(
        frequencies=first.frequencies + second.frequencies,
        occurrences=first.occurrences + second.occurrences,
        documents=first.documents + second.documents,
    )


def _shrink(sketch: Sketch, idf: np.ndarray) -> float:
    """Brings old documents back to unit length, on average. Rare terms' idf grows, and would inflate them."""
    energy = float(sketch.squares @ idf**2)
    return (sketch.documents / energy) ** 0.5 if energy > 0 else 1.0


def _mean_marker(sketch: Sketch) -> np.ndarray:
    """Combines a sketch's columns into the sum of its documents."""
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
    """Keep the mean and the leading directions of `dense`'s columns and `sparse`'s rows."""
    width = dense.shape[1]
    gram = _gram(dense, idf) * shrink**2
    if sparse is not None:
        twice_weighted = csr_array(
            (sparse.data * idf[sparse.indices] ** 2, sparse.indices, sparse.indptr), sparse.shape
        )
        cross = project(twice_weighted, dense) * shrink
        gram = np.block([[gram, cross.T], [cross, (twice_weighted @ sparse.T).toarray()]])
    mean = marker / max(float(np.linalg.norm(marker)), 1e-30)
    pull = gram @ mean - mean * (mean @ gram @ mean) / 2
    _, about_mean = _leading(gram - np.outer(pull, mean) - np.outer(mean, pull), rank - 1)
    kept = padded_rows(np.column_stack([mean, about_mean]))
    rows = times(dense, kept[:width] * shrink)
    if sparse is not None:
        add_back(sparse, kept[width:], rows)
    return counted._replace(rows=rows, gram=kept.T @ gram @ kept)


def _sketch_batch(
    batch: csr_array, roots: np.ndarray, idf: np.ndarray, rank: int, random: np.random.Generator
) -> np.ndarray:
    """The rows of a large batch's sketch, by subspace iteration."""
    weighted = csr_array((batch.data * idf[batch.indices], batch.indices, batch.indptr), batch.shape)
    mean = weighted.T @ (roots / max(float(np.linalg.norm(roots)), 1e-30)).astype(np.float32)
    image = zero_rows(batch.shape[1], rank)
    starters = weighted[np.sort(random.permutation(batch.shape[0])[:10_000])]
    add_back(starters, padded_rows(random.standard_normal((starters.shape[0], rank), np.float32)), image)
    for iteration in range(_POWER_ITERATIONS):
        basis = times(image, _whitener(_gram(image), rank))
        image = there_and_back(weighted, basis)
        # Taking off half the least energy in the basis makes what lies below it die away faster.
        least = float(basis[:, -1] @ image[:, -1] - (mean @ basis[:, -1]) ** 2)
        _subtract(image, mean, basis, least / 2 if 0 < iteration < _POWER_ITERATIONS - 1 else 0)
    # Nystrom's form: the documents' projection on an orthonormal basis, so never more than they hold.
    overlap = sum(in_parallel(lambda terms: basis[terms].T @ image[terms], spans(len(mean), _TERMS_AT_ONCE)))
    rows = times(image, np.roll(_whitener(np.asarray(overlap, np.float64), image.shape[1]), 1, axis=1))
    rows[:, 0] = mean
    rows *= np.divide(1, idf, out=np.zeros_like(idf), where=idf > 0)[:, None]
    return rows


def _subtract(image: np.ndarray, mean: np.ndarray, basis: np.ndarray, shift: float) -> None:
    """Take the mean's part out of `image`, and `shift` times the basis."""
    along = mean @ basis

    def part(terms: slice) -> None:
        image[terms] -= mean[terms, None] * along
        if shift:
            image[terms] -= shift * basis[terms]

    in_parallel(part, spans(len(mean), _TERMS_AT_ONCE))


def _whitener(gram: np.ndarray, count: int) -> np.ndarray:
    energies, vectors = _leading(gram, count)
    return vectors * np.divide(1, np.sqrt(energies), out=np.zeros(len(energies)), where=energies > 0)


def _leading(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues and their vectors. Those lost in rounding are zero."""
    energies, vectors = np.linalg.eigh(gram)
    energies, vectors = energies[::-1][:count], vectors[:, ::-1][:, :count]
    real = energies > max(2e-7 * energies[0], 1e-10)
    return energies * real, vectors * real


def _gram(rows: np.ndarray, idf: np.ndarray | None = None) -> np.ndarray:
    def part(terms: slice) -> np.ndarray:
        weighted = rows[terms] if idf is None else rows[terms] * idf[terms, None]
        return weighted.T @ weighted

    return np.array(in_parallel(part, spans(len(rows), _TERMS_AT_ONCE)), np.float64).sum(axis=0)


def times(rows: np.ndarray, small: np.ndarray) -> np.ndarray:
    """`rows @ small`, in float32, for a tall `rows`."""
    small, product = small.astype(np.float32), np.empty((len(rows), small.shape[1]), np.float32)
    in_parallel(lambda terms: np.matmul(rows[terms], small, out=product[terms]), spans(len(rows), _TERMS_AT_ONCE))
    return product
