import numpy as np
import pytest
from scipy.sparse import csr_array

from topictrail.models.ttm.selection import choose_count, starting_topics

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
WORDS = 15


def planted(subjects, sessions=4000, seed=0):
    """Sessions of eight activities on one subject each, some far commoner than others, with two strays."""
    random = np.random.default_rng(seed)
    popularity = 1 / np.sqrt(np.arange(subjects) + 1)
    subject = random.choice(subjects, (sessions, 1), p=popularity / popularity.sum())
    own = subject * WORDS + (WORDS ** random.random((sessions, 8)) - 1).astype(int)
    tokens = np.hstack([own, random.integers(0, subjects * WORDS, (sessions, 2))])
    rows = np.repeat(np.arange(sessions), 10)
    return csr_array((np.ones(rows.size, np.float32), (rows, tokens.ravel())), (sessions, subjects * WORDS))


def subjects_of(topics):
    return (topics.argmax(axis=1) // WORDS).tolist()


@pytest.mark.parametrize("subjects", [3, 7, 11])
def test_the_planted_number_is_chosen_and_both_halves_agree_on_it(subjects):
    count, trials = choose_count(planted(subjects), 0)
    assert count == subjects
    assert next(trial.agreement for trial in trials if trial.topics == count) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_every_planted_subject_gets_one_topic_from_any_seed(seed):
    sessions = planted(12, seed=seed)
    assert sorted(subjects_of(starting_topics(sessions, 12, np.empty((0, sessions.shape[1])), seed))) == list(range(12))


def test_twins_are_separated_and_good_topics_keep_their_places():
    sessions = planted(5)
    good = starting_topics(sessions, 5, np.empty((0, sessions.shape[1])), 0)
    assert subjects_of(starting_topics(sessions, 5, good, 1)) == subjects_of(good)
    twins = np.vstack([good[:3], *[good[3:].mean(axis=0)] * 2])
    parted = starting_topics(sessions, 5, twins, 0)
    assert (sorted(subjects_of(parted)), np.triu(np.sqrt(parted) @ np.sqrt(parted.T), 1).max() < 0.5) == (
        list(range(5)),
        True,
    )
