"""The scikit-learn base of both topic models: it checks counts, and saves without pickle."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

FORMAT = 1


def as_counts(matrix: Any, columns: int | None = None) -> csr_array:
    """Validate a matrix and return it as float32 CSR, widened or cut to `columns`. The kernels check nothing."""
    counts = csr_array(matrix, dtype=np.float32)
    if counts.ndim != 2:
        raise ValueError(f"Expected a matrix of counts, but got shape {counts.shape}.")
    if counts.nnz and not 0 <= counts.data.min() <= counts.data.max() < np.inf:
        raise ValueError("Counts must be finite and not negative.")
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


class TopicModel(BaseEstimator):
    """An estimator whose learned attributes, which end in an underscore, are all arrays or numbers."""

    saved_as: ClassVar[str]
    """The name in a saved file, which must outlast any renaming of the class."""

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one NumPy archive."""
        check_is_fitted(self)
        plain = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        header = {"format": FORMAT, "estimator": self.saved_as, "parameters": plain}
        learned = {name: value for name, value in vars(self).items() if name.endswith("_")}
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
            setattr(model, name, value)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
