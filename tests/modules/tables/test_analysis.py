import numpy as np

from tidegate.modules.tables import analysis
from tidegate.modules.tables.encoding import Slot


def batch(values):
    """Rows of one number that is also its own token, and a fingerprint that scatters it."""
    values = np.asarray(values, np.int64)
    column = values[:, np.newaxis]
    return values * 2654435761 % 2**32, column.astype(np.float32), column, column < 0


def sample(values, limit, batches=1, workers=1):
    combine = analysis.SampleRows(limit)
    accumulators = [combine.create_accumulator() for _ in range(workers)]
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
