"""The label of a regression, from the file to the rows of each split."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources import bench
from tests.sources.bench import as_csv, check, people, prepare, write
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.records.dataset import REMAINDER, Column, Spread

REGRESSION = {"task": "regression"}


def priced(folder, labels, name="people.csv", **dialect):
    rows = [row | {"churn": label} for row, label in zip(people(len(labels)), labels, strict=True)]
    return write(folder, as_csv(rows, **dialect), name)


def labels_of(splits):
    return sorted(row["churn"] for rows in splits.values() for row in rows)


@pytest.mark.parametrize(
    ("spell", "dialect", "more"),
    [
        ("{:.2f}".format, {}, {}),
        ("${:,.2f}".format, {}, {}),
        (lambda n: f"{n:,.2f} €".translate(str.maketrans(",.", ".,")), {"delimiter": ";"}, {}),
        (lambda n: f"{n / 1024}K", {}, {"label_suffixes": {"K": 1024}}),
    ],
)
def test_it_is_read_as_any_number_is(tmp_path, spell, dialect, more):
    prices = [900 + 37.25 * n for n in range(80)]
    path = priced(tmp_path, list(map(spell, prices)), **dialect)
    assert labels_of(prepare(path, **REGRESSION, **more)[0]) == prices


def test_the_training_data_settles_the_decimal_mark_of_an_eval_file(tmp_path):
    train = priced(tmp_path, [f"{n},5" for n in range(60)])
    held_out = priced(tmp_path, ["1,250"] * 3, "eval.csv")
    splits, _ = prepare(train, {"age": "number"}, eval=held_out, **REGRESSION)
    assert [row["churn"] for row in splits["eval"]] == [1.25] * 3


def test_rows_keep_their_splits_whichever_the_task(tmp_path):
    path = priced(tmp_path, [str(n % 4) for n in range(200)])
    as_classes, as_regression = (prepare(path, **task)[0] for task in ({}, REGRESSION))
    for split, rows in as_classes.items():
        assert [row["pay"] for row in rows] == [row["pay"] for row in as_regression[split]]


def test_a_huge_label_keeps_its_spread_and_the_gate_gets_all_its_digits(tmp_path):
    times = 1.7e9 + np.random.default_rng(0).normal(0, 500, 300).round(1)
    path = priced(tmp_path, times.tolist())
    found = check(path, **REGRESSION)
    assert (found.task, found.labels) == ("regression", {})
    assert found.spread.mean == pytest.approx(times.mean(), abs=1e-4)
    assert found.spread.deviation == pytest.approx(times.std())
    assert "steps of 128" in found.warnings[0]
    for row in prepare(path, **REGRESSION)[0]["eval"]:
        as_stored = float(np.float32(row["churn"])) + float(np.float32(row[REMAINDER]))
        assert as_stored == pytest.approx(row["churn"], abs=1e-4)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.floats(-100, 100), min_size=1), min_size=1), st.sampled_from([0, 1e9]))
def test_the_spread_of_parts_is_that_of_the_whole(parts, offset):
    arrays = [np.array(part) + offset for part in parts]
    whole = Spread.of(np.concatenate(arrays)).model_dump()
    assert Spread.joined(map(Spread.of, arrays)).model_dump() == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize(
    ("cell", "more", "said"),
    [
        ("ask", {}, '"ask" is not a number'),
        ("ask", {"unlabelled": "skip"}, '"ask" is not a number'),
        ("-inf", {"unlabelled": "skip"}, '"-inf" is infinite'),
        ("1e39", {}, '"1e39" is too large'),
        ("", {}, r"the label is missing\.\n.*data.unlabelled: skip"),
        ("NaN", {}, r'the label is missing \("NaN"\)'),
        ("-999.0", {"missing": ["-999"]}, r'the label is missing \("-999.0"\)'),
    ],
)
def test_a_bad_label_is_named_with_its_place(tmp_path, cell, more, said):
    path = write(tmp_path, "x,churn\n" + "".join(f"{n},{n}.5\n" for n in range(50)) + f"1,{cell}\n")
    with pytest.raises(InputError, match=f'line 52, column "churn": {said}'):
        check(path, {"x": "number"}, **REGRESSION, **more)


def test_rows_without_a_label_may_be_skipped(tmp_path):
    path = priced(tmp_path, [str(n) if n % 4 else "" for n in range(80)])
    splits, _ = prepare(path, unlabelled="skip", **REGRESSION)
    assert labels_of(splits) == [n for n in range(80) if n % 4]


@pytest.mark.parametrize(
    ("labels", "said"),
    [(["7.5"] * 60, "is 7.5 in every row"), (["1700000001", "1700000002"] * 30, "Subtract 17")],
)
def test_a_label_that_no_model_could_follow_is_refused(tmp_path, labels, said):
    with pytest.raises(InputError, match=said):
        check(priced(tmp_path, labels), **REGRESSION)


def test_a_config_without_a_task_means_classes_and_is_told_of_regression(tmp_path):
    with pytest.raises(InputError, match=r"data\.task: regression"):
        check(priced(tmp_path, [f"{n}.5" for n in range(60)]))
    minutes = priced(tmp_path, [str(n % 30) for n in range(600)])
    found = check(minutes)
    assert len(found.labels) == 30
    assert "data.task: regression" in found.warnings[0]
    assert not check(minutes, task="classification").warnings


@pytest.mark.parametrize(
    ("task", "text", "expected"),
    [
        ("regression", "x,y\n1,$5\n2,\n", [5, None]),
        ("regression", "x\n1\n2\n", [None, None]),
        ("classification", "x,y\n1,yes\n2,NA\n", ["yes", None]),
    ],
)
def test_rows_to_score_may_have_some_labels_or_none(tmp_path, task, text, expected):
    data, columns = Data(train="unread", label="y", task=task), [Column(name="x", type="number")]
    read = bench.batches(write(tmp_path, text), data, columns, None, label="y")
    assert pa.Table.from_batches(read).to_pydict() == {"x": [1, 2], "y": expected}
