import numpy as np
import pytest

from tidegate.dataset import row_ids
from tidegate.records import seen_rows
from tidegate.records.dataset import Dataset


def count(folder, train, held_out=()):
    spread = np.random.default_rng(0).integers(0, 2**64, 100_000, np.uint64)
    splits = {"train": train, "eval": held_out}
    for split, rows in splits.items():
        for number, shard in enumerate(np.array_split(np.array(rows, int), 3)):
            seen_rows.write_ids(str(folder), split, str(number), spread[shard])
    counts = {split: {"a": len(rows)} for split, rows in splits.items()}
    dataset = Dataset(kind="table", label="y", columns=(), counts=counts, id_columns=())
    return row_ids.with_repeats(dataset, str(folder), has_own_eval=True).repeats


def test_the_counts(tmp_path):
    found = count(tmp_path, [1, 2, 2, 3, 3, 3, 4], [3, 3, 4, 5])
    assert (found.rows, found.repeated, found.with_twin, found.eval_in_train) == (7, 3, 5, 3)


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("values", [30, 300, 3000, 100_000])
@pytest.mark.parametrize("skew", [0, 1])
def test_chance_makes_no_copies_and_a_doubled_table_is_half_copies(rows, values, skew, tmp_path):
    weights = np.arange(1.0, values + 1) ** -skew
    drawn = np.random.default_rng(1).choice(values, rows, p=weights / weights.sum()).tolist()
    assert count(tmp_path, drawn).copies <= 0.02 * rows
    assert count(tmp_path, drawn * 2).copies == rows


def test_one_file_of_four_given_twice(tmp_path):
    assert 750 < count(tmp_path, [*range(4000), *range(1000)]).copies <= 1000


def test_a_large_table_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(row_ids, "_MOST_ROWS", 5000)
    found = count(tmp_path, [*range(40_000), *range(10_000)], range(35_000, 55_000))
    assert (found.repeated, found.eval_in_train) == pytest.approx((10_000, 5000), rel=0.1)
