"""The Topic Tracking Model against tomotopy."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import vstack

from benchmarks.corpora import bag_of_words
from benchmarks.heldout import split
from benchmarks.peers import as_tokens, tomotopy_lda, topics_of
from benchmarks.preparation import prepare
from benchmarks.timing import ratio, table, timed
from topictrail import TopicTrackingModel, simulator

TOPICS, WORD_PRIORS = 50, (0.01, 0.03, 0.1)
STRETCH, TRIAL, MOST = 50, 200, 1000
"""tomotopy's sweeps: between evaluations, with each prior, and with the best."""


def run(data):
    warnings.simplefilter("ignore")
    corpora = {
        "LA Times": bag_of_words(data, "latimes").counts,
        "KOS": bag_of_words(data, "kos").counts,
        "URLs": _urls(),
    }
    for method in ("cvb0", "gibbs"):
        TopicTrackingModel(2, method, 3, 0).fit_transform([corpora["KOS"][:50]])
    defaults, samplers = [], []
    for name, counts in corpora.items():
        train, held_out = split(counts)
        ours, model = timed(partial(TopicTrackingModel(TOPICS, n_jobs=2, random_state=0).fit, [train]), 3)
        goal, documents = held_out.perplexity(model.components_[0]), as_tokens(train)
        peers = [Peer(documents, eta, held_out) for eta in WORD_PRIORS]
        for peer in peers:
            peer.train_until(goal, TRIAL)
        peer = min(peers, key=lambda peer: peer.seconds if peer.perplexity <= goal else 1e9 + peer.perplexity)
        peer.train_until(goal, MOST)
        sooner = "over " * (peer.perplexity > goal) + ratio(peer.seconds / ours)
        defaults.append((name, ours, goal, peer.seconds, peer.sweeps, peer.perplexity, sooner))

        theirs, alone = timed(partial(tomotopy_lda, documents, TOPICS, 1, peer.model.eta, TRIAL))
        ours, model = timed(partial(TopicTrackingModel(TOPICS, "gibbs", TRIAL, n_jobs=1, random_state=0).fit, [train]))
        change = held_out.perplexity(model.components_[0]) / held_out.perplexity(topics_of(alone, train.shape[1])) - 1
        samplers.append((name, 1e3 * theirs / TRIAL, 1e3 * ours / TRIAL, ratio(theirs / ours), f"{change:+.1%}"))
    header = "Data|topictrail (s)|Perplexity|tomotopy (s)|Its sweeps|Its perplexity|Sooner by"
    yield "default", table(header, defaults)
    yield "gibbs", table("Data|tomotopy (ms a sweep)|topictrail (ms a sweep)|Faster by|Perplexity against it", samplers)


class Peer:
    """tomotopy on two threads. Only its training is timed."""

    def __init__(self, documents, eta, held_out):
        self.model, self.held_out = tomotopy_lda(documents, TOPICS, 2, eta, sweeps=0), held_out
        self.seconds, self.sweeps, self.perplexity = 0.0, 0, np.inf

    def train_until(self, perplexity, sweeps):
        while self.perplexity > perplexity and self.sweeps < sweeps:
            self.seconds += timed(partial(self.model.train, STRETCH, workers=2))[0]
            self.sweeps += STRETCH
            self.perplexity = self.held_out.perplexity(topics_of(self.model, self.held_out.shown.shape[1]))


def _urls():
    shop = simulator.SimulatedShop(
        days=400, visitors=2000, buyers=2000, intents=50, products=400, buyer_sessions=6, buyer_pages=30
    )
    with tempfile.TemporaryDirectory() as folder:
        simulator.event_table(simulator.simulate(shop)).write_parquet(Path(folder, "events.parquet"))
        sessions = vstack(prepare(Path(folder)).steps, format="csr")
    return sessions[np.flatnonzero(sessions.sum(axis=1))]
