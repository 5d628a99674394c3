"""Independent Topic Analysis (Shinohara, 1999), kept current as Nishigaki, Nitta and Onoda propose, or by a sketch."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from topictrail.models.estimator import TopicModel, as_counts
from topictrail.models.ita.products import sparse_matmul, tf_idf
from topictrail.models.ita.rotation import kurtosis, rotate_by_deflation, rotate_symmetric
from topictrail.models.ita.sketch import BatchOptions, Sketch, absorb, leading_directions, merge
from topictrail.models.ita.subspace import gram_matrix, leading_eigenpairs, reciprocal, tall_matmul, transpose_matmul
from topictrail.models.threads import one_blas_thread
from topictrail.models.vectors import padded, padded_rows

MOST_TOPICS = 500
_CHOICES = {"update": ("sketch", "exemplar"), "rotation": ("symmetric", "paper"), "weighting": ("paper", "damped")}


@dataclass(eq=False, repr=False)
class IndependentTopicAnalysis(TopicModel):
    """Topics that are as independent as they can be: the leading singular vectors, rotated by kurtosis.

    Parameters
    ----------
    n_topics : int
        k, up to 500. Topics past the number of directions that the documents span are all zero.
    update : {"sketch", "exemplar"}
        What `partial_fit` remembers: more singular directions than it shows, or (the paper's) the k topics and
        the document most typical of each.
    random_state : int, optional
    rotation : {"symmetric", "paper"}
        All topics at once with every term alike, or one at a time with terms weighted by their probability.
    weighting : {"paper", "damped"}
        tf x idf about the mean document, which reproduces the paper's table; or (1 + ln tf) x idf with no
        mean taken off, which sorts documents into subjects better.
    rank : int, optional
        The directions that the sketch keeps. More follow a refit more closely, and take longer.

    Attributes
    ----------
    components_ : (topics, terms)
        The paper's VR. Rows have unit length and their leading terms are positive. Updates keep their order.
    kurtosis_ : (topics,)
        The paper's measure of independence.
    strengths_ : (topics,)
        The mean square of a document's projection on each topic.
    n_documents_ : float
        Documents seen that hold any term, by weight.
    """

    saved_as = "IndependentTopicAnalysis"
    n_topics: int = 6
    update: str = "sketch"
    random_state: int | None = None
    rotation: str = "symmetric"
    weighting: str = "paper"
    rank: int | None = None

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit (documents, terms) raw counts."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return self.partial_fit(X, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Take in more documents. New terms are new columns, after the old ones."""
        self._check_parameters()
        fitted = hasattr(self, "components_")
        batch = self._checked(X, is_first=not fitted, may_grow=True)
        if not fitted and not batch.nnz:
            raise ValueError("Every row is empty, so there is nothing to fit.")
        if fitted and batch.shape[1] > self.n_features_in_:
            self.select_terms(np.r_[: self.n_features_in_, np.full(batch.shape[1] - self.n_features_in_, -1)])
        options = self._batch_options(batch, sample_weight)
        if not fitted and not options.weights @ np.diff(batch.indptr):
            raise ValueError("Every sample_weight is zero, which leaves no document to fit.")
        if not batch.nnz:
            return self
        exemplars = as_counts(self.exemplars_) if fitted and self.update == "exemplar" else None
        sketch = self.sketch if fitted else Sketch.empty(batch.shape[1])
        with one_blas_thread():
            self._find_topics(absorb(sketch, batch, options, exemplars))
        if self.update == "exemplar":
            self._keep_exemplars(batch)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The paper's UR at unit mean square: (documents, topics). Zero for a document with no known term."""
        check_is_fitted(self)
        return self.project(self._checked(X))

    def project(self, counts: csr_array) -> np.ndarray:
        """`transform` as an array, whatever output scikit-learn has been set to give."""
        documents = self.weigh(counts)
        scores = sparse_matmul(documents, padded_rows(self.components_.T))[:, : len(self.components_)]
        if self.weighting == "paper":
            mean = self.rows_[:, 0] * self.sketch.idf / np.float32(np.sqrt(self.n_documents_))
            scores -= np.outer(documents.sum(axis=1) > 0, self.components_ @ mean)
        return scores @ self.scaling_

    def score(self, X: Any, y: None = None) -> float:
        """The share of these documents' squared weights that lies along the topics. More topics raise it."""
        check_is_fitted(self)
        documents = self.weigh(self._checked(X))
        energies, axes = leading_eigenpairs(gram_matrix(self.components_.T), len(self.components_))
        along = documents @ self.components_.T @ (axes * reciprocal(np.sqrt(energies)))
        return float(np.square(along).sum() / max(documents.power(2).sum(), 1))

    def weigh(self, counts: Any) -> csr_array:
        """Return the documents as unit-length tf-idf rows. Columns that the model has not met are ignored."""
        return tf_idf(as_counts(counts, self.n_features_in_), self.sketch.idf, self.weighting == "damped")

    def summarise(self, counts: Any, sample_weight: Any = None) -> Sketch:
        """A sketch of these documents alone, for `merge`. It changes nothing, so any machine can make one."""
        self._check_parameters()
        batch = as_counts(counts)
        known = self.sketch if hasattr(self, "components_") else None
        options = self._batch_options(batch, sample_weight)
        with one_blas_thread():
            return absorb(Sketch.empty(batch.shape[1]), batch, options, background=known)

    def merge(self, *sketches: Sketch) -> Self:
        """Take in what `summarise` made of other documents, or another model's `sketch`, with the same columns."""
        parts = [self.sketch, *sketches] if hasattr(self, "components_") else list(sketches)
        if len({len(part.rows) for part in parts}) != 1:
            raise ValueError("Only sketches with the same columns merge.")
        with one_blas_thread():
            self._find_topics(reduce(partial(merge, rank=self._rank()), [part for part in parts if part.documents]))
        return self

    def resize(self, n_topics: int) -> Self:
        """Show more or fewer of the directions that the sketch holds. Topics may change places."""
        self.n_topics = n_topics
        self._check_parameters()
        with one_blas_thread():
            self._find_topics(self.sketch)
        return self

    def fade(self, factor: float) -> Self:
        """Multiply the weight of every document so far by `factor`."""
        self._keep(self.sketch.faded(factor))
        return self

    def select_terms(self, columns: np.ndarray) -> Self:
        """Keep these columns, in this order; -1 is a new term. The topics adjust at the next update."""

        def selected(by_term: np.ndarray) -> np.ndarray:
            taken = by_term[columns]
            taken[columns < 0] = 0
            return taken

        for name in ("rows_", "frequencies_", "occurrences_", "squares_"):
            setattr(self, name, selected(getattr(self, name)))
        for name in {"components_", "exemplars_"} & set(vars(self)):
            setattr(self, name, selected(getattr(self, name).T).T)
        self.n_features_in_ = len(columns)
        return self

    def select_topics(self, rows: np.ndarray) -> Self:
        """Show only these topics, until the next update."""
        self.n_topics = len(rows)
        self.components_ = self.components_[rows]
        self.strengths_: np.ndarray = self.strengths_[rows]
        self.scaling_: np.ndarray = self.scaling_[np.ix_(rows, rows)]
        return self

    def strengths_along(self, topics: np.ndarray) -> np.ndarray:
        """The mean square of a document's projection on any unit-length (topics, terms)."""
        along = (topics * self.sketch.idf) @ self.rows_[:, int(self.weighting == "paper") :]
        return np.square(along).sum(axis=1) / self.n_documents_

    def spectrum(self) -> np.ndarray:
        """The mean square of a document along each direction of the sketch, largest first."""
        return leading_directions(self.sketch, len(self.gram_), self.weighting == "paper")[0] ** 2 / self.n_documents_

    @property
    def sketch(self) -> Sketch:
        return Sketch(self.rows_, self.gram_, self.frequencies_, self.occurrences_, self.squares_, self.n_documents_)

    @property
    def kurtosis_(self) -> np.ndarray:
        return kurtosis(self.components_, self.occurrences_ / self.occurrences_.sum())

    def _keep(self, sketch: Sketch) -> None:
        self.rows_, self.gram_, self.frequencies_, self.occurrences_, self.squares_, self.n_documents_ = sketch
        self.n_features_in_ = len(sketch.rows)

    def _find_topics(self, sketch: Sketch) -> None:
        self._keep(sketch)
        singular, combination = leading_directions(sketch, self.n_topics, self.weighting == "paper")
        missing = self.n_topics - len(singular)
        singular, combination = np.pad(singular, (0, missing)), np.pad(combination, ((0, 0), (0, missing)))
        vectors = tall_matmul(sketch.rows, combination, sketch.idf)
        start, updating = np.eye(self.n_topics), hasattr(self, "components_")
        if updating:
            start[:, : len(self.components_)] = transpose_matmul(vectors, self.components_[: self.n_topics].T)
        if self.rotation == "paper":
            rotation = rotate_by_deflation(vectors, start, sketch.occurrences / sketch.occurrences.sum())
        else:
            rotation = rotate_symmetric(vectors, start)
        if not updating:
            rotation = rotation[:, np.argsort(-(singular**2) @ rotation**2, kind="stable")]
        self.components_ = tall_matmul(vectors, rotation).T
        self.strengths_ = singular**2 @ rotation**2 / sketch.documents
        scales = np.sqrt(sketch.documents) * reciprocal(singular)
        self.scaling_ = (np.linalg.pinv(rotation) * scales @ rotation).astype(np.float32)

    def _keep_exemplars(self, batch: csr_array) -> None:
        """The paper's steps 2 and 3: forget all but the topics, scaled by their singular values, and k documents."""
        self.exemplars_: np.ndarray = batch[np.abs(self.project(batch)).argmax(axis=0)].toarray()
        singular, combination = leading_directions(self.sketch, self.n_topics, centred=True)
        kept = padded_rows(np.column_stack([np.eye(len(combination), 1), combination * singular]))
        self._keep(self.sketch._replace(rows=tall_matmul(self.rows_, kept), gram=kept.T @ self.gram_ @ kept))

    def _batch_options(self, batch: csr_array, sample_weight: Any) -> BatchOptions:
        weights = np.ones(batch.shape[0]) if sample_weight is None else np.asarray(sample_weight, np.float64)
        if weights.shape != batch.shape[:1] or not (weights >= 0).all():
            raise ValueError("sample_weight needs one value a document, none of them negative.")
        return BatchOptions(weights, self._rank(), self.weighting == "damped", np.random.default_rng(self.random_state))

    def _rank(self) -> int:
        spare = min(3 * self.n_topics + 24, 84) if self.n_topics <= 32 else 62
        return padded(max(self.rank or self.n_topics + spare, self.n_topics + 2))

    def _check_parameters(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if not 1 <= self.n_topics <= MOST_TOPICS:
            raise ValueError(f"n_topics must be from 1 to {MOST_TOPICS}, not {self.n_topics}.")
