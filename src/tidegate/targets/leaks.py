"""Detects label leakage: columns that reveal the label, such as one filled in after the outcome.

In regression, legitimate columns can correlate closely with the label, as yesterday's price does
with today's. So only a column that was evidently derived from the label counts as a leak.
"""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.targets.answers import Floats
from tidegate.targets.base import Leak

Integers = npt.NDArray[np.int64]

# The label itself with 2% of noise has a mean recall of 0.98.
_NEAR_COPY = 0.967
# Values that no other class has, in this share of one class. Nine in ten, less a sample's noise.
_MOST_OF_A_CLASS, _PURE = 0.78, 0.99
_LEAST_IN_A_CLASS, _MOST_CLASSES = 10, 50
_MOST_VALUES, _LEAST_REPEATS = 1000, 3
_MISSING, _OTHER, _COMMONEST = range(3)


_MOSTLY_ZERO = 0.5
# A copy of a numeric label has this rank correlation with it, or equals it in this share of rows.
_COPY, _EQUAL = 0.9999, 0.9
_MOST_BANDS, _LEAST_ROWS = 20, 30
# `_ROUNDING` and `_LEAST_PART` are shares of the label's standard deviation: the largest residual
# of an exact sum, and the smallest term that counts.
_ROUNDING, _LEAST_PART, _MOST_TERMS, _MOST_COLUMNS = 1e-3, 0.01, 5, 200


def class_leak(column: pa.Array, classes: Integers) -> Leak:
    """`classes` are numbered from 0."""
    sizes = np.bincount(classes)
    judged = [c for c in np.argsort(-sizes)[:_MOST_CLASSES] if sizes[c] >= _LEAST_IN_A_CLASS]
    if len(judged) < 2:
        return Leak(0.0, False)

    def table(groups: Integers) -> npt.NDArray[np.float64]:
        counts = np.zeros((groups.max() + 1, len(sizes)))
        np.add.at(counts, (groups, classes), 1)
        return counts[:, judged]

    by_value = value_groups(column)
    recall = _mean_recall(table(by_value))
    groupings = [np.minimum(by_value, _OTHER)]
    if pa.types.is_floating(column.type):
        recall = max(recall, _mean_recall(table(_ranges(column, classes, len(judged) + 1))))
        # Any strong measurement has ranges that one class has alone. Only its nulls and its
        # commonest value, such as a refund of 0, show how it was filled in.
        by_value = np.where(by_value > _COMMONEST, _OTHER, by_value)
    # Among many classes, it is usual for one to have a value of its own.
    groupings += [by_value] if len(judged) == 2 else []
    strength = max(0.0, (recall * len(judged) - 1) / (len(judged) - 1))
    purity = max(_pure_group_share(table(groups)) for groups in groupings)
    if purity >= _MOST_OF_A_CLASS:
        return Leak(max(strength, purity), True)
    return Leak(strength, recall >= _NEAR_COPY)


def regression_leak(column: pa.Array, label: Floats) -> Leak:
    if not len(label):
        return Leak(0.0, False)
    strength = _group_correlation(value_groups(column), label)
    codes = column.dictionary_encode().indices.fill_null(-1).to_numpy()
    is_derived = _is_banding(codes, label)
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        strength = max(strength, _spearman(numbers, label))
        is_derived |= _is_copy(numbers, label)
    # An amount that is mostly nothing, as a claim is, has two classes in it. A zero elsewhere,
    # such as a shop that was shut, may well explain a few zeros.
    if (label == 0).mean() >= _MOSTLY_ZERO:
        is_derived |= class_leak(column, (label != 0).astype(np.int64)).gives_away
    return Leak(1.0 if is_derived else strength, is_derived)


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


def value_groups(column: pa.Array) -> Integers:
    """A group for nulls, one for all rare values, and then one for each, commonest first."""
    codes = column.dictionary_encode().indices.fill_null(-1).to_numpy()
    counts = np.bincount(codes[codes >= 0])
    common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    common = common[counts[common] >= _LEAST_REPEATS]
    groups = np.append(np.full(len(counts), _OTHER), _MISSING)
    groups[common] = _COMMONEST + np.arange(len(common))
    found: Integers = groups[codes]
    return found


def _ranges(column: pa.Array, classes: Integers, count: int) -> Integers:
    """A group for nulls, and the `count` ranges that tell the classes apart best."""
    # Only `init` and the data check measure leaks, so nothing else should wait for this import.
    from sklearn.tree import DecisionTreeClassifier

    numbers = column.to_numpy(zero_copy_only=False)
    groups = np.full(len(numbers), _MISSING)
    if (present := np.abs(numbers) <= np.finfo(np.float32).max).any():
        weights = 1 / np.bincount(classes)[classes]
        tree = DecisionTreeClassifier(max_leaf_nodes=count, random_state=0)
        tree.fit(numbers[present, None], classes[present], weights[present])
        groups[present] = 1 + tree.apply(numbers[present, None])
    return groups


def _mean_recall(counts: npt.NDArray[np.float64]) -> float:
    """The leave-one-out mean recall of predicting by group, so an identifier scores 0."""
    sizes = counts.sum(axis=0)
    shares = counts / sizes
    second, first = np.sort(shares, axis=1)[:, -2:].T[:, :, None]
    is_right = (counts - 1) / sizes > np.where(shares == first, second, first)
    return float((shares * is_right).sum(axis=0).mean())


def _pure_group_share(counts: npt.NDArray[np.float64]) -> float:
    """The largest share of a class that lies in groups which the other classes all but lack."""
    sizes, totals = counts.sum(axis=0), counts.sum(axis=1, keepdims=True)
    own, others = counts / sizes, (totals - counts) / (sizes.sum() - sizes)
    # A small group lacks a rare class by chance.
    expected = totals * (1 - sizes / sizes.sum())
    is_pure = (own >= _PURE * (own + others)) & (expected >= _LEAST_REPEATS)
    return float((own * is_pure).sum(axis=0).max())


def _group_correlation(groups: Integers, label: Floats) -> float:
    """The correlation of the label's rank with the mean rank of the other rows of its group."""
    ranks = _ranks(label)
    others = np.bincount(groups)[groups] - 1
    predicted = (np.bincount(groups, ranks)[groups] - ranks) / np.maximum(others, 1)
    return max(_cosine(predicted, ranks), 0)


def _spearman(numbers: Floats, label: Floats) -> float:
    """The rank correlation, without its sign. Where the column is empty it tells nothing."""
    present = np.isfinite(numbers)
    if present.sum() < _LEAST_ROWS:
        return 0
    return abs(_cosine(_ranks(numbers[present]), _ranks(label[present]))) * present.mean() ** 0.5


def _is_copy(numbers: Floats, label: Floats) -> bool:
    """Whether it is a monotonic function of the label, or equals it in nearly all rows."""
    present = np.isfinite(numbers)
    distinct, counts = np.unique(label, return_counts=True)
    # Two columns that are mostly zero agree for no reason.
    informative = present & (label != distinct[counts.argmax()])
    if informative.sum() < _LEAST_ROWS or present.mean() < 0.5:
        return False
    is_equal = (numbers == label)[informative].mean() >= _EQUAL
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


def _ranks(values: Floats) -> Floats:
    """Ranks centred on 0, with ties averaged."""
    import pandas as pd

    ranks: Floats = pd.Series(values).rank().to_numpy() - (len(values) + 1) / 2
    return ranks


def _cosine(one: Floats, other: Floats) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))
