"""Choose the number of a collection's themes."""

from collections.abc import Callable

import numpy as np

from topictrail.documents.prototypes import Sample, leading
from topictrail.documents.spaces import Features, Space
from topictrail.models.similarity import best_pairs
from topictrail.workspace.summary import Choice

_SIZES = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20)
_DOCUMENTS_A_THEME = 10
_COMPARED = 4000
_STABLE, _LEAST = 0.8, 0.6
"""The themes of a size are stable at this mean cosine, if none is under the least."""
_GAIN = 1.03
"""A further theme is worth having if documents are then this much nearer their own."""


def choose_count(sample: Features, empty: Callable[[int], Space], seed: int) -> Choice:
    """Choose the most themes on which two halves of the documents agree, and more while each clearly helps.

    Half of a few hundred texts may be too few to agree on, and a tie for the last place unsettles any size.
    `empty` starts an analysis of some size.
    """
    rows = np.random.default_rng(seed).permutation(sample.shape[0])
    sizes = [size for size in _SIZES if _DOCUMENTS_A_THEME * size <= len(rows) and size < sample.shape[1]]
    if not sizes:
        return Choice(chosen=min(2, *sample.shape), agreement={})

    def analysis(some: np.ndarray) -> Space:
        (space := empty(sizes[-1])).add(sample[np.sort(some)], np.ones(len(some)))
        return space

    compared = sample[np.sort(rows[:_COMPARED])]
    agreement = _agreement(*map(analysis, np.array_split(rows, 2)), compared=compared, sizes=sizes)
    chosen = max((size for size in sizes if agreement[size] >= _STABLE), default=sizes[0])
    whole, fit = analysis(rows[:_COMPARED]), dict[int, float]()
    documents = Sample.of(whole.vectors(compared), np.ones(compared.shape[0]))
    # Two sizes ahead, since k-means does not always find the best that one allows.
    for size in range(chosen, sizes[-1] + 1):
        if size > chosen + 2:
            break
        members = documents.settle(leading(whole.scores(compared, size)))
        fit[size] = round(float(documents.groups(members).cosines.max(axis=1).mean()), 4)
        chosen = size if fit[size] >= fit[chosen] * _GAIN ** (size - chosen) else chosen
    return Choice(chosen=chosen, agreement=agreement, fit=fit)


def _agreement(*halves: Space, compared: Features, sizes: list[int]) -> dict[int, float]:
    """Compare analyses by how they score the same documents, which settles long before each term's weight does."""
    agreement = {}
    for size in reversed(sizes):
        *_, cosines = best_pairs(*(np.maximum(half.scores(compared, size), 0).T for half in halves))
        # The mean would hide one theme of noise among many good ones.
        agreement[size] = round(float(cosines.mean() if cosines.min() > _LEAST else cosines.min()), 2)
    return dict(sorted(agreement.items()))
