"""tomotopy's LDA: counts in, (topics, terms) weights out."""

import warnings

import numpy as np
import tomotopy

warnings.filterwarnings("ignore", "The training result may differ")


def as_tokens(counts):
    """What tomotopy takes. Making these is not timed."""
    rows = (slice(*counts.indptr[row : row + 2]) for row in range(counts.shape[0]))
    return [np.repeat(counts.indices[row], counts.data[row].astype(int)).astype(str).tolist() for row in rows]


def tomotopy_lda(documents, topics, threads, eta=0.01, sweeps=200):
    model = tomotopy.LDAModel(k=topics, alpha=min(0.1, 10 / topics), eta=eta, seed=1)
    for tokens in documents:
        model.add_doc(tokens)
    model.train(sweeps, workers=threads)
    return model


def topics_of(model, terms):
    topics = np.zeros((model.k, terms))
    topics[:, np.array(list(model.used_vocabs), int)] = [model.get_topic_word_dist(topic) for topic in range(model.k)]
    return topics
