"""Choose how many topics to fit, and where they start.

Both choices fit too many topics and merge them down. A fit of exactly the wanted number often stops with one
subject split and two others fused; merging finds much the same topics from any seed.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.similarity import best_pairs
from topictrail.models.sparse import non_empty
from topictrail.models.ttm.inference import log_probability, split_tokens
from topictrail.models.ttm.model import MOST_TOPICS, TopicTrackingModel

_SIZES = (64, 50, 40, 30, 25, 20, 18, 16, 14, *range(12, 1, -1))
_SAMPLE_PAIRS = 250_000
_HELD_OUT_SESSIONS = 2000
_SESSIONS_A_TOPIC = 20
_SWEEPS = 30
_COST_OF_A_TOPIC = 0.02
"""Each topic must raise an activity's log probability by this much, which is 2% of the perplexity."""
_REPRODUCIBLE = 0.9
_DISTINCT = 0.6
"""Topics that overlap by this much or more are twins."""


class Trial(NamedTuple):
    """How one number of topics did, when it was fitted to each of two halves of the sessions."""

    topics: int
    log_likelihood: float  # of a hidden activity in the other half
    agreement: float  # the share of sessions to which both fits give the same topic
    overlap: float  # of the two most alike topics within a fit


def choose_count(sessions: csr_array, seed: int) -> tuple[int, list[Trial]]:
    """Return the number of topics for (sessions, activities) counts, and the trials that it was chosen from.

    Among sizes whose topics are distinct, it is the one that predicts best after a cost for each topic.
    The cost is a quarter for a size that both halves reproduce.
    """
    sample = _sample(sessions, seed)
    halves = sample[::2], sample[1::2]
    sizes = [size for size in _SIZES if size * _SESSIONS_A_TOPIC <= halves[1].shape[0] and size <= sample.shape[1]]
    first, second = (_merging_fits(half, sizes, None, seed) for half in halves)
    shown, hidden = zip(*(split_tokens(half[:_HELD_OUT_SESSIONS], seed) for half in halves), strict=True)
    trials = [
        Trial(
            one.n_topics,
            (_log_likelihood(one, shown[1], hidden[1]) + _log_likelihood(other, shown[0], hidden[0])) / 2,
            _agreement(one, other, sample[:_HELD_OUT_SESSIONS]),
            max(overlap(one), overlap(other)),
        )
        for one, other in zip(first, second, strict=True)
    ][::-1]
    distinct = [trial for trial in trials if trial.overlap < _DISTINCT]
    if not distinct:
        return 2, trials

    def merit(trial: Trial, cost: float = _COST_OF_A_TOPIC) -> float:
        return trial.log_likelihood - cost * trial.topics

    finalists = [max(distinct, key=merit), *(trial for trial in distinct if trial.agreement >= _REPRODUCIBLE)]
    return max(finalists, key=lambda trial: merit(trial, _COST_OF_A_TOPIC / 4)).topics, trials


def starting_topics(sessions: csr_array, count: int, earlier: np.ndarray, seed: int) -> np.ndarray:
    """Return `count` topics to start a fit from, as (topics, activities), beginning with the `earlier` ones.

    Those carry on, unless adding topics and merging again fits clearly better or separates twins.
    """
    sample = _sample(sessions, seed)
    most = max(len(earlier), count, min(2 * count + 2, sample.shape[0], MOST_TOPICS))
    sizes = sorted({most, (most + count) // 2, (most + 3 * count) // 4, count}, reverse=True)
    *_, searched = _merging_fits(sample, sizes, earlier, seed)
    if len(earlier) == count:
        (continued,) = _merging_fits(sample, [count], earlier, seed)
        gain = _log_likelihood(searched, sample, sample) - _log_likelihood(continued, sample, sample)
        if gain < _COST_OF_A_TOPIC and overlap(continued) < max(_DISTINCT, overlap(searched) + 0.1):
            return continued.pooled_components_
    return searched.pooled_components_


def overlap(model: TopicTrackingModel) -> float:
    """Return the Bhattacharyya coefficient of the two most alike topics: 0 if they share no activity, 1 if equal."""
    roots = np.sqrt(model.pooled_components_)
    return float(np.triu(roots @ roots.T, 1).max())


def _merging_fits(
    sessions: csr_array, sizes: Iterable[int], start: np.ndarray | None, seed: int
) -> Iterator[TopicTrackingModel]:
    """Fit LDA at each of some falling sizes, starting each fit from the one before with topics merged."""
    model = None
    for size in sizes:
        start = start if model is None else _merged(model, sessions, size)
        model = TopicTrackingModel(size, max_iter=_SWEEPS, random_state=seed).fit([sessions], start=start)
        yield model


def _merged(model: TopicTrackingModel, sessions: csr_array, count: int) -> np.ndarray:
    """Merge topics until `count` are left, by Ward's rule.

    Topics are compared by all that their sessions hold, so that two halves of one subject come out close.
    """
    contexts, topics = (sessions.T @ model.mixes_).T, model.pooled_components_ * model.shares_[:, None]
    sizes, alive = contexts.sum(axis=1) + 1e-9, np.ones(len(topics), bool)
    roots = np.sqrt(contexts / sizes[:, None])
    distances = 1 - roots @ roots.T
    while alive.sum() > count:
        costs = distances * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        costs[~np.triu(np.outer(alive, alive), 1)] = np.inf
        kept, gone = np.unravel_index(costs.argmin(), costs.shape)
        for totals in (contexts, topics, sizes):
            totals[kept] += totals[gone]
        alive[gone], roots[kept] = False, np.sqrt(contexts[kept] / sizes[kept])
        distances[kept] = distances[:, kept] = 1 - roots @ roots[kept]
    return topics[alive] / topics[alive].sum(axis=1, keepdims=True)


def _sample(sessions: csr_array, seed: int) -> csr_array:
    rows = np.random.default_rng(seed).permutation(non_empty(sessions))
    return sessions[rows[: max(100, len(rows) * _SAMPLE_PAIRS // sessions.nnz)]].sorted_indices()


def _log_likelihood(model: TopicTrackingModel, shown: csr_array, scored: csr_array) -> float:
    """Return the mean log probability of a `scored` token, under the mix inferred from its session's `shown` ones."""
    return log_probability(scored, next(model.track(shown)), model.components_[0]) / max(float(scored.sum()), 1)


def _agreement(one: TopicTrackingModel, other: TopicTrackingModel, sessions: csr_array) -> float:
    _, partners, _ = best_pairs(np.sqrt(one.pooled_components_), np.sqrt(other.pooled_components_))
    labels, other_labels = (next(model.track(sessions)).argmax(axis=1) for model in (one, other))
    return float(np.mean(partners[labels] == other_labels))
