"""The kernels that sort, count and split, each against the obvious way."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from topictrail.documents import chunks
from topictrail.documents.tokens import stop_words
from topictrail.models import tallies
from topictrail.models.ordering import event_order


@pytest.mark.parametrize(("events", "visitors"), [(0, 1), (1, 1), (7, 3), (5000, 1), (5000, 4), (5000, 3000)])
def test_events_are_ordered_as_lexsort_orders_them(events, visitors):
    random = np.random.default_rng(events + visitors)
    hashes = np.append(random.integers(2**64, size=visitors, dtype=np.uint64), np.array([2**64 - 1, 0], np.uint64))
    who, time, content = (
        random.choice(hashes[:visitors] if visitors < 4 else hashes, events),
        *random.integers(-20, 20, (2, events)),
    )
    ours, theirs = event_order(who, time, content), np.lexsort([content, time, who])
    assert sorted(ours) == list(range(events))
    for column in (who, time, content):
        np.testing.assert_array_equal(column[ours], column[theirs])


@pytest.mark.parametrize("longest", [3, 4000])
def test_a_tally_is_the_sum_of_its_items_rows(monkeypatch, longest):
    monkeypatch.setattr(tallies, "_ITEMS_AT_ONCE", 50)
    random = np.random.default_rng(longest)
    parts = random.random((900, 3000)) < 0.001
    items, starts = random.integers(-1, 900, 5000).astype(np.int32), random.integers(0, 1000, 40)
    stops = starts + random.integers(0, longest, 40)
    counts = tallies.tally(items, starts, stops, csr_array(parts, dtype=np.float32))
    runs = (items[start:stop] for start, stop in zip(starts, stops, strict=True))
    expected = csr_array(np.array([parts[run[run >= 0]].sum(axis=0) for run in runs]))
    for field in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(counts, field), getattr(expected, field))


def test_chosen_columns_are_scipys():
    random = np.random.default_rng(0)
    matrix, columns = csr_array(random.poisson(0.3, (50, 20)), dtype=np.float32), random.permutation(20)[:7]
    np.testing.assert_array_equal(tallies.with_columns(matrix, columns).toarray(), matrix.toarray()[:, columns])


@given(st.lists(st.text("ab é東\n\t", max_size=30), min_size=1, max_size=12))
@example([" ".join(map(str, range(9000)))] * 2)
@example([""])
def test_texts_are_split_as_python_splits_them(texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "_BYTES_AT_ONCE", 40)
        numbers, ends, distinct = chunks.split_texts(pl.Series(texts))
    assert [distinct.gather(own).to_list() for own in np.split(numbers, ends[:-1])] == [text.split() for text in texts]
    assert sorted(distinct) == sorted(Counter(" ".join(texts).split()))


def test_english_stop_words_include_scikit_learns():
    assert stop_words("en") > ENGLISH_STOP_WORDS
