"""The Topic Tracking Model against tomotopy, gensim and scikit-learn."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaMulticore, LdaSeqModel
from scipy.sparse import csr_matrix, vstack
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks.corpora import bag_of_words
from benchmarks.heldout import HeldOut, split
from benchmarks.peers import as_tokens, tomotopy_dynamic, tomotopy_lda, topics_of
from benchmarks.preparation import prepare
from benchmarks.timing import ratio, table, timed
from topictrail import TopicTrackingModel, simulator

SWEEPS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 50)


def simulated_steps(**shop):
    with tempfile.TemporaryDirectory() as folder:
        simulator.event_table(simulator.simulate(simulator.SimulatedShop(days=400, **shop))).write_parquet(
            Path(folder, "e.parquet")
        )
        return prepare(Path(folder)).steps


def race(steps, topics, threads, perplexity, goal):
    """The whole `fit`, with the fewest sweeps that reach the `goal`. If none does, the last and its perplexity."""
    for sweeps in SWEEPS:
        fit = partial(TopicTrackingModel(topics, max_iter=sweeps, tol=0, n_jobs=threads, random_state=0).fit, steps)
        seconds, model = timed(fit)
        if (reached := perplexity(model.components_)) <= goal:
            break
    return min(seconds, timed(fit, 2 if seconds < 2 else 1)[0]), sweeps, reached


def best_peer(train, held_out, documents, topics, etas):
    """tomotopy on two threads, with whichever word prior suits the data best."""
    tried = [(*timed(partial(tomotopy_lda, documents, topics, 2, eta)), eta) for eta in etas]
    scored = [
        (held_out.perplexity(topics_of(model, train.shape[1])), seconds, eta, model) for seconds, model, eta in tried
    ]
    return min(scored, key=lambda result: result[0])


def run(data):
    warnings.simplefilter("ignore")
    urls = vstack(
        simulated_steps(visitors=2000, buyers=2000, intents=50, products=400, buyer_sessions=6, buyer_pages=30),
        format="csr",
    )
    corpora = {
        "LA Times": bag_of_words(data, "latimes").counts,
        "KOS": bag_of_words(data, "kos").counts,
        "URLs": urls[np.flatnonzero(urls.sum(axis=1))],
    }
    for method in ("cvb0", "gibbs"):
        TopicTrackingModel(2, method, 3, 0).fit_transform([corpora["KOS"][:50]])
    races, defaults, samplers, inference = [], [], [], []
    for name, counts in corpora.items():
        train, held_out = split(counts)
        documents, score = (as_tokens(train), lambda components, held_out=held_out: held_out.perplexity(components[0]))
        goal, seconds, eta, peer = best_peer(train, held_out, documents, 50, (0.01, 0.03, 0.1))
        alone, model = timed(partial(tomotopy_lda, documents, 50, 1, eta))
        goal_alone = held_out.perplexity(topics_of(model, train.shape[1]))
        for threads, theirs, target in ((1, alone, goal_alone), (2, seconds, goal)):
            ours, sweeps, reached = race([train], 50, threads, score, target)
            races.append((name, 50, threads, theirs, target, ours, sweeps, reached, ratio(theirs / ours, 30)))

        ours, model = timed(partial(TopicTrackingModel(50, "gibbs", n_jobs=1, random_state=0).fit, [train]))
        change = f"{score(model.components_) / goal_alone - 1:+.1%}"
        samplers.append((name, 5 * alone, 5 * ours, ratio(alone / ours, 2), change, 5e6 * ours / float(train.sum())))

        models = [TopicTrackingModel(50, n_jobs=threads, random_state=0) for threads in (1, 2)]
        one, two = np.min([[timed(partial(each.fit, [train]))[0] for each in models] for _ in range(20)], axis=0)
        model = models[1]
        each = 1e9 * one / model.n_iter_[0] / train.nnz
        defaults.append(
            (name, two, score(model.components_), ratio(one / two, 1.7), each, *_other_libraries(train, held_out))
        )

        unseen = [tokens for tokens in as_tokens(held_out.shown) if tokens]
        theirs = timed(
            lambda peer=peer, unseen=unseen: peer.infer([peer.make_doc(tokens) for tokens in unseen], workers=2), 2
        )[0]
        ours = timed(partial(model.transform, [held_out.shown]), 3)[0]
        inference.append((name, len(unseen), 1e3 * theirs, 1e3 * ours, ratio(theirs / ours, 10)))

    train, held_out = split(corpora["KOS"])
    for topics, etas in ((10, (0.01, 0.1)), (200, (0.01, 0.03)), (1000, (0.01,))):
        goal, theirs, *_ = best_peer(train, held_out, as_tokens(train), topics, etas)
        ours, sweeps, reached = race([train], topics, 2, lambda components: held_out.perplexity(components[0]), goal)
        races.append(("KOS", topics, 2, theirs, goal, ours, sweeps, reached, ratio(theirs / ours, 5)))

    yield (
        "race",
        table("Data|Topics|Threads|tomotopy (s)|Its perplexity|topictrail (s)|Sweeps|Our perplexity|Sooner by", races),
    )
    yield (
        "default",
        table(
            (
                "Data|Default fit (s)|Perplexity|Two threads against one|ns a pair and sweep"
                "|gensim (s)|Perplexity|scikit-learn (s)|Perplexity"
            ),
            defaults,
        ),
    )
    yield (
        "gibbs",
        table(
            "Data|tomotopy (ms a sweep)|topictrail (ms a sweep)|Faster by|Perplexity against it|ns a token", samplers
        ),
    )
    yield "inference", table("Data|Documents|tomotopy (ms)|topictrail (ms)|Faster by", inference)
    yield (
        "steps",
        table("Peer|Tokens|Topics|Peer (s)|Its perplexity|topictrail (s)|Our perplexity|Sooner by", _ten_steps()),
    )


def _other_libraries(train, held_out):
    corpus = list(Sparse2Corpus(csr_matrix(train), documents_columns=False))
    words = {term: str(term) for term in range(train.shape[1])}
    seconds, model = timed(
        lambda: LdaMulticore(corpus, 50, words, workers=2, passes=5, chunksize=500, eval_every=None, random_state=0)
    )
    other = LatentDirichletAllocation(50, max_iter=10, n_jobs=2, random_state=0)
    return (
        seconds,
        held_out.perplexity(model.get_topics()),
        timed(partial(other.fit, train))[0],
        held_out.perplexity(other.components_),
    )


def _ten_steps():
    def dynamic(train, topics):
        documents = [as_tokens(step) for step in train]
        for settings in ({}, {"lr_a": 0.1, "phi_var": 0.5}):
            seconds, model = timed(partial(tomotopy_dynamic, documents, topics, 2, **settings))
            yield seconds, [topics_of(model, train[0].shape[1], step) for step in range(10)]

    def sequential(train, topics):
        corpus = list(Sparse2Corpus(csr_matrix(vstack(train)), documents_columns=False))
        words, sizes = ({term: str(term) for term in range(train[0].shape[1])}, [step.shape[0] for step in train])
        seconds, model = timed(
            lambda: LdaSeqModel(corpus, sizes, words, num_topics=topics, em_min_iter=2, em_max_iter=3, random_state=0)
        )
        yield (seconds, [np.exp([chain.e_log_prob[:, step] for chain in model.topic_chains]) for step in range(10)])

    for name, peer, topics, sequences, products in (
        ("tomotopy DTModel", dynamic, 20, 1000, 100),
        ("gensim LdaSeqModel", sequential, 4, 40, 8),
    ):
        steps = simulated_steps(
            visitors=sequences, buyers=sequences, intents=topics, products=products, buyer_sessions=25, buyer_pages=15
        )
        known = np.flatnonzero(sum(step[sequences // 10 :].sum(axis=0) for step in steps))
        train, tests = (
            [step[sequences // 10 :][:, known] for step in steps],
            [HeldOut.of(step[: sequences // 10][:, known]) for step in steps],
        )

        def perplexity(components, tests=tests):
            likelihood = sum(test.log_likelihood(topics) for test, topics in zip(tests, components, strict=True))
            return float(np.exp(-likelihood / sum(test.hidden.sum() for test in tests)))

        goal, theirs = min((perplexity(components), seconds) for seconds, components in peer(train, topics))
        ours, _, reached = race(train, topics, 2, perplexity, goal)
        yield (
            name,
            float(sum(step.sum() for step in train)),
            topics,
            theirs,
            goal,
            ours,
            reached,
            ratio(theirs / ours, 30),
        )
