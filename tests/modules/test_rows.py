import numpy as np
import pytest

from tidegate.modules.rows import RowCache

ROWS = np.arange(2000, dtype=np.int32).reshape(-1, 2)


@pytest.fixture(params=[1, 8], ids=["one chunk", "eight chunks"])
def cache(request, tmp_path, monkeypatch):
    monkeypatch.setattr("tidegate.modules.rows.CHUNK_BYTES", ROWS.nbytes // request.param)
    written = RowCache.write(str(tmp_path), np.array_split(ROWS, 7), len(ROWS), 2)
    assert len(written.chunks) == request.param
    return written


def rows(batches):
    return np.concatenate(list(batches.as_numpy_iterator()))


def in_order(found):
    return found[np.argsort(found[:, 0])]


def test_one_pass_has_every_row_once(cache):
    np.testing.assert_array_equal(in_order(rows(cache.once(300))), ROWS)


def test_each_epoch_has_every_row_in_a_new_order(cache):
    first, second = np.split(rows(cache.shuffled(80, seed=1).take(25)), 2)
    np.testing.assert_array_equal(in_order(first), ROWS)
    np.testing.assert_array_equal(in_order(second), ROWS)
    assert np.mean(first == second) < 0.05


def test_every_batch_of_sorted_data_is_a_fair_sample(cache):
    means = [batch.mean() for batch in cache.shuffled(100, seed=1).take(10).as_numpy_iterator()]
    np.testing.assert_allclose(means, ROWS.mean(), rtol=0.25)


def test_the_seed_decides_the_order(cache):
    first, again, other = (rows(cache.shuffled(50, seed).take(30)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.mean(first == other) < 0.05


def test_an_empty_split_has_no_batch(tmp_path):
    assert list(RowCache.write(str(tmp_path), [], 0, 2).once(10)) == []
