"""How far one column alone gives away the class, as one filled in after the outcome does."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.targets.base import Leak

Integers = npt.NDArray[np.int64]

# The label itself with 2% of noise has a mean recall of 0.98.
_NEAR_COPY = 0.967
# Values that no other class has, in this share of one class. Nine in ten, less a sample's noise.
_MOST_OF_A_CLASS, _PURE = 0.78, 0.99
_LEAST_ROWS, _MOST_CLASSES = 10, 50
_MOST_VALUES, _LEAST_REPEATS = 1000, 3
_MISSING, _OTHER, _COMMONEST = range(3)


def class_leak(column: pa.Array, classes: Integers) -> Leak:
    """`classes` are numbered from 0."""
    sizes = np.bincount(classes)
    judged = [c for c in np.argsort(-sizes)[:_MOST_CLASSES] if sizes[c] >= _LEAST_ROWS]
    if len(judged) < 2:
        return Leak(0.0, False)

    def table(groups: Integers) -> npt.NDArray[np.float64]:
        counts = np.zeros((groups.max() + 1, len(sizes)))
        np.add.at(counts, (groups, classes), 1)
        return counts[:, judged]

    by_value = value_groups(column)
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


def value_groups(column: pa.Array) -> Integers:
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
