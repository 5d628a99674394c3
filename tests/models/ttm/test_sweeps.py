"""The kernels, against slow versions that share nothing with them."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import gammaln

from topictrail.models.ttm.blocks import Block, cut
from topictrail.models.ttm.hyperparameters import count_tables, own_strengths, shared_strength
from topictrail.models.ttm.sweeps import WHOLE, sweep_cvb0, sweep_gibbs, unassigned_tokens
from topictrail.models.vectors import padded_rows


def block_of(counts):
    rows, columns = np.nonzero(counts)
    return Block(rows.astype(np.int32), columns.astype(np.int32), counts[rows, columns].astype(np.float32))


def log_evidence(counts, priors):
    """Of each row of counts under a Dirichlet-multinomial, summed."""
    rows = gammaln(priors.sum(-1)) - gammaln(priors.sum(-1) + counts.sum(-1))
    return rows.sum() + (gammaln(priors + counts) - gammaln(priors)).sum()


@pytest.mark.parametrize(("topics", "counts"), [(2, [[2, 1, 0], [0, 1, 1]]), (10, [[1, 0], [0, 1]])])
def test_gibbs_visits_assignments_as_often_as_their_exact_posterior(topics, counts):
    random, counts = np.random.default_rng(0), np.array(counts)
    mix_prior, profile_prior = (
        random.uniform(0.2, 1.5, (len(counts), topics)),
        random.uniform(0.2, 1.5, (counts.shape[1], topics)),
    )
    tokens = unassigned_tokens(block_of(counts))
    exact = {}
    for assignment in itertools.product(range(topics), repeat=len(tokens)):
        by_session, by_activity = np.zeros_like(mix_prior), np.zeros_like(profile_prior)
        for (session, activity, _), topic in zip(tokens, assignment, strict=True):
            by_session[session, topic] += 1
            by_activity[activity, topic] += 1
        exact[assignment] = np.exp(log_evidence(by_session, mix_prior) + log_evidence(by_activity.T, profile_prior.T))

    state = (padded_rows(mix_prior), padded_rows(profile_prior), padded_rows(profile_prior.sum(axis=0, keepdims=True)))
    seen, sweeps = Counter(), 100_000
    for seed in random.integers(2**63, size=sweeps):
        sweep_gibbs(tokens, *state, seed)
        seen[tuple(tokens[:, 2].tolist())] += 1
    assert set(seen) <= set(exact)
    assert sum(abs(seen[key] / sweeps - weight / sum(exact.values())) for key, weight in exact.items()) / 2 < 0.02


@pytest.mark.parametrize("boost", [0.0, 1.0])
def test_cvb0_settles_where_each_pair_equals_its_conditional(boost):
    random = np.random.default_rng(1)
    counts, topics = random.poisson(0.8, (12, 30)), 11
    block, mix_prior, profile_prior = (
        block_of(counts),
        random.uniform(0.5, 1, (12, topics)),
        random.uniform(0.5, 1, (30, topics)),
    )
    shares = np.zeros((len(block.counts), 16), np.uint16)
    state = (padded_rows(mix_prior), padded_rows(profile_prior), padded_rows(profile_prior.sum(axis=0, keepdims=True)))
    for sweep in range(400):
        sweep_cvb0(block, shares, *state, boost * (0 < sweep < 300))

    share, mixes, profiles = shares[:, :topics] / WHOLE, mix_prior.copy(), profile_prior.copy()
    np.add.at(mixes, block.sessions, share * block.counts[:, None])
    np.add.at(profiles, block.activities, share * block.counts[:, None])
    conditional = (mixes[block.sessions] - share) * (profiles[block.activities] - share) / profiles.sum(axis=0)
    np.testing.assert_allclose(share, conditional / conditional.sum(axis=1, keepdims=True), atol=1e-3)
    np.testing.assert_allclose(state[0][:, :topics], mixes, atol=1e-3)
    np.testing.assert_allclose(state[1][:, :topics], profiles, atol=1e-3)


def optimum(counts, centres):
    found = minimize_scalar(
        lambda log: -log_evidence(counts, np.exp(log) * centres), bounds=(-3, 9), options={"xatol": 1e-7}
    )
    return np.exp(found.x)


@pytest.fixture
def drawn():
    random = np.random.default_rng(2)
    centres = random.dirichlet(np.full(40, 3), 6)
    return np.array([random.multinomial(300, random.dirichlet(20 * centre)) for centre in centres]), centres


@pytest.mark.parametrize("by", ["sequence (alpha)", "topic (beta)"])
def test_persistence_updates_reach_the_numerical_optimum(drawn, by):
    (counts, centres), strengths = drawn, np.ones(6)
    for _ in range(500):
        priors = centres * strengths[:, None]
        tables = (
            count_tables(counts + priors, priors)[0]
            if "alpha" in by
            else count_tables((counts + priors).T.copy(), priors.T.copy())[1]
        )
        strengths = own_strengths(tables, counts.sum(axis=1), strengths, 1, shrinkage=0)
    np.testing.assert_allclose(strengths, [optimum(*row) for row in zip(counts, centres, strict=True)], rtol=1e-3)


def test_the_shared_persistence_reaches_the_numerical_optimum(drawn):
    (counts, centres), strength = drawn, 1.0
    for _ in range(200):
        strength = shared_strength(
            count_tables(counts + strength * centres, strength * centres)[0], counts.sum(axis=1), strength
        )
    assert strength == pytest.approx(optimum(counts, centres), rel=1e-3)


def test_blocks_hold_every_pair_once_and_a_diagonal_shares_no_row():
    counts = csr_array(np.random.default_rng(3).poisson(0.5, (900, 700)).astype(np.float32))
    grid, rebuilt = cut(counts, None), np.zeros(counts.shape)
    assert len(grid.diagonals) > 1
    for diagonal in grid.diagonals:
        for block in diagonal:
            rebuilt[block.sessions, grid.columns[block.activities]] += block.counts
        for first, second in itertools.combinations(diagonal, 2):
            assert not set(first.sessions) & set(second.sessions)
            assert not set(first.activities) & set(second.activities)
    np.testing.assert_array_equal(rebuilt, counts.toarray())
