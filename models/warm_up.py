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
    ones = np.ones(1, np.int64)
    return [
        (lambda: event_order(np.frombuffer(bytes(8), np.uint64), np.frombuffer(bytes(8), np.int64), ones))
        if is_shop
        else (lambda: number_chunks(np.frombuffer(b" ", np.uint8), ones, 0)),
        lambda: tally(counts.indices, ones, ones, with_columns(counts, ones)),
        *[lambda: TopicTracker(2, max_iter=3, tol=0).fit_transform([counts])] * is_shop,
        lambda: IndependentTopics(2).fit(counts).transform(counts),
    ]
