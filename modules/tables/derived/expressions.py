"""A feature's `expression` in the graph. Whatever is made of a missing value is missing."""

import dataclasses
import functools
import math
from collections.abc import Mapping

import tensorflow as tf

from tidegate.config import expression
from tidegate.modules.tables.column_types import category, date, number
from tidegate.modules.task import Features
from tidegate.records.dataset import Column


def computed(text: str, inputs: Features, columns: Mapping[str, Column]) -> tf.Tensor:
    return expression.evaluate(text, inputs.__getitem__, tf.constant, _InGraph(inputs, columns))


@dataclasses.dataclass(frozen=True)
class _InGraph:
    inputs: Features
    columns: Mapping[str, Column]

    def apply(self, function: str, *values: tf.Tensor) -> tf.Tensor:
        result = number.exactly(getattr(tf.math, function), *values)
        are_finite = functools.reduce(tf.logical_and, map(tf.math.is_finite, values))
        return tf.where(are_finite, result, math.nan)

    def day(self, column: str) -> tf.Tensor:
        return date.calendar(self.inputs[column])[..., -1]

    def holds(self, column: str, value: str) -> tf.Tensor:
        found, wanted = (
            category.tidy(values, self.columns[column])
            for values in (self.inputs[column], tf.constant(value))
        )
        # To compare with "" is to ask whether it is missing, and that is always known.
        is_unknown = tf.equal(found, "") & tf.not_equal(wanted, "")
        return tf.where(is_unknown, math.nan, tf.cast(tf.equal(found, wanted), tf.float32))
