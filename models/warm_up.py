"""Tiny fits that compile, or load, the kernels while something else is being waited for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.independent_topics import IndependentTopicAnalysis
from topictrail.models.topic_tracking import TopicTrackingModel


def rehearsals(with_intents: bool) -> list[Callable[[], Any]]:
    counts = csr_array(np.random.default_rng(0).poisson(0.3, (500, 12)))
    themes = [lambda: IndependentTopicAnalysis(2).fit(counts).transform(counts)]
    intents = [lambda: TopicTrackingModel(2, max_iter=3, tol=0).fit_transform([counts])]
    return intents * with_intents + themes
