import numpy as np
import pyarrow as pa
import pytest

from tidegate.defaults.table_split import date_of_events

N = np.arange(1200)
RNG = np.random.default_rng(0)


def is_log(name, text, label):
    return date_of_events({name: text}, label) == name


def spelt(days, form="%Y-%m-%d"):
    return pa.array(f"{day:{form}}" for day in (np.datetime64("2024-01-01") + days).tolist())


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        pytest.param(N // 40, True, id="oldest first"),
        pytest.param(N[::-1] // 40, True, id="newest first"),
        pytest.param(N % 60, True, id="shop after shop"),
        pytest.param(N // 300 * 7 + RNG.integers(0, 7, 1200), True, id="shuffled weeks"),
        pytest.param(RNG.integers(0, 900, 1200), False, id="no order"),
        pytest.param(RNG.integers(0, 900, 60).repeat(20), False, id="a date for each customer"),
        pytest.param(N // 400, False, id="three dates"),
    ],
)
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%m/%d/%Y"])
def test_a_date_that_the_rows_follow_outranks_one_in_no_order(days, form, expected):
    columns = {"sent": spelt(N * 7 % 900 * 13 % 900), "when": spelt(days, form)}
    assert date_of_events(columns, N % 2) == ("when" if expected else "sent")


@pytest.mark.parametrize(
    ("name", "expected"), [("sold", True), ("last_login", False), ("EndDate", False)]
)
def test_a_shuffled_date_makes_a_log_unless_it_is_named_for_a_state(name, expected):
    assert is_log(name, spelt(RNG.integers(0, 900, 1200)), N % 2) == expected
    assert is_log(name, spelt(N // 40), N % 2)


def test_dates_in_order_that_cannot_test_a_model():
    assert not is_log("SignUpDate", spelt(N), N % 2)
    assert not is_log("when", spelt(N), N // 600)
    assert not is_log("when", pa.array([*spelt(N[:900]).to_pylist(), *[""] * 300]), N % 2)
