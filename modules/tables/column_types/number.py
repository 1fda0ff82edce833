"""Numbers in the graph."""

import math
import re
from collections.abc import Callable, Mapping

import tensorflow as tf

from tidegate.config import Feature
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot

_PLAIN = r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?"


def serve(raw: tf.Tensor, column: Column) -> tf.Tensor:
    """A client may send a number that stands for a missing one, such as -999, as it is."""
    sentinels = [float(text) for text in column.missing if re.fullmatch(_PLAIN, text)]
    if not sentinels:
        return raw
    return tf.where(tf.reduce_any(tf.equal(raw[:, tf.newaxis], sentinels), axis=1), math.nan, raw)


def tidy(values: tf.Tensor, column: Column) -> tf.Tensor:
    return tf.where(tf.math.is_finite(values), values, math.nan)


def slots(name: str, feature: Feature) -> list[Slot]:
    if feature.buckets:
        # One range more than there are cuts, and one bucket for missing values.
        return [Slot(name=name, kind="buckets", fixed_size=len(feature.buckets) + 2)]
    return [Slot(name=name, kind="number")]


def values(inputs: Mapping[str, tf.Tensor], features: Mapping[str, Feature]) -> list[tf.Tensor]:
    return [tf.concat([inputs[name] for name in features], axis=1)]


def exactly(function: Callable[..., tf.Tensor], *values: tf.Tensor) -> tf.Tensor:
    """In float32 a logarithm's last bit depends on its place in the batch.

    A frequent value is known by its bits, so a row's answer would depend on its neighbours.
    """
    return tf.cast(function(*(tf.cast(each, tf.float64) for each in values)), tf.float32)
