"""`predict --explain`: the columns that did most for each row's answer, and how much.

The effects are Shapley values: a row's answer, less the background's, shared out among its columns.
A row is blended with each background row, taking some columns from the one and the rest from the
other. The values are a weighted sum of the blends' answers. Which blends, and the weights, depend
on the number of columns alone, so a row gets the same values in any batch.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.values import Floats, as_arrow
from tidegate.errors import InputError
from tidegate.records.explanation import Background
from tidegate.records.manifest import Manifest, folder_with
from tidegate.scoring import Columns, Rows, Scorer, length, take
from tidegate.targets import target_of
from tidegate.targets.answers import Scores

MOST_EXACT = 6
_CELLS_AT_ONCE = 1 << 22
# Of a probability. Less is the rounding of a column that the model ignores.
_LEAST_EFFECT = 1e-6

Model = Callable[[Columns], Floats]
"""Gives a row of numbers for each row, such as the probabilities of the classes."""


class Explainer:
    """Made before the model is loaded, so that one which cannot be explained is refused at once."""

    def __init__(self, model: Scorer) -> None:
        self._model, export = model, model.folder
        if model.manifest.has_images:
            raise InputError(
                "--explain names a table's columns, and this model reads images.\n"
                "The run's report shows where the network looked in its worst mistakes."
            )
        if not (stored := Background.find(folder_with(export, Background.FILE))):
            raise InputError(
                f"{export} has no background for --explain: an earlier tidegate made it, "
                "or the root's private/ folder is missing or is another account's.\n"
                "`tidegate run` releases a version that has one."
            )
        self._background = {
            column.name: np.array(
                stored.columns[column.name], COLUMN_TYPES[column.type].dtype_of(column)
            )
            if COLUMN_TYPES[column.type].is_numeric
            else np.array([value or "" for value in stored.columns[column.name]], object)
            for column in model.manifest.columns
        }

    def columns(self, values: Columns, scores: Scores, count: int) -> dict[str, Any]:
        """`baseline`, then the `count` columns that did most for each row's answer.

        A column that worked against the answer is no reason for it, and leaves its place empty.
        Only a `count` that covers every column gives those too, so that the effects add up.
        """
        target, manifest = target_of(self._model.manifest), self._model.manifest
        outputs = _explained_output(scores, manifest)
        effects = shapley_values(self._margins, values, self._background, outputs)
        usual = self._margins(self._background).mean(axis=0)[outputs]
        columns = {"baseline": (usual + target.thresholds(scores, manifest)).astype(np.float32)}

        directions = target.directions(scores, manifest)
        support = abs(effects) if directions is None else directions[:, np.newaxis] * effects
        shows_all = directions is None or count >= len(self._background)
        names, rows = np.array(list(self._background), object), np.arange(len(outputs))
        texts = pa.concat_arrays([as_arrow(values[name]).cast(pa.string()) for name in names])
        for rank, chosen in enumerate(np.argsort(-support, kind="stable").T[:count], 1):
            empty = ~(shows_all | (support[rows, chosen] > _LEAST_EFFECT))
            columns[f"reason_{rank}"] = pa.array(names[chosen], pa.string(), mask=empty)
            columns[f"value_{rank}"] = texts.take(pa.array(chosen * len(rows) + rows, mask=empty))
            columns[f"effect_{rank}"] = pa.array(np.float32(effects[rows, chosen]), mask=empty)
        return columns

    def _margins(self, rows: Columns) -> Floats:
        """Less each row's threshold, since a column that its costs read moves the answer too."""
        target, manifest = target_of(self._model.manifest), self._model.manifest
        parts = [
            np.column_stack(list(target.explained(scores, manifest).values()))
            - target.thresholds(scores, manifest)[:, np.newaxis]
            for _, scores in self._model.score_in_batches(rows)
        ]
        return np.concatenate(parts, dtype=np.float64)


def _explained_output(scores: Scores, manifest: Manifest) -> Rows:
    """Which of the model's numbers is each row's answer: of many classes, the predicted one's."""
    target = target_of(manifest)
    predictions = target.prediction_columns(scores, manifest)["prediction"]
    if len(names := list(target.explained(scores, manifest))) == 1:
        return np.zeros(len(predictions), np.intp)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[name] for name in predictions])


@dataclasses.dataclass(frozen=True)
class _Subsets:
    own: npt.NDArray[np.bool_]
    """For each blend and column, whether the value is the row's own."""
    weights: Floats
    """For each blend and column, the blend's part in that column's Shapley value."""


def shapley_values(model: Model, rows: Columns, background: Columns, outputs: Rows) -> Floats:
    """For each row and each of the background's columns. `outputs` says which of the model's
    numbers is each row's answer."""
    size, width = length(background), len(background)
    totals = np.zeros((len(outputs), width))
    for number in range(size):
        subsets = _every_subset(width) if width <= MOST_EXACT else _antithetic_pair(width, number)
        other = take(background, slice(number, number + 1))
        step = max(1, _CELLS_AT_ONCE // (len(subsets.own) * max(width, outputs.max() + 1)))
        for start in range(0, len(outputs), step):
            some = slice(start, start + step)
            totals[some] += _against(model, take(rows, some), other, outputs[some], subsets)
    return totals / size


def _every_subset(width: int) -> _Subsets:
    """The exact formula."""
    own = np.array(list(itertools.product([False, True], repeat=width)))
    # By how many of the other columns come before a column. None has all of them before it.
    shares = np.array([*(1 / (width * math.comb(width - 1, n)) for n in range(width)), 0])
    sizes = own.sum(axis=1, keepdims=True)
    return _Subsets(own, np.where(own, shares[sizes - 1], -shares[sizes]))


def _antithetic_pair(width: int, seed: int) -> _Subsets:
    """The columns come in one by one in a random order, and again in its reverse.

    That is exact for effects of single columns and of pairs, and the values always add up.
    """
    turns = np.random.default_rng(seed).permutation(width)
    steps = np.arange(width + 1)[:, None]
    orders = turns, width - 1 - turns
    own = np.concatenate([order < steps for order in orders])
    weights = np.concatenate([(order == steps - 1) * 1.0 - (order == steps) for order in orders])
    return _Subsets(own, weights / 2)


def _against(
    model: Model, rows: Columns, other: Columns, outputs: Rows, subsets: _Subsets
) -> Floats:
    """The values against one background row."""
    # Each column's distinct values. The background's comes first, so its code is 0.
    encoded = {
        name: pa.array(np.concatenate([value, rows[name]])).dictionary_encode()
        for name, value in other.items()
    }
    codes = np.column_stack([each.indices.to_numpy()[1:] for each in encoded.values()])
    distinct, which = _distinct_rows((codes[:, None] * subsets.own).reshape(-1, len(other)))
    blends = {
        name: each.dictionary.to_numpy(zero_copy_only=False)[column]
        for (name, each), column in zip(encoded.items(), distinct.T, strict=True)
    }
    answers = model(blends)[which.reshape(len(outputs), -1), outputs[:, None]]
    return np.asarray(answers @ subsets.weights)


def _distinct_rows(codes: npt.NDArray[np.int32]) -> tuple[npt.NDArray[np.int32], Rows]:
    """Like `np.unique` by rows, but by hashing. Most blends of a table of categories are equal."""
    row = pa.binary(codes.shape[1] * codes.itemsize)
    found = pa.Array.from_buffers(row, len(codes), [None, pa.py_buffer(codes)]).dictionary_encode()
    distinct = np.empty((len(found.dictionary), codes.shape[1]), codes.dtype)
    distinct[which := found.indices.to_numpy()] = codes
    return distinct, which
