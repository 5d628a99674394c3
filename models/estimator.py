"""The scikit-learn base of both topic models: it checks counts, and saves without pickle."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

FORMAT = 1


def as_counts(matrix: Any, columns: int | None = None) -> csr_array:
    """Validate a matrix and return it as float32 CSR, widened or cut to `columns`. The kernels check nothing."""
    if not issparse(matrix):
        matrix = check_array(matrix, ensure_min_samples=0, input_name="X")
    counts = csr_array(matrix, dtype=np.float32)
    if counts.ndim != 2:
        raise ValueError(f"Expected a matrix of counts, but got shape {counts.shape}.")
    if counts.nnz and not 0 <= counts.data.min() <= counts.data.max() < np.inf:
        raise ValueError("Counts must be finite and not negative. Negative values in data, NaN or infinity were found.")
    if counts.nnz >= 2**31:
        raise ValueError(f"A matrix may have up to 2**31 non-zero counts, but this one has {counts.nnz:,}.")
    if not counts.has_canonical_format or not counts.data.all():
        counts = counts.copy()
        counts.sum_duplicates()
        counts.eliminate_zeros()
    if columns is not None and counts.shape[1] > columns:
        counts = counts[:, :columns]
    indices, starts = (part.astype(np.int32, copy=False) for part in (counts.indices, counts.indptr))
    return csr_array((counts.data, indices, starts), shape=(counts.shape[0], columns or counts.shape[1]))


class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator whose learned attributes, which end in an underscore, are all arrays or numbers."""

    saved_as: ClassVar[str]
    """The name in a saved file, which must outlast any renaming of the class."""

    n_features_in_: int
    components_: np.ndarray

    def _checked(self, X: Any, is_first: bool = False, may_grow: bool = False) -> csr_array:
        """Validate counts, and note or check their columns' names. New columns may follow those that the model has."""
        counts = as_counts(X)
        if is_first and not counts.shape[0]:
            raise ValueError(f"Found 0 sample(s) (shape={counts.shape}), while a minimum of 1 is required.")
        names = getattr(self, "feature_names_in_", None)
        if is_first or counts.shape[1] <= self.n_features_in_:
            validate_data(self, X if hasattr(X, "columns") else counts, reset=is_first, skip_check_array=True)
        elif names is not None and hasattr(X, "columns"):
            if list(X.columns[: len(names)]) != list(names):
                raise ValueError("The feature names should match those that were passed during fit, and then add any.")
            self.feature_names_in_ = np.array(X.columns, object) if may_grow else names
        elif may_grow and names is not None:
            del self.feature_names_in_
        return counts

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[-2]

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one NumPy archive."""
        check_is_fitted(self)
        plain = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        header = {"format": FORMAT, "estimator": self.saved_as, "parameters": plain}
        learned = {name: value for name, value in vars(self).items() if name.endswith("_")}
        learned |= {name: learned[name].astype(str) for name in learned.keys() & {"feature_names_in_"}}
        with Path(path).open("wb") as file:
            # A generator given as random_state is not kept.
            np.savez(file, allow_pickle=False, header=json.dumps(header, default=lambda _: None), **learned)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model that `save` wrote."""
        with np.load(path, allow_pickle=False) as archive:
            learned = {name: value if value.ndim else value.item() for name, value in archive.items()}
        header = json.loads(learned.pop("header", "{}"))
        if header.get("estimator") != cls.saved_as:
            raise ValueError(f"{path} does not hold a saved {cls.saved_as}.")
        if header["format"] > FORMAT:
            raise ValueError(f"{path} was saved by a newer topictrail. Upgrade to open it.")
        model = cls(**header["parameters"])
        for name, value in learned.items():
            setattr(model, name, value.astype(object) if name == "feature_names_in_" else value)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
