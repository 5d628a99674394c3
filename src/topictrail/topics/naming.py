"""Suggest a name for each topic, from its leading terms."""

import numpy as np
import polars as pl

_LEADING_TERMS = 20
_MOST_TERMS, _LONGEST, _FAINT = 3, 60, 0.1


def leading_terms(scores: np.ndarray) -> np.ndarray:
    """Return each row's columns with the highest scores, best first."""
    count = min(_LEADING_TERMS, scores.shape[1])
    top = np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count], axis=1)
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable"), 1)


def name_topics(scores: np.ndarray, terms: pl.Series) -> list[str]:
    """Name each row of (topics, terms) `scores` by up to three terms, and by more where two names would be the same."""
    names: list[str] = []
    taken: set[frozenset[str]] = set()
    for row, columns in zip(scores, leading_terms(scores), strict=True):
        leading = terms.gather(columns).to_list()
        chosen = leading[:1]
        for term, score in zip(leading[1:8], row[columns[1:]], strict=False):
            repeats = any(set(term.split()) <= set(other.split()) for other in chosen)
            fits = len(chosen) < _MOST_TERMS and len(", ".join([*chosen, term])) <= _LONGEST
            if fits and score > _FAINT * row[columns[0]] and not repeats:
                chosen.append(term)
        spare = iter([*(term for term in leading if term not in chosen), f"no. {len(names) + 1}"])
        while frozenset(chosen) in taken:
            chosen.append(next(spare))
        taken.add(frozenset(chosen))
        names.append(", ".join(chosen))
    return names
