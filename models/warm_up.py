"""Tiny jobs that compile, or load, the kernels while something else is being waited for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.independent_topics import IndependentTopics
from topictrail.models.ordering import event_order
from topictrail.models.splitting import number_chunks
from topictrail.models.tallies import tally, with_columns
from topictrail.models.topic_tracking import TopicTracker


def rehearsals(is_shop: bool) -> list[Callable[[], Any]]:
    """In the order that a flow needs them."""
    counts = csr_array(np.random.default_rng(0).poisson(0.3, (500, 12)).astype(np.float32))
    ones, stored = np.ones(1, np.int64), bytes(8)  # Kernels are compiled apart for arrays that cannot be written.

    def count() -> object:
        return tally(counts.indices, ones, ones, with_columns(counts, ones))

    def find_themes() -> object:
        return IndependentTopics(2).fit(counts).transform(counts)

    if not is_shop:
        return [lambda: number_chunks(np.frombuffer(stored, np.uint8), ones, 0), count, find_themes]
    return [
        lambda: event_order(np.frombuffer(stored, np.uint64), np.frombuffer(stored, np.int64), ones),
        count,
        lambda: TopicTracker(2, max_iter=3, tol=0).fit_transform([counts]),
        find_themes,
    ]
