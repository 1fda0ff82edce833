import numpy as np
import pytest

from tidegate.records import seen_rows
from tidegate.records.seen_rows import SeenRows


def ids(count, seed):
    return np.random.default_rng(seed).integers(0, 2**64, count, np.uint64)


# The shares are those of a Bloom filter with these bits for each row, the last one thinned.
@pytest.mark.parametrize(("rows", "kept"), [(1, 1), (2000, 1), (20_000, 0.79), (200_000, 0.12)])
def test_a_record_is_bounded_and_never_takes_a_seen_row_for_new(rows, kept, monkeypatch, tmp_path):
    monkeypatch.setattr(seen_rows, "_MOST_BITS", 1 << 16)
    seen = ids(rows, seed=0)
    SeenRows.of(("x",), rows, np.array_split(seen, 3)).save(str(tmp_path))
    record = SeenRows.load(str(tmp_path))
    assert len(record.bits) <= min(4 * rows, 8192)
    assert not record.lacks(seen).any()
    assert record.lacks(ids(20_000, seed=1)).mean() == pytest.approx(kept, abs=0.015)
