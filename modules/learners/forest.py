"""LightGBM's trees as standard TensorFlow ops.

A row reaches a branch if it reaches the branch above and takes its side of one split. The
graph works this out for all trees at once, a level at a time, and adds up the leaves reached. Its
size and its time follow the number of leaves, however many columns, values or classes there are.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import numpy.typing as npt
import tensorflow as tf

_BRANCH = np.dtype(
    [
        ("depth", np.int32),
        ("parent", np.int32),  # The branch above. Of no meaning at depth 0.
        ("split", np.int32),
        ("is_right", np.bool_),
        ("output", np.int32),
        ("value", np.float32),  # 0 unless it ends in a leaf.
    ]
)
# The work on this many rows stays in the processor's cache, and bounds a large batch's memory.
_ROWS_AT_ONCE = 256
# How LightGBM's description of a model spells infinity.
_INFINITE = 1e300


class NumericSplit(NamedTuple):
    """Numbers at or below the threshold go left."""

    column: int
    threshold: float
    missing_go_left: bool


class CategoricalSplit(NamedTuple):
    """These categories go left. Other categories and missing values go right."""

    column: int
    categories: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Forest:
    splits: tuple[NumericSplit | CategoricalSplit, ...]
    branches: npt.NDArray[Any]
    bias: npt.NDArray[np.float64]
    """For each output, the sum of the trees that have no split."""

    @classmethod
    def of(cls, booster: lightgbm.Booster, rounds: int, columns: Sequence[int]) -> "Forest":
        """`columns` says where each of the booster's columns will be in the matrix to score."""
        bias = np.zeros(booster.num_model_per_iteration())
        splits: list[NumericSplit | CategoricalSplit] = []
        branches: list[tuple[Any, ...]] = []

        def descend(node: dict[str, Any], parent: int, depth: int, output: int) -> None:
            split = len(splits)
            splits.append(_split(node, columns[node["split_feature"]]))
            for is_right, child in enumerate((node["left_child"], node["right_child"])):
                value = child.get("leaf_value", 0.0)
                branches.append((depth, parent, split, is_right, output, value))
                if "leaf_value" not in child:
                    descend(child, len(branches) - 1, depth + 1, output)

        for index, tree in enumerate(booster.dump_model(rounds)["tree_info"]):
            root, output = tree["tree_structure"], index % len(bias)
            if "leaf_value" in root:
                bias[output] += root["leaf_value"]
            else:
                descend(root, 0, 0, output)
        return cls(tuple(splits), np.array(branches, _BRANCH), bias)

    @classmethod
    def sum(cls, weighted: Sequence[tuple["Forest", float]]) -> "Forest":
        splits: list[NumericSplit | CategoricalSplit] = []
        parts: list[npt.NDArray[Any]] = []
        for forest, weight in weighted:
            part = forest.branches.copy()
            part["parent"] += sum(map(len, parts))
            part["split"] += len(splits)
            part["value"] *= weight
            parts.append(part)
            splits += forest.splits
        bias = np.sum([forest.bias * weight for forest, weight in weighted], axis=0)
        return cls(tuple(splits), np.concatenate(parts), bias)

    def rounded(self) -> "Forest":
        """With leaves that are multiples of one small step, so that float32 sums them exactly.

        Otherwise a sum depends on its order, and monotone trees could fall by a last digit.
        """
        branches = self.branches.copy()
        roots = np.flatnonzero((branches["depth"] == 0) & ~branches["is_right"])
        most = abs(self.bias).max() + np.maximum.reduceat(abs(branches["value"]), roots).sum()
        # float32 has 24 bits, and one is kept for what the rounding adds.
        step = 2.0 ** (np.frexp(most)[1] - 23)
        branches["value"] = np.round(branches["value"] / step) * step
        return Forest(self.splits, branches, np.round(self.bias / step) * step)

    @property
    def leaves(self) -> int:
        return int(np.count_nonzero(self.branches["value"]))

    def scores(self, matrix: tf.Tensor) -> tf.Tensor:
        """LightGBM's raw scores, `[batch, outputs]`, for float32 rows with NaN where missing."""
        rows, outputs = tf.shape(matrix)[0], len(self.bias)

        def extend(done: tf.Tensor) -> list[tf.Tensor]:
            start = tf.shape(done)[0]
            scores = self._scores(tf.transpose(matrix[start : start + _ROWS_AT_ONCE]))
            return [tf.concat([done, tf.transpose(scores)], axis=0)]

        (scores,) = tf.while_loop(
            lambda done: tf.shape(done)[0] < rows,
            extend,
            [tf.zeros([0, outputs])],
            shape_invariants=[tf.TensorShape([None, outputs])],
            parallel_iterations=1,
        )
        return scores

    def _scores(self, columns: tf.Tensor) -> tf.Tensor:
        """The batch is the last axis of every tensor here, so that gathers copy long runs."""
        total = tf.tile(self.bias.astype(np.float32)[:, np.newaxis], [1, tf.shape(columns)[1]])
        if not self.splits:
            return total
        taken, side = self._sides(columns)
        branches, above = self.branches, None
        place = np.zeros(len(branches), np.int32)
        for depth in np.unique(branches["depth"]):
            level = np.flatnonzero(branches["depth"] == depth)
            # Leaves first, so that they are a slice.
            level = level[np.argsort(branches["value"][level] == 0, kind="stable")]
            place[level] = np.arange(len(level))
            # Without an order, every level's gather would run first, and all be held at once.
            with tf.control_dependencies([total]):
                reached = tf.gather(taken, side[level])
            if above is not None:
                reached &= tf.gather(above, place[branches["parent"][level]])
            if len(leaves := branches[level[branches["value"][level] != 0]]):
                pairs = np.column_stack([leaves["output"], np.arange(len(leaves))])
                total += _sums(reached[: len(leaves)], pairs, leaves["value"], len(self.bias))
            above = reached
        return total

    def _sides(self, columns: tf.Tensor) -> tuple[tf.Tensor, npt.NDArray[np.int32]]:
        """Whether each row takes each side of each distinct split, and each branch's side."""
        numeric = sorted({each for each in self.splits if isinstance(each, NumericSplit)})
        categorical = sorted({each for each in self.splits if isinstance(each, CategoricalSplit)})
        parts = [_numeric_left(columns, numeric)] if numeric else []
        parts += [_categorical_left(columns, categorical)] if categorical else []
        left = tf.concat(parts, axis=0)
        places = {split: place for place, split in enumerate([*numeric, *categorical])}
        place = np.array([places[split] for split in self.splits])[self.branches["split"]]
        side = place + self.branches["is_right"] * len(places)
        return tf.concat([left, ~left], axis=0), side.astype(np.int32)


def _numeric_left(columns: tf.Tensor, numeric: Sequence[NumericSplit]) -> tf.Tensor:
    # NaN is at or below no threshold, so it goes right in the first copy, and left in the second.
    copies = tf.concat([columns, tf.where(tf.math.is_nan(columns), -np.inf, columns)], axis=0)
    read = np.array([s.column + s.missing_go_left * columns.shape[0] for s in numeric], np.int32)
    return tf.gather(copies, read) <= np.array([[split.threshold] for split in numeric], np.float32)


def _categorical_left(columns: tf.Tensor, categorical: Sequence[CategoricalSplit]) -> tf.Tensor:
    listed = np.array(
        [(i, each.column, value) for i, each in enumerate(categorical) for value in each.categories]
    )
    values, value = np.unique(listed[:, 1:], axis=0, return_inverse=True)
    is_value = tf.equal(tf.gather(columns, values[:, 0]), values[:, 1:].astype(np.float32))
    pairs = np.column_stack([listed[:, 0], value])
    return _sums(is_value, pairs, np.ones(len(pairs), np.float32), len(categorical)) > 0


def _sums(
    flags: tf.Tensor, pairs: npt.NDArray[Any], values: npt.NDArray[np.float32], sums: int
) -> tf.Tensor:
    """For each (sum, flag) pair of indices, adds its value to that sum where that flag is set."""
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=pairs.astype(np.int32),
        a_values=np.ascontiguousarray(values),
        a_shape=[sums, flags.shape[0]],
        b=tf.cast(flags, tf.float32),
    )


def _split(node: dict[str, Any], column: int) -> NumericSplit | CategoricalSplit:
    threshold = node["threshold"]
    if node["decision_type"] == "==":
        return CategoricalSplit(column, tuple(map(int, str(threshold).split("||"))))
    # LightGBM reads NaN as 0 in a column that had no missing values in training.
    missing_go_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
    return NumericSplit(column, _rounded_down(threshold), missing_go_left)


def _rounded_down(threshold: float) -> float:
    """The nearest float32 may lie above the threshold, and be the value of rows that go right."""
    if abs(threshold) >= _INFINITE:
        return threshold * np.inf
    nearest = np.float32(threshold)
    is_above = float(nearest) > threshold
    return float(np.nextafter(nearest, np.float32(-np.inf)) if is_above else nearest)
