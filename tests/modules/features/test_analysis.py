import numpy as np
import pytest

from tidegate.modules.features import analysis
from tidegate.records.encoding import Slot


def batch(values):
    """Rows of one number that is also its own token, and a fingerprint that scatters it."""
    values = np.asarray(values, np.int64)
    column = values[:, np.newaxis]
    return values * 2654435761 % 2**32, column.astype(np.float32), column, column < 0, column[:, :0]


def sample(values, limit, batches=1, workers=1):
    combine = analysis.SampleRows(limit)
    accumulators = [[] for _ in range(workers)]
    for turn, part in enumerate(np.array_split(values, batches)):
        parts = accumulators[turn % workers] = combine.add_input(
            accumulators[turn % workers], batch(part)
        )
        assert sum(len(held.counts) for held in parts) <= 1.5 * limit
    return combine.extract_output(combine.merge_accumulators(accumulators))


def test_the_sample_depends_on_neither_order_nor_batches():
    values = np.random.default_rng(0).integers(0, 3000, 10_000)
    whole, pieces = sample(values, 200), sample(np.sort(values), 200, batches=90, workers=3)
    for ours, theirs in zip(whole, pieces, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert len(whole.counts) == 200
    np.testing.assert_array_equal(whole.counts, np.bincount(values)[whole.tokens[:, 0]])


def test_copies_of_a_row_count_in_the_mean():
    found, _ = analysis.fit(sample([0] * 900 + [10] * 100, 5), [Slot(name="x", kind="number")])
    np.testing.assert_allclose([found.centre[0], found.spread[0]], [1, 3])


def test_a_mostly_zero_column_leaves_ranks_for_the_rest():
    values = [0] * 9000 + list(range(1, 1001))
    found, encoding = analysis.fit(sample(values, 5000), [Slot(name="x", kind="number")])
    assert 0.4 < np.interp(500, found.knots[0], found.knot_ranks[0]) < 0.6
    assert encoding.slots[0].vocabulary == (0,)


def test_a_full_vocabulary_keeps_the_most_frequent_values(monkeypatch):
    monkeypatch.setattr(analysis, "MOST_CATEGORIES", 3)
    values = np.repeat([5, 4, 9, 1, 7], [9, 2, 8, 3, 7])
    _, encoding = analysis.fit(sample(values, 100), [Slot(name="x", kind="category")])
    assert encoding.slots[0].vocabulary == (5, 7, 9)


def fitted(values, kind="number"):
    return analysis.fit(sample(values, 5000), [Slot(name="x", kind=kind)])


def test_a_vocabulary_has_only_what_five_rows_have():
    _, encoding = fitted(np.repeat([1, 2, 3], [4, 5, 6]), "category")
    assert encoding.slots[0].vocabulary == (2, 3)


@pytest.mark.parametrize("rows", [5, 9, 40, 3000])
def test_no_knot_is_a_rare_value_and_the_rows_keep_their_order(rows):
    values = np.sort(np.random.default_rng(0).choice(16_000_000, rows, replace=False))
    found, _ = fitted(values)
    assert not np.isin([*found.knots[0], found.centre[0]], values).any()
    assert (np.diff(np.interp(values, found.knots[0], found.knot_ranks[0])) > 0).all()


def test_nothing_tells_how_far_out_an_outlier_is():
    usual = list(range(0, 70_000, 70))
    (one, _), (other, _) = fitted([*usual, 900_000]), fitted([*usual, 9_000_000])
    for name in ("centre", "spread", "knots", "knot_ranks"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


def test_a_column_that_few_rows_vary_in_is_a_constant():
    found, _ = fitted([7] * 1000 + [12_345] * 4)
    assert (found.centre[0], found.spread[0], set(found.knots[0])) == (7, 0, {7})
