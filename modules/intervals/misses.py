"""How large a miss to expect of a row: small trees on its features and on the prediction itself."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.modules.learners import HeldOut
from tidegate.modules.tables.blend.added_numbers import AddedNumbers
from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.modules.tables.trees.boosting import boost
from tidegate.modules.tables.trees.columns import Columns
from tidegate.modules.tables.trees.recipes import Recipe
from tidegate.modules.task import Features
from tidegate.targets.objectives import Floats, Gamma

UsualMiss = Callable[[tf.Tensor, Features], tf.Tensor]
"""From predictions and their features. Both tensors have the shape `[batch, 1]`."""

_RECIPE = Recipe("misses", 6, 0.1, rounds=200, min_rows=25, l2=5, column_share=0.7, row_share=0.8)
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 20_000, 2_000_000
# Of the typical miss. Without it, rows that are predicted exactly would get no interval at all.
_FLOOR = 0.02


def fit(held_out: HeldOut, seed: int) -> tuple[UsualMiss, Floats]:
    """The model, and the held-out misses, each divided by what the other rows would expect."""
    most = min(_MOST_ROWS, _MOST_CELLS // (1 + len(held_out.encoding.slots)))
    index = np.random.default_rng(seed).permutation(len(held_out.rows))[:most]
    rows, predictions = held_out.rows.take(index), held_out.predictions[index]
    missed = rows.labels.astype(np.float64) - predictions
    if len(rows) < _FEWEST_ROWS or not missed.any():
        return lambda predictions, features: tf.ones_like(predictions), missed

    sizes = abs(missed) + _FLOOR * max(np.median(abs(missed)), _FLOOR * abs(missed).mean())
    unit = float(sizes.mean())
    added = AddedNumbers(held_out.encoding, ("prediction",))
    to_learn = dataclasses.replace(
        rows,
        features=added.features(rows.features, predictions[:, np.newaxis]),
        # The gate counts every row the same.
        weights=np.ones(len(rows), np.float32),
        labels=(sizes / unit).astype(np.float32),
    )
    data = TrainingRows(to_learn, added.encoding, Gamma(), "groups", seed)
    columns = Columns(data)
    boosted = boost(columns, _RECIPE, (), lambda share, loss: None)

    def usual_miss(predictions: tf.Tensor, features: Any) -> tf.Tensor:
        matrix = columns.matrix(added.tensors(held_out.read(features), predictions))
        return unit * tf.exp(boosted.forest.scores(matrix))

    return usual_miss, missed[data.held_out] / (unit * np.exp(boosted.held_out[:, 0]))
