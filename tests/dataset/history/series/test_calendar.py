"""Periods against pandas' calendar, and seasons against series that have them or do not."""

import numpy as np
import pandas as pd
import pytest

from tidegate.dataset.history.series import periods, seasons
from tidegate.dataset.history.series.periods import Grid


@pytest.mark.parametrize(
    ("frequency", "period", "cycles"),
    [
        ("15min", "15min", [96, 672]),
        ("H", "1h", [24, 168]),
        ("D", "1d", [7, 364]),
        ("B", "weekday", [5, 260]),
        ("W-FRI", "1w", [52]),
        ("4W", "4w", [13]),
        ("MS", "1mo", [12]),
        ("M", "1mo", [12]),
        (pd.DateOffset(months=1), "1mo", [12]),
        ("Q", "3mo", [4]),
        ("QS-FEB", "3mo", [4]),
        ("AS", "12mo", []),
    ],
)
def test_a_period_is_found_and_goes_on_as_in_pandas(frequency, period, cycles):
    times = pd.date_range("1968-02-28", periods=60, freq=frequency).asi8 // 10**9
    given = np.delete(times[:40], [5, 17, 18])
    assert periods.likeliest(given, np.diff(given)) == period
    grid = Grid.through(period, given)
    assert list(grid.time(grid.number(given[:1]) + np.arange(60))) == list(times)
    assert grid.cycles == cycles and not grid.holds(times + 60).any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("present", [[], [7], [364], [7, 364]])
def test_only_the_cycles_that_series_follow_are_seasons(seed, present):
    random, days = np.random.default_rng(seed), np.arange(1100)
    series = random.normal(size=(30, 1100)) + random.normal(0, 0.05, (30, 1100)).cumsum(axis=1)
    for length in present:
        series += np.sin(2 * np.pi * (days / length + random.random((30, 1))))
    series[random.random(series.shape) < 0.05] = np.nan
    assert seasons.found_in(series, [7, 364]) == present
