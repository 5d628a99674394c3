"""What both models share: checking counts, and saving without pickle."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

FORMAT = 1


def as_counts(matrix: Any, columns: int | None = None) -> csr_array:
    """Canonical float32 counts, widened or cut to `columns`. The kernels check nothing, so this must."""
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


@dataclass(eq=False, repr=False)
class TopicModel:
    """Its fields are parameters. What it learns is arrays and numbers, in attributes that end in an underscore."""

    saved_as: ClassVar[str]

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one NumPy archive."""
        self._check_fitted()
        plain = {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}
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

    def _check_fitted(self) -> None:
        assert hasattr(self, "components_")
