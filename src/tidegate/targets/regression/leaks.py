"""How far other columns give away the label of a regression.

Honest columns correlate closely with a label, as yesterday's price does with today's. So only
one that was plainly made from the label counts as giving it away.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tidegate.targets.answers import Floats
from tidegate.targets.base import Leak
from tidegate.targets.classification.leaks import Integers, class_leak, value_groups

_MOSTLY_ZERO = 0.5
_COPY, _EQUAL = 0.9999, 0.9
_MOST_BANDS, _LEAST_ROWS = 20, 30
# Of the label's deviation: what rounding leaves over of a sum, and the least part that counts.
_ROUNDING, _LEAST_PART, _MOST_TERMS, _MOST_COLUMNS = 1e-3, 0.01, 5, 200


def regression_leak(column: pa.Array, label: Floats) -> Leak:
    if not len(label):
        return Leak(0.0, False)
    strength = _group_correlation(value_groups(column), label)
    codes = column.dictionary_encode().indices.fill_null(-1).to_numpy()
    is_made_of_it = _is_banding(codes, label)
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        strength = max(strength, _spearman(numbers, label))
        is_made_of_it |= _is_copy(numbers, label)
    # An amount that is mostly nothing, as a claim is, has two classes in it. A zero elsewhere,
    # such as a shop that was shut, may well explain a few zeros.
    if (label == 0).mean() >= _MOSTLY_ZERO:
        is_made_of_it |= class_leak(column, (label != 0).astype(np.int64)).gives_away
    return Leak(1.0 if is_made_of_it else strength, is_made_of_it)


def _group_correlation(groups: Integers, label: Floats) -> float:
    """Of the label's rank with the mean rank of the other rows of its group."""
    ranks = _ranks(label)
    others = np.bincount(groups)[groups] - 1
    told = (np.bincount(groups, ranks)[groups] - ranks) / np.maximum(others, 1)
    return max(_cosine(told, ranks), 0)


def _spearman(numbers: Floats, label: Floats) -> float:
    """The rank correlation, without its sign. Where the column is empty it tells nothing."""
    present = np.isfinite(numbers)
    if present.sum() < _LEAST_ROWS:
        return 0
    return abs(_cosine(_ranks(numbers[present]), _ranks(label[present]))) * present.mean() ** 0.5


def _is_copy(numbers: Floats, label: Floats) -> bool:
    """In any unit or as a logarithm, or else exactly but for a few rows."""
    present = np.isfinite(numbers)
    distinct, counts = np.unique(label, return_counts=True)
    # Two columns that are mostly zero agree for no reason.
    telling = present & (label != distinct[counts.argmax()])
    if telling.sum() < _LEAST_ROWS or present.mean() < 0.5:
        return False
    is_equal = (numbers == label)[telling].mean() >= _EQUAL
    return bool(is_equal or _spearman(numbers[present], label[present]) >= _COPY)


def _is_banding(codes: Integers, label: Floats) -> bool:
    """Whether the values are ranges of the label that meet, such as "late" or "under $100".

    Groups that lie far apart, as the prices of plans do, are no such thing.
    """
    # Only `init` and the data check measure leaks, so nothing else should wait for this import.
    import pandas as pd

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


def summed_columns(columns: Mapping[str, pa.Array], label: Floats) -> list[str]:
    """The few columns of which the label is an exact weighted sum, as a total is of its parts."""
    numbers = {
        name: column.to_numpy(zero_copy_only=False)
        for name, column in columns.items()
        if pa.types.is_floating(column.type)
    }
    names = [name for name, each in numbers.items() if np.isfinite(each).mean() >= 0.95]
    if not 2 <= len(names) <= _MOST_COLUMNS:
        return []
    table = np.column_stack([label, *(numbers[name] for name in names)])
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
    import pandas as pd

    ranks: Floats = pd.Series(values).rank().to_numpy() - (len(values) + 1) / 2
    return ranks


def _cosine(one: Floats, other: Floats) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))
