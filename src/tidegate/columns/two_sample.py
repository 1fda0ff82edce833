"""Two-sample tests, computed from summaries of the samples.

A distance is the share of rows that would have to move for the samples to agree.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tidegate.columns.values import Floats
from tidegate.records.findings import Aspect
from tidegate.wording import percent

# Percentiles have a rank error of 0.01, and so has the sketch that they come from.
_PERCENTILE_ERROR = 0.02
_LEAST_EXPECTED_COUNT = 5
# A few values that happen to be equal do not show that a column never varies.
_LEAST_LOG_SPREAD = 0.5


class Outcome(NamedTuple):
    distance: float
    p_value: float


class Difference(NamedTuple):
    """The test of one aspect of a column, with a description of each sample."""

    aspect: Aspect
    old: str
    new: str
    outcome: Outcome


class Percentiles(NamedTuple):
    values: Floats
    shares: Floats
    """The share of the sample up to and including each value."""
    size: int

    def share_up_to(self, points: Floats) -> Floats:
        return np.append(0, self.shares)[np.searchsorted(self.values, points, side="right")]

    def value_at(self, share: float) -> float:
        return float(self.values[np.searchsorted(self.shares, share)])


def kolmogorov_smirnov(old: Percentiles, new: Percentiles) -> Outcome:
    points = np.union1d(old.values, new.values)
    distance = float(np.abs(old.share_up_to(points) - new.share_up_to(points)).max())
    certain = max(distance - _PERCENTILE_ERROR, 0)
    size = old.size * new.size / (old.size + new.size)
    return Outcome(distance, min(1, 2 * math.exp(-2 * size * certain**2)))


def rescaled(old: Percentiles, new: Percentiles) -> float | None:
    """The p-value of a t-test on the logs of non-zero values, if they differ tenfold or more.

    A rank test cannot detect a change of unit from a handful of values, but this can.
    """
    if min(old.size, new.size) < 4:
        return None
    means, squares = [], 0.0
    for side in (old, new):
        logs, weights = np.log(np.abs(side.values)), np.diff(side.shares, prepend=0)
        means.append(weights @ logs)
        squares += side.size * weights @ (logs - means[-1]) ** 2
    if (gap := abs(means[0] - means[1])) < math.log(10):
        return None
    freedom = old.size + new.size - 2
    spread = max(math.sqrt(squares / freedom), _LEAST_LOG_SPREAD)
    statistic = gap / spread / math.sqrt(1 / old.size + 1 / new.size)
    return 2 * float(_stats().t.sf(statistic, freedom))


def fisher(old: int, old_size: int, new: int, new_size: int) -> Outcome:
    """Fisher's exact test of two shares, as twice the nearer tail."""
    change = new / new_size - old / old_size
    table = [[old, old_size - old], [new, new_size - new]]
    tail = _stats().fisher_exact(table, "less" if change > 0 else "greater").pvalue
    return Outcome(abs(change), min(1, 2 * float(tail)))


def chi_squared(old: Floats, new: Floats) -> Outcome | None:
    """Pearson's test of counts by value, or None if there are too few rows to make two cells.

    The distance is the total variation less its expected value under the null hypothesis: with
    many categories, two samples of one distribution are far apart too.
    """
    old_size, new_size = old.sum(), new.sum()
    least = _LEAST_EXPECTED_COUNT * (old_size + new_size) / min(old_size, new_size)
    cells = _cells(old + new, least)
    if cells.max() == 0:
        return None
    old, new = (np.bincount(cells, counts).astype(float) for counts in (old, new))
    gaps = np.abs(old / old_size - new / new_size)
    shares = (old + new) / (old_size + new_size)
    scale = 1 / old_size + 1 / new_size
    by_chance = np.sqrt(2 / math.pi * scale * shares * (1 - shares))
    distance = max(float(gaps.sum() - by_chance.sum()) / 2, 0)
    return Outcome(distance, float(_stats().chi2_contingency([old, new], correction=False).pvalue))


def beyond_usual(today: float, earlier: Sequence[float], slack: float) -> float:
    """How far a figure lies above its earlier range, or below it if negative.

    The range is first widened on each side by `slack` times its width.
    """
    low, high = min(earlier), max(earlier)
    room = slack * (high - low)
    return max(today - high - room, 0) + min(today - low + room, 0)


def compare_shares(aspect: Aspect, old: int, old_size: int, new: int, new_size: int) -> Difference:
    outcome = fisher(old, old_size, new, new_size)
    if aspect == "missing" and (old == old_size) != (new == new_size):
        # However few the other values were, losing them all leaves a model nothing to read.
        outcome = outcome._replace(distance=1)
    before, after = percent(old / old_size), percent(new / new_size)
    return Difference(aspect, f"{before} {aspect}", f"{after} {aspect}", outcome)


def _stats() -> Any:
    """Imported lazily: it takes a third of a second, and most commands run no test."""
    from scipy import stats

    return stats


def _cells(counts: Floats, least: float) -> npt.NDArray[np.intp]:
    """Assigns values to cells: one for each common value, and one for each run of rare ones."""
    common = counts >= least
    cells = np.where(common, np.cumsum(common) - 1, 0)
    cell, filled = int(common.sum()), 0.0
    for index in np.flatnonzero(~common):
        cells[index] = cell
        filled += counts[index]
        if filled >= least:
            cell, filled = cell + 1, 0.0
    # The remainder is too small for a cell, so it joins the last one.
    return np.minimum(cells, max(cell - 1, 0))
