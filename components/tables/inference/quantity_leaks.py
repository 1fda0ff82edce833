"""How far other columns give away a label that is a quantity.

Honest columns correlate closely with a quantity, as yesterday's price does with today's. So only
one that was plainly made from the label counts as giving it away.
"""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
import pandas as pd

from tidegate.sources.formats.layout import Integers

Floats = npt.NDArray[np.float64]

SUSPECT = 0.99
"""A correlation from which a column is worth a second look."""

_COPY, _EQUAL = 0.9999, 0.9
_MOST_BANDS, _LEAST_ROWS = 20, 30
# Of the label's deviation: what rounding leaves over of a sum, and the least part that counts.
_ROUNDING, _LEAST_PART, _MOST_TERMS, _MOST_COLUMNS = 1e-3, 0.01, 5, 200


def correlation(groups: Integers, label: Floats) -> float:
    """Of the label's rank with the mean rank of the other rows of its group."""
    ranks = _ranks(label)
    others = np.bincount(groups)[groups] - 1
    told = (np.bincount(groups, ranks)[groups] - ranks) / np.maximum(others, 1)
    return max(_cosine(told, ranks), 0)


def rank_correlation(numbers: Floats, label: Floats) -> float:
    """Spearman's, without its sign. Where the column is empty it tells nothing."""
    present = np.isfinite(numbers)
    if present.sum() < _LEAST_ROWS:
        return 0
    return abs(_cosine(_ranks(numbers[present]), _ranks(label[present]))) * present.mean() ** 0.5


def is_copy(numbers: Floats, label: Floats) -> bool:
    """In any unit or as a logarithm, or else exactly but for a few rows."""
    present = np.isfinite(numbers)
    distinct, counts = np.unique(label, return_counts=True)
    # Two columns that are mostly zero agree for no reason.
    telling = present & (label != distinct[counts.argmax()])
    if telling.sum() < _LEAST_ROWS or present.mean() < 0.5:
        return False
    is_equal = (numbers == label)[telling].mean() >= _EQUAL
    return bool(is_equal or rank_correlation(numbers[present], label[present]) >= _COPY)


def is_banding(codes: Integers, label: Floats) -> bool:
    """Whether the values are ranges of the label that meet, such as "late" or "under $100".

    Groups that lie far apart, as the prices of plans do, are no such thing.
    """
    ranges = pd.Series(label).groupby(codes).agg(["min", "max", "size"]).sort_values("min")
    distinct = np.unique(label)
    if not 2 <= len(ranges) <= min(_MOST_BANDS, len(distinct) / 3):
        return False
    gaps = ranges["min"].to_numpy()[1:] - ranges["max"].to_numpy()[:-1]
    room = max(0.05 * label.std(), 1.5 * np.median(np.diff(distinct)))
    is_sizeable = ranges["size"].nlargest(2).min() >= _LEAST_ROWS
    # A band of one value is often its cause: a shop that is shut sells nothing.
    are_ranges = (ranges["max"] > ranges["min"]).sum() >= 2
    return bool(is_sizeable and are_ranges and gaps.min() >= 0 and np.median(gaps) <= room)


def terms(columns: Mapping[str, Floats], label: Floats) -> list[str]:
    """The few columns of which the label is an exact weighted sum, as a total is of its parts."""
    names = [name for name, each in columns.items() if np.isfinite(each).mean() >= 0.95]
    if not 2 <= len(names) <= _MOST_COLUMNS:
        return []
    table = np.column_stack([label, *(columns[name] for name in names)])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < max(_LEAST_ROWS, 3 * len(names)) or not table[:, 0].std():
        return []
    table = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), np.finfo(float).tiny)
    weights = np.linalg.lstsq(table[:, 1:], table[:, 0], rcond=None)[0]
    parts = [name for name, w in zip(names, weights, strict=True) if abs(w) >= _LEAST_PART]
    is_exact = (table[:, 1:] @ weights - table[:, 0]).std() <= _ROUNDING
    return parts if is_exact and 2 <= len(parts) <= _MOST_TERMS else []


def _ranks(values: Floats) -> Floats:
    """Around 0. Equal values share one."""
    ranks: Floats = pd.Series(values).rank().to_numpy() - (len(values) + 1) / 2
    return ranks


def _cosine(one: Floats, other: Floats) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))
