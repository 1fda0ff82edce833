"""Which eval rows the served model has not seen, from one week's file to the next."""

import datetime
import tempfile

import pytest

from tests.dataset.passes import split_rows
from tests.sources.bench import as_csv, write
from tidegate.config import Data
from tidegate.dataset import row_ids
from tidegate.records import seen_rows
from tidegate.records.dataset import Dataset


def log(numbers, **more):
    columns = {
        "x": str,
        "customer": lambda n: f"c{n % 50}",
        "day": lambda n: str(datetime.date(2024, 1, 1) + datetime.timedelta(n // 20)),
        "churn": lambda n: "ab"[n % 3 == 0],
        **more,
    }
    return as_csv([{name: make(n) for name, make in columns.items() if make} for n in numbers])


class Week:
    def __init__(self, folder, content, served=None, refit=False, **settings):
        self.examples, self.version = tempfile.mkdtemp(dir=folder), tempfile.mkdtemp(dir=folder)
        data = Data(train=write(folder, content), label="churn", **settings)
        added = row_ids.added_columns(data, served and served.version)
        splits, _ = split_rows(data, {"x": "number"}, self.examples, added)
        self.eval = [int(row["x"]) for row in splits["eval"]]
        self.learnt = {int(row["x"]) for row in splits["train"] + splits["validation"]}
        self.learnt |= set(self.eval if refit else ())
        seen_rows.learnt_from(self.examples, refit).save(self.version)

    def unseen_by(self, served):
        return seen_rows.unseen(self.examples, served.version)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"split_by": "day"}),
        ({"split_by": "day"}, {}),
        ({"split_by": "customer"}, {"split_by": "day"}),
        ({"key": "customer", "split_by": "day", "refit": True},) * 2,
        ({}, {"eval_share": 0.5}),
    ],
)
@pytest.mark.parametrize("more", [{}, {"new": lambda n: str(n * 7)}], ids=["same", "added"])
def test_the_unseen_rows_are_those_that_it_did_not_learn_from(before, after, more, tmp_path):
    served = Week(tmp_path, log(range(400)), **before)
    today = Week(tmp_path, log(range(440), **more), served, **after)
    expected = [x not in served.learnt for x in today.eval]
    assert today.unseen_by(served).mask.tolist() == expected
    assert 0 < sum(expected) < len(expected)


def test_rows_keep_their_split_however_many_columns_are_added(tmp_path):
    first = Week(tmp_path, log(range(300)))
    second = Week(tmp_path, log(range(300), a=str), first)
    third = Week(tmp_path, log(range(300), a=str, b=str), second)
    assert sorted(first.eval) == sorted(second.eval) == sorted(third.eval)
    assert sorted(Week(tmp_path, log(range(300), a=str)).eval) != sorted(first.eval)


def test_an_ignored_column_may_change(tmp_path):
    served = Week(tmp_path, log(range(300), at=lambda _: "monday"), refit=True, ignore="at")
    today = Week(tmp_path, log(range(300), at=lambda _: "friday"), served, ignore="at")
    assert not today.unseen_by(served).mask.any()


def test_eval_rows_that_the_candidate_trains_on_are_not_compared(tmp_path):
    held_out = write(tmp_path, log(range(350, 450)), "eval.csv")
    served = Week(tmp_path, log(range(300)))
    today = Week(tmp_path, log(range(400)), served, eval=held_out)
    assert today.unseen_by(served).mask.tolist() == [x >= 400 for x in today.eval]
    assert Dataset.load(today.examples).repeats.eval_in_train == 50


def test_it_says_when_it_cannot_tell(tmp_path):
    served = Week(tmp_path, log(range(300)))
    dropped = Week(tmp_path, log(range(300), day=None), served)
    assert dropped.unseen_by(served).mask is None
    assert 'have changed ("day")' in dropped.unseen_by(served).doubt
    assert "kept no record" in seen_rows.unseen(served.examples, str(tmp_path)).doubt

    few = log([n % 30 for n in range(300)])
    served = Week(tmp_path, few, eval=write(tmp_path, few, "eval.csv"))
    assert "Most rows have equals" in served.unseen_by(served).doubt
