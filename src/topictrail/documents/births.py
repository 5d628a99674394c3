"""Find subjects that have no theme yet: documents that fit each other clearly better than they fit any theme."""

import numpy as np
from scipy.special import bdtrc
from sklearn.utils.extmath import randomized_svd

from topictrail.documents.prototypes import Groups, Sample, leading, nearest, product
from topictrail.models.ita.embeddings import independent_scores
from topictrail.models.sparse import evenly

LEAST_DOCUMENTS = 8
_LEAST_SHARE = 0.015
"""Of the documents that came with them."""
_BETTER_FIT = 1.3
_RISE = 3
"""A group is chosen from the latest documents, so even one of noise is this much commoner among them."""
_FALSE_ALARM, _FALSE_ALARM_IF_UNSEEN = 0.01, 0.001
_POOR_FIT = 0.8
"""Candidates start from the documents with no theme, and from those under this share of their theme's median."""
_CANDIDATES, _SEARCHED, _ROUNDS = 10, 3000, 4


def find_subjects(sample: Sample, themes: Groups, periods: list[np.ndarray], seed: int) -> np.ndarray:
    """Return the (documents, subjects) members of new subjects, clearest first.

    `periods` mark the latest documents, and then ever more of those before. A subject must be far commoner in one of
    them than it was earlier. With no periods, any documents that have no theme and fit each other are a subject.
    """
    fit, cosine = themes.fitting.max(axis=1, initial=0), themes.cosines.max(axis=1, initial=0)
    is_poor = fit < _POOR_FIT * np.r_[themes.medians, 1][nearest(themes.fitting)]
    pools = (
        [periods[at] & some for at in {0, len(periods) - 1} for some in (fit == 0, is_poor)] if periods else [fit == 0]
    )
    starts = np.hstack([_starts(sample, pool, seed) for pool in pools])
    candidates, leads = _grown(sample, starts, periods[-1] if periods else fit == 0, cosine)
    subjects, taken = np.zeros((len(fit), 0), bool), np.zeros(len(fit), bool)

    def merit(own: np.ndarray, cosines: np.ndarray, chance: float) -> float:
        """Return how much nearer the documents would be to a theme, or zero if they are no new subject."""
        if own.sum() < LEAST_DOCUMENTS or taken[own].mean() > 0.5:
            return 0
        if np.median(cosines[own]) - chance < _BETTER_FIT * (np.median(cosine[own]) - chance):
            return 0
        gain, has_no_theme = float((cosines - cosine)[own].sum()), np.median(fit[own]) == 0
        if not periods:
            return gain * (has_no_theme and _is_large(own, np.ones_like(own), sample))
        risen = (late for late in periods if _is_large(own, late, sample) and _has_risen(own, late))
        return gain * max((late[own].mean() ** 2 for late in risen), default=0)

    while True:
        members = _nearer(candidates, leads, cosine)
        if not any(merits := list(map(merit, members.T, candidates.cosines.T, candidates.chance, strict=True))):
            return subjects
        best = int(np.argmax(merits))
        subjects = np.column_stack([subjects & ~members[:, [best]], members[:, best]])
        cosine, taken = np.maximum(cosine, candidates.fitting[:, best]), taken | (candidates.fitting[:, best] > 0)


def independent_groups(sample: Sample, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return the (documents, groups) members of up to `count` independent topics of some `rows`."""
    *_, directions = randomized_svd(sample.vectors[evenly(rows, _SEARCHED)], count, n_iter=4, random_state=seed)
    members = np.zeros((len(sample.weights), len(directions)), bool)
    members[rows] = leading(independent_scores(product(sample.vectors[rows], directions.T)))
    return members


def _grown(sample: Sample, starts: np.ndarray, pool: np.ndarray, cosine: np.ndarray) -> tuple[Groups, np.ndarray]:
    """Let each start take the documents of a `pool` that are nearer to it than their `cosine` with a theme.

    Each grows twice. Taking all that are nearer suits a loose subject, and taking those that are clearly nearer suits
    one that shares words with a theme. Returns the groups, and by what factor each one's members must be nearer.
    """
    members, leads = np.tile(starts, 2), np.repeat([1, _BETTER_FIT], starts.shape[1])
    pooled = sample.only(pool)
    for _ in range(_ROUNDS):
        members[pool] = _nearer(pooled.groups(members[pool]), leads, cosine[pool])
    return sample.groups(members), leads


def _nearer(groups: Groups, leads: np.ndarray, cosine: np.ndarray) -> np.ndarray:
    return groups.fitting - groups.chance > leads * np.maximum(cosine[:, None] - groups.chance, 0)


def _starts(sample: Sample, is_poor: np.ndarray, seed: int) -> np.ndarray:
    count = min(_CANDIDATES, is_poor.sum() // (LEAST_DOCUMENTS // 2))
    return (
        independent_groups(sample, np.flatnonzero(is_poor), count, seed) if count else np.zeros((len(is_poor), 0), bool)
    )


def _is_large(members: np.ndarray, among: np.ndarray, sample: Sample) -> bool:
    is_many = int(np.count_nonzero(members & among)) >= LEAST_DOCUMENTS
    return is_many and sample.weights[members & among].sum() >= _LEAST_SHARE * sample.weights[among].sum()


def _has_risen(members: np.ndarray, is_late: np.ndarray) -> bool:
    """Test for more than the `_RISE`. A subject that no earlier document had need only be beyond chance."""
    late, early, share = np.count_nonzero(members & is_late), np.count_nonzero(members & ~is_late), is_late.mean()
    if not early and share**late < _FALSE_ALARM_IF_UNSEEN:
        return True
    return bdtrc(late - 1, late + early, _RISE * share / (_RISE * share + 1 - share)) < _FALSE_ALARM
