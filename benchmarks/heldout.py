"""The one evaluator of every topic model: fold in half of each unseen document's tokens, and score the rest."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class HeldOut(NamedTuple):
    shown: csr_array
    hidden: csr_array

    @classmethod
    def of(cls, counts):
        shown = counts.copy()
        shown.data = np.random.default_rng(0).binomial(counts.data.astype(int), 0.5).astype(np.float32)
        return cls(shown, counts - shown)

    def log_likelihood(self, topics):
        """Of the hidden tokens, under (topics, terms) weights."""
        by_term = np.ascontiguousarray((topics / topics.sum(axis=1, keepdims=True)).T, np.float32) + np.float32(1e-12)
        shown, hidden = self.shown.tocoo(), self.hidden.tocoo()
        mixes, seen = np.ones((shown.shape[0], len(topics)), np.float32), by_term[shown.col]
        for _ in range(40):
            ratios = csr_array((shown.data / np.einsum("ij,ij->i", mixes[shown.row], seen), shown.coords), shown.shape)
            mixes = mixes * (ratios @ by_term) + np.float32(min(0.1, 5 / len(topics)))
            mixes /= mixes.sum(axis=1, keepdims=True)
        return float(hidden.data @ np.log(np.einsum("ij,ij->i", mixes[hidden.row], by_term[hidden.col])))

    def perplexity(self, topics):
        return float(np.exp(-self.log_likelihood(topics) / self.hidden.sum()))


def split(counts):
    """Nine tenths to train on, and the rest, both without the terms that training lacks."""
    test, train = np.split(np.random.default_rng(0).permutation(counts.shape[0]), [counts.shape[0] // 10])
    known = np.flatnonzero(counts[train].sum(axis=0))
    return counts[train][:, known], HeldOut.of(counts[test][:, known])
