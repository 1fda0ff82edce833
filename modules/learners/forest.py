"""LightGBM's trees as standard TensorFlow ops.

A set of rows is held as bits, 64 rows to a word. The rows that take a branch are those that reach
its split and fall on its side, so one AND moves 64 rows down a level. The graph does that for all
trees at once, and then looks up one value for each row and tree.

The sets that it adds up never overlap, so their sum is their union, for which TensorFlow has no op.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import lightgbm
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.targets.answers import Indices

# A parent is the branch above: twice the index of its split, plus 1 on the right. A root's is -1.
_SPLIT = np.dtype(
    [
        ("parent", np.int32),
        ("column", np.int32),
        ("threshold", np.float32),  # Numbers at or below it go left. NaN for a split of categories.
        ("missing_go_left", np.bool_),
        ("categories", object),  # A bitset, as bytes. These go left, and all else right.
    ]
)
_LEAF = np.dtype(
    [("parent", np.int32), ("tree", np.int32), ("output", np.int32), ("value", np.float32)]
)
# So many rows, and rows times trees, stay in the processor's cache and bound a batch's memory.
_ROWS_AT_ONCE, _LOOKUPS_AT_ONCE = 512, 500_000
_WORD_OF_ROW = np.arange(_ROWS_AT_ONCE, dtype=np.int32) // 64
# In the order that `_slots` gives back.
_BIT_OF_ROW = np.resize(1 << np.arange(64, dtype=np.int64).reshape(8, 8).T, _ROWS_AT_ONCE)
# How LightGBM spells infinity.
_INFINITE = 1e300
# In LightGBM's `decision_type`.
_IS_CATEGORICAL, _DEFAULT_IS_LEFT, _HAD_MISSING = 1, 2, 8
# Looking a value up takes about as long as so many more leaves in its group.
_LOOKUP_COST = 64


@dataclasses.dataclass(frozen=True)
class Forest:
    splits: npt.NDArray[Any]
    leaf_nodes: npt.NDArray[Any]
    """In the order of their trees."""
    bias: npt.NDArray[np.float64]
    """For each output, the sum of the trees that have no split."""

    @classmethod
    def of(cls, booster: lightgbm.Booster, rounds: int, columns: Sequence[int]) -> "Forest":
        """`columns` says where each of the booster's columns will be in the matrix to score."""
        # The text holds arrays. `dump_model` gives an object for each node, and is far slower.
        text, outputs = booster.model_to_string(rounds), booster.num_model_per_iteration()
        sizes = _field(text, "num_leaves")
        leaves = np.zeros(sizes.sum(), _LEAF)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        leaves["tree"], leaves["output"] = owners, owners % outputs
        leaves["value"] = values = _field(text, "leaf_value", np.float64)

        splits, tree = _splits(text, columns), np.repeat(np.arange(len(sizes)), sizes - 1)
        first_leaf = (np.cumsum(sizes) - sizes)[tree]
        for is_right, name in enumerate(("left_child", "right_child")):
            child, branch = _field(text, name), 2 * np.arange(len(splits)) + is_right
            splits["parent"][(first_leaf - tree + child)[child >= 0]] = branch[child >= 0]
            leaves["parent"][(first_leaf + ~child)[child < 0]] = branch[child < 0]
        is_alone = sizes[owners] == 1
        bias = np.bincount(leaves["output"], values * is_alone, outputs).astype(np.float64)
        return cls(splits, leaves[~is_alone], bias)

    @classmethod
    def sum(cls, weighted: Sequence[tuple["Forest", float]]) -> "Forest":
        all_splits, all_leaves, branches, trees = [], [], 0, 0
        for forest, weight in weighted:
            splits, leaves = forest.splits.copy(), forest.leaf_nodes.copy()
            splits["parent"][splits["parent"] >= 0] += branches
            leaves["parent"] += branches
            leaves["tree"] += trees
            leaves["value"] *= weight
            all_splits.append(splits)
            all_leaves.append(leaves)
            branches, trees = branches + 2 * len(splits), leaves["tree"].max(initial=trees) + 1
        bias = np.sum([forest.bias * weight for forest, weight in weighted], axis=0)
        return cls(np.concatenate(all_splits), np.concatenate(all_leaves), bias)

    @property
    def leaves(self) -> int:
        return int(np.count_nonzero(self.leaf_nodes["value"]))

    def scores(self, matrix: tf.Tensor) -> tf.Tensor:
        """LightGBM's raw scores, `[batch, outputs]`, for float32 rows with NaN where missing."""
        rows, outputs = tf.shape(matrix)[0], len(self.bias)
        if not self.leaves:
            return tf.zeros([rows, outputs]) + self.bias
        trees = len(np.unique(self.leaf_nodes["tree"]))
        step = min(64 * (1 + _LOOKUPS_AT_ONCE // (64 * trees)), _ROWS_AT_ONCE)

        def extend(start: tf.Tensor, done: tf.Tensor) -> list[tf.Tensor]:
            end = start + step
            return [end, tf.concat([done, self._scores(matrix[start:end])], axis=0)]

        _, scores = tf.while_loop(
            lambda start, _: start < rows,
            extend,
            [0, tf.zeros([0, outputs])],
            shape_invariants=[tf.TensorShape([]), tf.TensorShape([None, outputs])],
            parallel_iterations=1,
        )
        return scores

    def _scores(self, matrix: tf.Tensor) -> tf.Tensor:
        rows, leaves = tf.shape(matrix)[0], self.leaf_nodes[self.leaf_nodes["value"] != 0]
        sets, places = _branch_sets(self.splits, *_left_sets(self.splits, matrix))
        group, slot, bits = _groups(leaves["tree"])
        sources = np.zeros((1 << bits, group[-1] + 1), np.int32)
        values, output = np.zeros(sources.shape[::-1], np.float32), np.zeros_like(sources[0])
        sources[slot, group], values[group, slot] = places[leaves["parent"]], leaves["value"]
        output[group] = leaves["output"]
        firsts = np.arange(0, values.size, 1 << bits, dtype=np.int32)[:, np.newaxis]
        found = _take(values.ravel(), _slots(_take(sets, sources), rows) + firsts)
        # Unlike a reduction, this adds in one order, whatever a row's place in its batch.
        sums = tf.math.unsorted_segment_sum(tf.cast(found, tf.float64), output, len(self.bias))
        return tf.cast(tf.transpose(sums) + self.bias, tf.float32)


def _field(text: str, name: str, dtype: type = np.int64) -> npt.NDArray[Any]:
    """The numbers that all trees have under a name, end to end."""
    return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)


def _splits(text: str, columns: Sequence[int]) -> npt.NDArray[Any]:
    """Without their parents."""
    kinds, thresholds = _field(text, "decision_type"), _field(text, "threshold", np.float64)
    splits = np.empty(len(kinds), _SPLIT)
    splits["parent"], splits["column"] = -1, np.take(columns, _field(text, "split_feature"))
    # LightGBM reads NaN as 0 in a column that had no missing values in training.
    splits["missing_go_left"] = np.where(
        kinds & _HAD_MISSING, kinds & _DEFAULT_IS_LEFT, thresholds >= 0
    )
    splits["threshold"] = np.where(kinds & _IS_CATEGORICAL, np.nan, _rounded_down(thresholds))
    # Each tree's boundaries start again from 0.
    lengths = np.diff(_field(text, "cat_boundaries"))
    ends = 4 * np.cumsum(np.r_[0, lengths[lengths > 0]])
    bitsets = _field(text, "cat_threshold").astype("<u4").tobytes()
    categories = [bitsets[start:end] for start, end in itertools.pairwise(ends)]
    splits["categories"][np.isnan(splits["threshold"])] = np.array(categories, object)
    return splits


def _rounded_down(thresholds: npt.NDArray[np.float64]) -> npt.NDArray[np.float32]:
    """The nearest float32 may lie above a threshold, and be the value of rows that go right."""
    thresholds = np.where(abs(thresholds) < _INFINITE, thresholds, np.copysign(np.inf, thresholds))
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, _below(nearest), nearest)


def _below(values: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    return np.nextafter(values, np.float32(-np.inf))


class _Bins:
    """Cuts each column at its thresholds. Its first bin is for missing values."""

    def __init__(self, columns: Indices, cuts: npt.NDArray[np.float32]) -> None:
        self._columns, column = np.unique(columns, return_inverse=True)
        order = np.argsort(column, kind="stable")
        self._cuts, self._firsts, self.count = [], np.zeros(len(self._columns), np.int32), 0
        self.at_cut = np.zeros(len(cuts), np.int32)
        """The bin that ends at each cut."""
        for place, own in enumerate(np.split(order, np.cumsum(np.bincount(column))[:-1])):
            distinct, index = np.unique(cuts[own], return_inverse=True)
            self._cuts.append(distinct)
            self._firsts[place], self.at_cut[own] = self.count, self.count + 1 + index
            self.count += len(distinct) + 2
        self.missing = self._firsts[column]
        """The first bin of each cut's column."""

    def sets(self, matrix: tf.Tensor) -> tf.Tensor:
        """`[bins, words]`: the rows in each."""
        cuts = np.full((len(self._cuts), max(map(len, self._cuts))), np.inf, np.float32)
        for padded, own in zip(cuts, self._cuts, strict=True):
            padded[: len(own)] = own
        values, firsts = tf.gather(tf.transpose(matrix), self._columns), self._firsts[:, np.newaxis]
        above = tf.raw_ops.LowerBound(sorted_inputs=cuts, values=values) + (firsts + 1)
        bins = tf.where(tf.math.is_nan(values), firsts, above)
        rows = tf.shape(matrix)[0]
        words = (rows + 63) // 64
        bits = tf.broadcast_to(tf.constant(_BIT_OF_ROW)[:rows], tf.shape(bins))
        cells = bins * words + tf.constant(_WORD_OF_ROW)[:rows]
        return tf.reshape(
            tf.math.unsorted_segment_sum(bits, cells, self.count * words), [-1, words]
        )


def _left_sets(splits: npt.NDArray[Any], matrix: tf.Tensor) -> tuple[tf.Tensor, Indices]:
    """The rows on the left of each distinct split, and each split's place among those.

    All bins are listed in order, and after them the bins of each split of categories. Every left
    side is then a run of that list, and so the difference of two cumulative sums.
    """
    is_numeric = ~np.isnan(splits["threshold"])
    numeric, distinct = splits[is_numeric], dict[tuple[int, bytes], int]()
    named = zip(
        splits["column"][~is_numeric].tolist(), splits["categories"][~is_numeric], strict=True
    )
    which = np.array([distinct.setdefault(each, len(distinct)) for each in named], np.intp)
    members = [_members(bitset) for _, bitset in distinct]
    sizes = np.array([len(each) for each in members], np.intp)
    owners = np.repeat(np.array([column for column, _ in distinct], np.int32), sizes)
    categories = np.concatenate([np.zeros(0), *members], dtype=np.float32)
    # A category's bin starts just below it. Processors may read a subnormal number as 0.
    starts = np.minimum(_below(categories), categories - np.finfo(np.float32).tiny)
    bins = _Bins(
        np.r_[numeric["column"], owners, owners], np.r_[numeric["threshold"], categories, starts]
    )
    ends, listed, _ = np.split(bins.at_cut, [len(numeric), len(numeric) + len(categories)])

    first, end = np.zeros((2, len(splits)), np.int64)
    first[is_numeric] = bins.missing[: len(numeric)] + ~numeric["missing_go_left"]
    end[is_numeric], end[~is_numeric] = ends + 1, bins.count + np.cumsum(sizes)[which]
    first[~is_numeric] = end[~is_numeric] - sizes[which]
    _, kept, places = np.unique(first << 32 | end, return_index=True, return_inverse=True)
    sets = _take(bins.sets(matrix), np.r_[: bins.count, listed, 0])
    before = tf.cumsum(sets, exclusive=True)
    return _take(before, end[kept]) - _take(before, first[kept]), places


def _members(bitset: bytes) -> Indices:
    return np.flatnonzero(np.unpackbits(np.frombuffer(bitset, np.uint8), bitorder="little"))


def _branch_sets(
    splits: npt.NDArray[Any], lefts: tf.Tensor, left_of: Indices
) -> tuple[tf.Tensor, Indices]:
    """An empty set and then the rows that take each branch, and each branch's place among them."""
    places, start, count = np.zeros(2 * len(splits), np.int32), 0, 1
    levels: list[tf.Tensor] = []
    for level in _levels(splits["parent"]):
        left = _take(lefts, left_of[level])
        if levels:
            reached = _take(levels[-1], places[splits["parent"][level]] - start)
            left = tf.bitwise.bitwise_and(reached, left)
            right = tf.bitwise.bitwise_xor(reached, left)
        else:
            right = tf.bitwise.invert(left)
        levels.append(tf.concat([left, right], axis=0))
        start, count = count, count + 2 * len(level)
        places[np.r_[2 * level, 2 * level + 1]] = np.arange(start, count)
    return tf.concat([tf.zeros_like(lefts[:1]), *levels], axis=0), places


def _levels(parents: Indices) -> Iterator[Indices]:
    """The splits at each depth."""
    is_in_level = parents < 0
    while is_in_level.any():
        yield np.flatnonzero(is_in_level)
        is_in_level = is_in_level[parents // 2] & (parents >= 0)


def _groups(trees: Indices) -> tuple[Indices, Indices, int]:
    """Each leaf's group and its slot there, and how many bits a slot takes.

    A group's leaves are of one tree, so a row reaches at most one. Slot 0 is for none of them.
    """
    _, firsts, sizes = np.unique(trees, return_index=True, return_counts=True)

    def cost(bits: int) -> int:
        return int(np.ceil(sizes / (2**bits - 1)).sum()) * (2**bits + _LOOKUP_COST)

    bits = min(range(2, 9), key=cost)
    slots = 1 + (np.arange(len(trees)) - np.repeat(firsts, sizes)) % (2**bits - 1)
    return np.cumsum(slots == 1) - 1, slots, bits


def _slots(sets: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """From the rows in each slot, `[slots, groups, words]`, to each row's: `[groups, rows]`."""
    groups = sets.shape[1]
    planes: list[tf.Tensor] = []
    while sets.shape[0] > 1:
        # The rows in the upper half of the slots are those whose slot has its highest bit set.
        lower, upper = tf.split(sets, 2)
        planes.insert(0, tf.reduce_sum(upper, axis=0))
        sets = lower + upper
    words = tf.reshape(tf.stack(planes + [tf.zeros_like(planes[0])] * (8 - len(planes))), [8, -1])
    # Transposes 8 by 8 bits by swaps. Then byte b of word k is the slot of bit 8b + k.
    for shift, mask in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        lower, upper = tf.split(words, 2)
        swapped = tf.bitwise.bitwise_and(
            tf.bitwise.bitwise_xor(tf.bitwise.right_shift(lower, shift), upper),
            mask * 0x0101010101010101,
        )
        halves = (
            tf.bitwise.bitwise_xor(lower, tf.bitwise.left_shift(swapped, shift)),
            tf.bitwise.bitwise_xor(upper, swapped),
        )
        words = tf.reshape(tf.stack(halves, axis=1), [8, -1])
    slots = tf.reshape(tf.bitcast(tf.transpose(words), tf.uint8), [groups, -1])
    return tf.cast(slots[:, :rows], tf.int32)


def _take(table: tf.Tensor | npt.NDArray[Any], index: tf.Tensor | Indices) -> tf.Tensor:
    """`tf.gather`, which is slower than this for slices of a few bytes."""
    index = index.astype(np.int32) if isinstance(index, np.ndarray) else index
    return tf.raw_ops.GatherNd(params=table, indices=index[..., np.newaxis])
