"""A column in doubt between numbers and codes is broken only if it is so as either."""

import numpy as np
import pytest

from tests.components import made_up
from tidegate.checks import column_faults
from tidegate.checks.history import DataHistory, PastRun
from tidegate.checks.review import Review, Rules
from tidegate.columns.profiles import profiles
from tidegate.config import Drift
from tidegate.records.dataset import Column, Dataset, DateSpan

NUMBER = Column(name="unit", type="number")
IN_DOUBT = Column(name="unit", type="number", also="category")
ROWS = 2000


def units(first, seed):
    """Sixty, of unequal sizes."""
    sizes = np.random.default_rng(0).uniform(1, 3, 60)
    return first + np.random.default_rng(seed).choice(60, ROWS, p=sizes / sizes.sum()).astype(float)


def profiled(values):
    return profiles(made_up.statistics({"unit": values}))


def faults(column, before, now):
    """What `predict`, a later run and a first run on dated rows say."""
    old, new = (profiled(values)["unit"].outline() for values in (before, now))
    found = [column_faults.input_fault(column, new, [old], exempt=False)]
    dates = DateSpan.model_construct(column="day")
    dataset = Dataset(kind="table", label="y", columns=(column,), counts={}, dates=dates)
    run = PastRun.model_construct(splits={"train": {"unit": old}, "eval": {"unit": new}})
    for by_design in (False, True):
        review = Review(None)
        rules = Rules(
            schema_path="", drift=Drift(columns={"y": "off"}), held_out_by_design=by_design
        )
        column_faults.check(review, dataset, profiled(before), (), run, DataHistory(), rules)
        found += [problem.sentence for problem in review.problems] or [None]
    return found


def some(share, change):
    return lambda values: np.where(np.arange(ROWS) < share * ROWS, change(values), values)


SOUND = {
    "one new store": (1, some(0.1, lambda v: 9001)),
    "a few new stores": (1, some(0.3, lambda v: 9001 + v % 8)),
    "round numbers": (1, some(0.3, lambda v: 1000 + 1000 * (v % 4))),
    "only new stores": (1, lambda v: 9001 + v % 20),
    "a second block": (1001, lambda v: v + 8000),
    "shorter numbers": (9001, some(0.3, lambda v: 1 + v % 10)),
    "twice as many": (1, lambda v: 2 * v - np.arange(ROWS) % 2),
}


@pytest.mark.parametrize("case", SOUND)
def test_new_codes_are_no_fault(case):
    first, change = SOUND[case]
    before, now = units(first, 1), change(units(first, 2))
    assert any(faults(NUMBER, before, now))
    assert faults(IN_DOUBT, before, now) == [None] * 3


def test_the_rows_of_store_0_are_not_filled_with_zeros():
    before, now = units(0, 1), np.zeros(50)
    assert "filled with zeros" in faults(NUMBER, before, now)[0]
    assert faults(IN_DOUBT, before, now)[0] is None


BROKEN = {
    "cents": (1, lambda v: v * 100, "other units"),
    "months": (1, lambda v: v * 12, "other units"),
    "fractions": (1, lambda v: v / 12, "other units"),
    "rounded": (101, lambda v: np.rint(v * 7.8), "other units"),
    "rounded down": (1001, lambda v: v // 10, "other units"),
    "a part in cents": (1, some(0.3, lambda v: v * 100), "other units"),
    "a placeholder": (1, some(0.2, lambda v: -999), "other sign"),
    "zeros": (1, some(0.3, lambda v: 0), "filled with zeros"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_what_no_codes_would_do_is_still_a_fault(case):
    first, change, said = BROKEN[case]
    before, now = units(first, 1), change(units(first, 2))
    found = faults(IN_DOUBT, before, now)
    assert found == faults(NUMBER, before, now)
    assert said in found[0] and said in found[1]


def test_fractions_that_are_also_a_category_are_checked_as_numbers():
    before, now = units(0.99, 1), some(0.05, lambda v: 9001)(units(1, 2))
    assert "9,001" in faults(IN_DOUBT, before, now)[0]
