"""The cut into train, validation and eval, and the shuffle into shards."""

import datetime
import itertools

import numpy as np
import pyarrow as pa
import pytest

from tests.sources.bench import as_csv, check, people, prepare, write
from tidegate.dataset import row_ids, spills
from tidegate.errors import InputError
from tidegate.sources import table_files

X = {"x": "number"}


def table(count, **columns):
    columns = {"x": float, "churn": lambda n: "yes" if n % 3 == 0 else "no", **columns}
    return as_csv([{name: make(n) for name, make in columns.items()} for n in range(count)])


def members(splits):
    return {split: {int(row["x"]) for row in rows} for split, rows in splits.items()}


def test_shares(tmp_path):
    path = write(tmp_path, table(5000))
    sizes = [len(rows) for rows in prepare(path, X)[0].values()]
    assert sum(sizes) == 5000
    assert sizes == pytest.approx([3500, 500, 1000], abs=100)
    sizes = [len(rows) for rows in prepare(path, X, eval=path, validation_share=0.3)[0].values()]
    assert sizes == pytest.approx([3500, 1500, 5000], abs=100)


def test_a_row_keeps_its_split_when_the_data_grows(tmp_path):
    before, after = (members(prepare(write(tmp_path, table(n)), X)[0]) for n in (200, 500))
    assert before == {split: {x for x in after[split] if x < 200} for split in after}


def test_a_row_keeps_its_split_in_the_next_release(tmp_path):
    splits, _ = prepare(write(tmp_path, as_csv(people(30))))
    pays = {split: sorted(row["pay"] for row in splits[split]) for split in ("validation", "eval")}
    assert pays == {"validation": [699.0], "eval": [6881.25, 15083.5, 15504.5, 15704.0]}


def test_equal_rows_stay_together_whatever_their_label(tmp_path):
    found = members(prepare(write(tmp_path, table(1000, x=lambda n: n % 100)), X)[0])
    assert sum(map(len, found.values())) == 100


def test_a_key_decides_alone(tmp_path):
    before, after = (
        prepare(write(tmp_path, table(200, id="k{}".format, y=y)), X, key="id")[0]
        for y in (str, lambda n: "changed")
    )
    assert members(before) == members(after)
    assert all(row["id"] == f"k{row['x']:.0f}" for row in before["train"])


def test_a_value_s_hash_does_not_depend_on_its_neighbours():
    spellings = ["inf", "Infinity", "12", "1e3", "$5", "2024-03-09", "9 March 2024", "north"]
    together = row_ids.of_text(pa.array(spellings))
    assert list(together) == [row_ids.of_text(pa.array([one]))[0] for one in spellings]


def test_long_neighbouring_keys_are_told_apart(tmp_path):
    path = write(tmp_path, table(100, id=lambda n: str(10**18 + n)))
    assert all(prepare(path, X, key="id")[0].values())


def test_whole_groups_are_held_out(tmp_path):
    path = write(tmp_path, table(1000, shop=lambda n: f"s{n % 50}"))
    found = members(prepare(path, X, split_by="shop")[0])
    assert sum(len({x % 50 for x in rows}) for rows in found.values()) == 50


def day(n):
    return f"{datetime.date(2024, 1, 1) + datetime.timedelta(n // 10):%d/%m/%Y}" if n else ""


@pytest.mark.parametrize("types", [X, {**X, "day": "date"}])
def test_the_newest_dates_are_held_out(types, tmp_path):
    splits, plan = prepare(write(tmp_path, table(500, day=day)), types, split_by="day")
    assert list(members(splits).values()) == [
        set(range(*bounds)) for bounds in itertools.pairwise([0, 350, 400, 500])
    ]
    assert "validation from 2024-02-05, eval from 2024-02-10" in plan.warnings[0]


def test_three_dates_make_three_splits(tmp_path):
    path = write(tmp_path, table(300, day=lambda n: f"2024-01-0{1 + (n > 4) + (n > 9)}"))
    assert [len(rows) for rows in prepare(path, X, split_by="day")[0].values()] == [5, 5, 290]


@pytest.mark.parametrize(
    ("content", "settings", "reason"),
    [
        (table(2), {}, "too few rows"),
        (table(300, x=lambda n: n % 2), {}, "only 2 distinct rows"),
        (table(300, g=lambda n: "ab"[n % 2]), {"split_by": "g"}, '"g" has too few distinct'),
        (table(300, g=lambda n: "2024-01-01"), {"split_by": "g"}, '"g" has too few distinct'),
    ],
)
def test_an_empty_split_is_an_error(content, settings, reason, tmp_path):
    with pytest.raises(InputError, match=f"split would be empty, because .*{reason}"):
        check(write(tmp_path, content), X, **settings)


def test_a_class_that_the_cut_would_hold_out_whole_is_trained_on(tmp_path):
    held_out = min(members(prepare(write(tmp_path, table(100)), X)[0])["eval"])
    path = write(tmp_path, table(100, churn=lambda n: "odd" if n == held_out else "ab"[n % 2]))
    splits, plan = prepare(path, X)
    assert {"x": held_out, "churn": "odd"} in splits["train"]
    assert 'class "odd"' in plan.warnings[0]


def test_a_file_sorted_by_label_gives_bounded_mixed_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(spills, "SHARD_ROWS", 250)
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 2500)
    sizes, gather = [], spills.gather

    def measured(*arguments):
        parts = list(gather(*arguments))
        sizes.append(sum(len(rows) for _, rows, _ in parts))
        return parts

    monkeypatch.setattr(spills, "gather", measured)
    splits, _ = prepare(write(tmp_path, table(10_000, churn=lambda n: "ab"[n >= 5000])), X)
    assert sum(sizes) == len(set().union(*members(splits).values())) == 10_000
    assert max(sizes) <= 300
    is_b = np.array([row["churn"] == "b" for row in splits["train"]])
    shares = is_b[: len(is_b) // 100 * 100].reshape(-1, 100).mean(axis=1)
    assert 0.25 < shares.min() < shares.max() < 0.75


def test_eval_carries_the_other_columns_under_the_training_data_s_names(tmp_path):
    train = write(tmp_path, table(100, Region=lambda n: "north"))
    held_out = write(tmp_path, "x,churn,REGION\n1,no, south \n", "eval.csv")
    splits, _ = prepare(train, X, eval=held_out)
    assert splits["eval"] == [{"x": 1, "churn": "no", "Region": "south"}]
    assert set(splits["train"][0]) == {"x", "churn"}


@pytest.mark.parametrize(("chosen", "expected"), [(None, "yes"), ("NO", "no"), ("yes.", "yes")])
def test_the_positive_class(chosen, expected, tmp_path):
    assert prepare(write(tmp_path, table(100)), X, positive=chosen)[1].positive == expected


def test_a_positive_class_that_is_not_in_the_data(tmp_path):
    with pytest.raises(InputError, match=r'data\.positive: "yess" .* Did you mean "yes"'):
        check(write(tmp_path, table(100)), X, positive="yess")
