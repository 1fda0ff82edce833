"""How far one column alone gives the label away, as one filled in after the outcome does."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from sklearn.tree import DecisionTreeClassifier

from tidegate.components.tables.inference import quantity_leaks
from tidegate.sources.formats.layout import Integers

# The label itself with 2% of noise has a mean recall of 0.98.
_NEAR_COPY = 0.967
# Values that no other class has, in this share of one class. Nine in ten, less a sample's noise.
_MOST_OF_A_CLASS, _PURE = 0.78, 0.99
_LEAST_ROWS, _MOST_CLASSES = 10, 50
_MOST_VALUES, _LEAST_REPEATS = 1000, 3
_MOSTLY_ZERO = 0.5
_MISSING, _OTHER, _COMMONEST = range(3)


class Leak(NamedTuple):
    strength: float
    """The mean recall of the classes from this column alone, scaled so that chance is 0. For a
    quantity, a correlation."""
    gives_away: bool
    """An honest column can be this strong too. What marks a leak is that it is new."""


def measure(column: pa.Array, label: npt.NDArray[Any]) -> Leak:
    """`column` holds numbers or strings, and null where a value is missing.

    `label` holds the numbers of classes as integers, or a quantity as floats.
    """
    if not len(label):
        return Leak(0.0, False)
    return _of_quantity(column, label) if label.dtype.kind == "f" else _of_classes(column, label)


def _of_quantity(column: pa.Array, label: npt.NDArray[np.float64]) -> Leak:
    strength = quantity_leaks.correlation(_values(column), label)
    codes = column.dictionary_encode().indices.fill_null(-1).to_numpy()
    is_made_of_it = quantity_leaks.is_banding(codes, label)
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        strength = max(strength, quantity_leaks.rank_correlation(numbers, label))
        is_made_of_it |= quantity_leaks.is_copy(numbers, label)
    # An amount that is mostly nothing, as a claim is, has two classes in it. A zero elsewhere,
    # such as a shop that was shut, may well explain a few zeros.
    if (label == 0).mean() >= _MOSTLY_ZERO:
        is_made_of_it |= _of_classes(column, (label != 0).astype(np.int64)).gives_away
    return Leak(1.0 if is_made_of_it else strength, is_made_of_it)


def _of_classes(column: pa.Array, classes: Integers) -> Leak:
    sizes = np.bincount(classes)
    judged = [c for c in np.argsort(-sizes)[:_MOST_CLASSES] if sizes[c] >= _LEAST_ROWS]
    if len(judged) < 2:
        return Leak(0.0, False)

    def table(groups: Integers) -> npt.NDArray[np.float64]:
        counts = np.zeros((groups.max() + 1, len(sizes)))
        np.add.at(counts, (groups, classes), 1)
        return counts[:, judged]

    by_value = _values(column)
    recall = _mean_recall(table(by_value))
    marks = [np.minimum(by_value, _OTHER)]
    if pa.types.is_floating(column.type):
        recall = max(recall, _mean_recall(table(_ranges(column, classes, len(judged) + 1))))
        # Any strong measurement has ranges that one class has alone. Only its gaps and its
        # commonest value, such as a refund of 0, tell of how it was filled in.
        by_value = np.where(by_value > _COMMONEST, _OTHER, by_value)
    # Among many classes, it is usual for one to have a value of its own.
    marks += [by_value] if len(judged) == 2 else []
    strength = max(0.0, (recall * len(judged) - 1) / (len(judged) - 1))
    if (marked := max(_marked_share(table(groups)) for groups in marks)) >= _MOST_OF_A_CLASS:
        return Leak(max(strength, marked), True)
    return Leak(strength, recall >= _NEAR_COPY)


def _values(column: pa.Array) -> Integers:
    """A group for the gaps, one for all rare values, and then one for each, commonest first."""
    codes = column.dictionary_encode().indices.fill_null(-1).to_numpy()
    counts = np.bincount(codes[codes >= 0])
    common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    common = common[counts[common] >= _LEAST_REPEATS]
    groups = np.append(np.full(len(counts), _OTHER), _MISSING)
    groups[common] = _COMMONEST + np.arange(len(common))
    found: Integers = groups[codes]
    return found


def _ranges(column: pa.Array, classes: Integers, count: int) -> Integers:
    """A group for the gaps, and the `count` ranges that tell the classes apart best."""
    numbers = column.to_numpy(zero_copy_only=False)
    groups = np.full(len(numbers), _MISSING)
    if (present := np.abs(numbers) <= np.finfo(np.float32).max).any():
        weights = 1 / np.bincount(classes)[classes]
        tree = DecisionTreeClassifier(max_leaf_nodes=count, random_state=0)
        tree.fit(numbers[present, None], classes[present], weights[present])
        groups[present] = 1 + tree.apply(numbers[present, None])
    return groups


def _mean_recall(counts: npt.NDArray[np.float64]) -> float:
    """Each row is told from the others of its group, so that an identifier scores nothing."""
    sizes = counts.sum(axis=0)
    shares = counts / sizes
    second, first = np.sort(shares, axis=1)[:, -2:].T[:, :, None]
    is_right = (counts - 1) / sizes > np.where(shares == first, second, first)
    return float((shares * is_right).sum(axis=0).mean())


def _marked_share(counts: npt.NDArray[np.float64]) -> float:
    """The largest share of a class that lies in groups which the other classes all but lack."""
    sizes, totals = counts.sum(axis=0), counts.sum(axis=1, keepdims=True)
    own, others = counts / sizes, (totals - counts) / (sizes.sum() - sizes)
    # A small group lacks a rare class by chance.
    expected = totals * (1 - sizes / sizes.sum())
    is_pure = (own >= _PURE * (own + others)) & (expected >= _LEAST_REPEATS)
    return float((own * is_pure).sum(axis=0).max())
