import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone

from benchmarks.corpora import agreement, bag_of_words, table_one_words
from topictrail import IndependentTopicAnalysis


@pytest.fixture(scope="module")
def planted():
    """Five subjects of ten words each, among 400."""
    random = np.random.default_rng(0)
    subjects = random.choice(5, 1500, p=[0.3, 0.25, 0.2, 0.15, 0.1])
    rates = 0.03 + 0.8 * (np.arange(400) // 10 == subjects[:, None])
    return csr_array(random.poisson(rates)), subjects


@pytest.mark.parametrize("documents", [300, 1500])
def test_topics_span_the_leading_singular_vectors_and_scores_are_the_papers(planted, documents):
    counts = planted[0][:documents].toarray()
    weighted = counts * np.log(documents / (counts > 0).sum(axis=0))
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    left, _, right = np.linalg.svd(weighted - weighted.mean(axis=0), full_matrices=False)
    model = IndependentTopicAnalysis(4, random_state=0).fit(counts)
    rotation = right[:4] @ model.components_.T
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(4), atol=2e-3)
    np.testing.assert_allclose(model.transform(counts), np.sqrt(documents) * left[:, :4] @ rotation, atol=0.03)


@pytest.mark.parametrize("rotation", ["symmetric", "paper"])
def test_planted_subjects_become_topics_with_positive_leading_terms(planted, rotation):
    counts, subjects = planted
    model = IndependentTopicAnalysis(5, random_state=0, weighting="damped", rotation=rotation).fit(counts)
    subject_of = model.components_.argmax(axis=1) // 10
    assert sorted(subject_of) == list(range(5))
    assert np.mean(subject_of[model.transform(counts).argmax(axis=1)] == subjects) > 0.97
    assert model.kurtosis_.min() > 0


@pytest.mark.parametrize(
    ("batch", "update", "least"), [(50, "sketch", 4.99), (700, "sketch", 4.99), (100, "exemplar", 4.5)]
)
def test_updates_agree_with_a_refit_and_keep_order_and_sign(planted, batch, update, least):
    counts = planted[0]
    model = IndependentTopicAnalysis(5, update, random_state=0, weighting="damped").fit(counts[:500])
    first, size = model.components_.copy(), model.rows_.nbytes
    for start in range(500, 1500, batch):
        model.partial_fit(counts[start : start + batch])
    assert agreement(model.components_, clone(model).fit(counts).components_) > least
    assert (first * model.components_).sum(axis=1).min() > 0.7
    assert model.rows_.nbytes == size


def test_partial_sketches_merge_into_the_whole(planted):
    counts, model = planted[0], IndependentTopicAnalysis(4, random_state=0)
    model.merge(*(model.summarise(counts[start::3]) for start in range(3)))
    assert agreement(model.components_, IndependentTopicAnalysis(4, random_state=0).fit(counts).components_) > 3.99


def test_a_saved_model_takes_a_new_term_that_can_come_to_lead(planted, tmp_path):
    counts, subjects = planted
    IndependentTopicAnalysis(5, random_state=0, weighting="damped").fit(counts[:300]).save(tmp_path / "model")
    model = IndependentTopicAnalysis.load(tmp_path / "model")
    model.partial_fit(np.column_stack([counts.toarray(), 5 * (subjects == 2)]))
    assert 400 in model.components_.argmax(axis=1)
    assert not model.transform(np.zeros((1, 401))).any()


def test_la_times_gives_the_papers_table(data):
    corpus = bag_of_words(data, "latimes")
    model = IndependentTopicAnalysis(6, random_state=0).fit(corpus.counts)
    assert table_one_words([corpus.terms[np.argsort(-topic)[:5]] for topic in model.components_]) >= 25
