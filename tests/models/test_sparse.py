import numpy as np
from scipy.sparse import csr_array

from topictrail.models.incidence import Incidence
from topictrail.models.sparse import expand_ranges, move_columns


def test_groups_of_rows_add_up_as_dense_rows_do():
    random = np.random.default_rng(0)
    dense, lengths = random.random((90, 300)) < 0.1, random.integers(0, 40, 30)
    rows, chosen = random.integers(-1, 90, lengths.sum()), random.permutation(300)[:100]
    targets = np.full(300, -1)
    targets[chosen] = range(100)
    matrix = Incidence.of(csr_array(dense).indptr, csr_array(dense).indices, 300).moved(targets, 100)
    expected = [dense[group[group >= 0]][:, chosen].sum(axis=0) for group in np.split(rows, lengths.cumsum()[:-1])]
    np.testing.assert_array_equal(matrix.sums(rows, lengths).toarray(), expected)
    np.testing.assert_array_equal(matrix.totals(np.arange(90)), np.arange(90) @ dense[:, chosen])


def test_moved_columns_keep_their_order_within_a_row():
    moved = move_columns(csr_array(([1, 2, 3, 4], [2, 0, 1, 1], [0, 3, 4]), (2, 3)), np.array([0, -1, 4]), 5)
    assert (moved.indices.tolist(), moved.toarray().tolist()) == ([4, 0], [[2, 0, 0, 0, 1], [0] * 5])


def test_ranges_may_be_empty_or_overlap():
    assert expand_ranges(np.array([5, 2, 0, 6]), np.array([8, 2, 1, 7])).tolist() == [5, 6, 7, 0, 6]
