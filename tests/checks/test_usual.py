import numpy as np
import pytest

from tidegate.checks.usual import usual_range
from tidegate.records.backtest import Reading


def readings(values, noise):
    return [Reading(value=value, noise=noise) for value in values]


def test_without_sampling_noise_it_is_the_textbook_interval():
    found = usual_range(readings([1, 2, 3, 4, 5, 6], 0), 0)
    assert found.centre == 3.5
    assert found.reach == pytest.approx(3.365 * (3.5 * 7 / 6) ** 0.5, rel=1e-3)


def test_periods_that_agree_by_luck_do_not_narrow_it_below_sampling_noise():
    assert usual_range(readings([5] * 6, 0.1), 0.1).reach == pytest.approx(0.2326, rel=1e-3)
    assert usual_range(readings([5, 6], 0.1), 0.1) is None


@pytest.mark.parametrize(("between", "before", "now"), [(1, 0.1, 0.1), (0.3, 1, 0.3), (0, 1, 3)])
def test_about_one_value_in_a_hundred_lies_above_it(between, before, now):
    random, above = np.random.default_rng(0), 0
    for _ in range(1500):
        earlier = readings(random.normal(0, np.hypot(between, before), 8), before)
        above += random.normal(0, np.hypot(between, now)) > usual_range(earlier, now).high
    assert 3 <= above <= 40
