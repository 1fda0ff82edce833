"""Tells whole numbers that name things, such as managers or postcodes, from quantities.

A quantity resembles its neighbours on the number line, in how often it occurs and in the labels of
its rows. A code does not. Neither does a list price or a school's size, which stand for their
product or school, so labels alone never make a column a code: they only leave it in doubt.
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from tidegate.columns.roles import words_of
from tidegate.columns.values import Floats

Integers = npt.NDArray[np.int64]

# Trees can cut out each of fewer values, and ratings and months have no more.
FEWEST_VALUES = 13
_YEARS = (1700, 2100)
# One value in five ends in 0 or 5 by chance, and one in ten in 9.
_ROUND = 0.5

_NUMBER_WORDS = ("no", "nr", "nbr", "num", "number")
_NAMING_WORDS = {
    *(*_NUMBER_WORDS, "cd", "key", "ref", "fips", "naics", "sic", "mcc"),
    *("manager", "mgr", "dept", "department", "division", "team", "branch", "agent", "vendor"),
    *("supplier", "merchant", "store", "shop", "product", "item", "brand", "category", "type"),
    *("region", "district", "county", "state", "city", "country", "site", "station", "firm"),
    *("occupation", "industry", "route", "flight"),
}
_MEASURING_WORDS = {
    *("age", "year", "years", "yr", "month", "months", "week", "weeks", "day", "days", "hour"),
    *("hours", "minute", "minutes", "time", "n", "count", "total", "of", "per", "size", "price"),
    *("cost", "amount", "income", "salary", "rating", "score", "pixel"),
}

# Neighbours differ by this many standard errors more than chance explains,
_SIGNIFICANT = 4.0
# and by this share of what any two values do, which no smooth curve reaches.
_ROUGH = 0.3
# The median chi-squared of two neighbours' counts, which is 0.45 by chance.
_UNEVEN = 1.5
_LEAST_PAIRS, _LEAST_IN_A_PAIR = 10, 6
# The share of values that are one above the last.
_IN_RUNS = 0.4
_MANY_VALUES = 30


@dataclass(frozen=True)
class Evidence:
    reason: str
    is_sure: bool


def evidence(name: str, numbers: Integers, targets: Floats) -> Evidence | None:
    """That these are codes. `targets` has a row for each: its label's rank, or its class's flag."""
    distinct, groups, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    words = words_of(name)
    if not FEWEST_VALUES <= len(distinct) <= len(numbers) / 2 or _is_measured(words, distinct):
        return None
    is_named = bool(words) and (words[-1] in _NAMING_WORDS or words[-1].endswith(("id", "code")))
    # People round what they estimate, and what they charge. One large shop may be number 10.
    is_round = np.isin((distinct if is_named else numbers) % 10, (0, 5, 9)).mean() >= _ROUND
    if _counts_follow_a_curve(counts) or (is_round and not is_named):
        return None
    by_label, by_count = _labels_are_jagged(groups, targets), _counts_are_uneven(counts)
    unlike = "have unlike labels" if by_label else "are unequally common"
    if is_named and not is_round and (by_label or by_count):
        # With a few values, `grade_num` may as well be a scale, which clients send as numbers.
        is_sure = len(distinct) >= _MANY_VALUES or words[-1] not in _NUMBER_WORDS
        return Evidence(f"named like codes, and neighbouring values {unlike}", is_sure)
    by_count = by_count and not is_round and _are_handed_out(distinct)
    if by_label and by_count:
        return Evidence("codes: neighbouring values differ in frequency and in labels", True)
    if by_label or by_count:
        return Evidence(f"perhaps codes: neighbouring values {unlike}", False)
    return None


def _is_measured(words: list[str], distinct: Integers) -> bool:
    are_years = _YEARS[0] <= distinct[0] and distinct[-1] <= _YEARS[1]
    # `num_products` counts them, and `product_num` names one.
    is_count = bool(words) and words[0].removesuffix("of") in _NUMBER_WORDS
    return bool(are_years or is_count or _MEASURING_WORDS.intersection(words) or distinct[0] < -1)


def _are_handed_out(distinct: Integers) -> bool:
    """In runs, either from the first numbers on or with many digits."""
    in_runs = len(distinct) >= _MANY_VALUES and (np.diff(distinct) == 1).mean() >= _IN_RUNS
    return bool(in_runs and (distinct[2] < 10 or distinct[0] >= 1000))


def _counts_follow_a_curve(counts: Integers) -> bool:
    """By ranks, so that a few heaps, as at 0 or at a limit, do not count."""
    ranks = pd.Series(counts).rank().to_numpy()
    return bool(np.mean(np.diff(ranks) ** 2) / 2 < _ROUGH * ranks.var())


def _counts_are_uneven(counts: Integers) -> bool:
    first, second = counts[:-1], counts[1:]
    chi_squared = ((first - second) ** 2 / (first + second))[first + second >= _LEAST_IN_A_PAIR]
    return bool(len(chi_squared) >= _LEAST_PAIRS and np.median(chi_squared) >= _UNEVEN)


def _labels_are_jagged(groups: Integers, targets: Floats) -> bool:
    """Whether rows of one value share their label more than rows of neighbouring values do."""
    sizes = np.bincount(groups)
    sums = np.column_stack([np.bincount(groups, each) for each in targets.T])
    squares = np.bincount(groups, (targets**2).sum(axis=1))

    def excess(first: Integers, second: Integers) -> Floats:
        """The variance between two values over that of their rows, less its mean by chance."""
        rows, both = sizes[first] + sizes[second], sums[first] + sums[second]
        pooled = (both**2).sum(axis=1) / rows
        apart = sum((sums[each] ** 2).sum(axis=1) / sizes[each] for each in (first, second))
        total = squares[first] + squares[second] - pooled
        judged = (rows > 2) & (total > 1e-9)
        found: Floats = ((rows - 1) * (apart - pooled))[judged] / total[judged] - 1
        return found

    places = np.arange(len(sizes))
    near = excess(places[:-1], places[1:])
    if len(near) < _LEAST_PAIRS:
        return False
    # By chance a term has a variance of at most 2. Each shares a value with two others.
    if near.sum() <= _SIGNIFICANT * (1.5 * min(2, np.mean(near**2)) * len(near)) ** 0.5:
        return False
    steps = np.unique(np.linspace(1, len(sizes) - 1, 12).astype(int))
    far = np.concatenate([excess(places, np.roll(places, step)) for step in steps])
    # Roots, so that one step, or a few very common values, do not decide it.
    near_root, far_root = (np.sqrt(abs(each + 1)).mean() for each in (near, far))
    return bool(near_root**2 - 2 / np.pi >= _ROUGH * (far_root**2 - 2 / np.pi))
