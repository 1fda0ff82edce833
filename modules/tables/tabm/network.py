"""An ensemble of MLPs in one graph. Every weight has an axis of members, which share nothing.

As in wide_deep.py, gains set how much evidence each kind of weight needs under one L2 penalty.
"""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tidegate.modules.tables.encoding import IDS, MISSING, NUMBERS, RANKS, Encoding
from tidegate.modules.task import Features

_RAMPS = 16
_RAMP_GAIN, _MISSING_GAIN, _ID_GAIN, _BIAS_GAIN = 0.5, 2.0, 2.0, 3.0
# These bound the cost of a step, and the size of an export, on wide tables and large vocabularies.
_MOST_INPUTS, _MOST_ID_WEIGHTS, _MOST_WIDE_TERMS = 256, 500_000, 1000


@dataclasses.dataclass(frozen=True)
class Shape:
    encoding: Encoding
    members: int
    hidden_units: tuple[int, ...]
    dropout: float

    @property
    def embedding_size(self) -> int:
        by_inputs = _MOST_INPUTS // len(self.encoding.slots)
        by_ids = _MOST_ID_WEIGHTS // (self.members * self.encoding.id_count)
        return max(2, min(8, by_inputs, by_ids))

    @property
    def first_embedded_id(self) -> int:
        return sum(slot.size for slot in self.encoding.slots if slot.is_number)

    def has_wide_side(self, width: int) -> bool:
        weights = self.encoding.id_count * self.members * width
        return weights <= _MOST_ID_WEIGHTS and len(self.encoding.slots) * width <= _MOST_WIDE_TERMS


def members(features: Features, shape: Shape, width: int, training: bool) -> tf.Tensor:
    """Logits of shape `[members, batch, width]`."""
    with tf.name_scope("tabm"):
        x = _GatedDense(shape, shape.hidden_units[0], name="hidden_1")(_embedded(features, shape))
        for depth, units in enumerate(shape.hidden_units[1:], 2):
            x = _Dense(units, name=f"hidden_{depth}")(_activated(x, shape, training))
        last = _Dense(width, scale=0.3, bias_gain=_BIAS_GAIN, name="logits")
        logits = tf.cast(last(_activated(x, shape, training)), tf.float32)
        if not shape.has_wide_side(width):
            return logits
        # A weight for each category, and for each frequent value of a number.
        table = _weights("id_weights", (shape.encoding.id_count, shape.members, width), 0.0)
        return logits + tf.transpose(tf.reduce_sum(tf.gather(table, features[IDS]), 1), [1, 0, 2])


def row_names(encoding: Encoding) -> dict[str, Sequence[str]]:
    ids, names = encoding.id_names(), [slot.name for slot in encoding.slots]
    embedded = sum(slot.size for slot in encoding.slots if not slot.is_number)
    return {
        "number_embeddings": names[: encoding.numbers],
        "id_embeddings": ids[len(ids) - embedded :],
        "id_weights": ids,
        "hidden_1/kernel": names,
        "hidden_1/gates": names,
    }


def _embedded(features: Features, shape: Shape) -> tf.Tensor:
    """`[members, batch, slots * size]`: each member's own few numbers for each feature."""
    numbers, each = shape.encoding.numbers, [shape.members, shape.embedding_size]
    parts = []
    if numbers:
        kernel = _weights("number_embeddings", (numbers, 2 + _RAMPS, each[0] * each[1]), 0.1)
        curves = tf.reshape(tf.matmul(_views(features), kernel), [numbers, -1, *each])
        parts.append(tf.transpose(curves, [2, 1, 0, 3]))
    if rows := shape.encoding.id_count - shape.first_embedded_id:
        table = _weights("id_embeddings", (rows, *each), 0.1, _ID_GAIN)
        found = tf.gather(table, features[IDS][:, numbers:] - shape.first_embedded_id)
        parts.append(tf.transpose(found, [2, 0, 1, 3]))
    return tf.reshape(tf.concat(parts, 2), [each[0], -1, len(shape.encoding.slots) * each[1]])


def _views(features: Features) -> tf.Tensor:
    """`[numbers, batch, 2 + ramps]`: scaled, as an indicator, and as a ramp for each quantile."""
    scaled, missing, ranks = (
        tf.transpose(features[name])[:, :, tf.newaxis] for name in (NUMBERS, MISSING, RANKS)
    )
    starts = tf.range(_RAMPS, dtype=tf.float32)
    ramps = tf.clip_by_value(ranks * _RAMPS - starts, 0, 1) - (1 - (starts + 0.5) / _RAMPS)
    return tf.concat([scaled, _MISSING_GAIN * missing, _RAMP_GAIN * ramps], axis=2)


def _activated(x: tf.Tensor, shape: Shape, training: bool) -> tf.Tensor:
    x = tf.nn.relu(x)
    return tf.nn.dropout(x, shape.dropout) if training and shape.dropout else x


def _weights(name: str, size: Sequence[int], deviation: float, gain: float = 1.0) -> tf.Tensor:
    """Always float32. The product makes a gradient dense, for which Adam has a single op."""
    with tf.name_scope(name):
        return gain * tf.Variable(lambda: tf.random.normal(size, stddev=deviation), name="kernel")


def _normal(deviation: float) -> tf.keras.initializers.Initializer:
    return tf.keras.initializers.RandomNormal(stddev=deviation)


class _Dense(tf.keras.layers.Layer):
    """A dense layer for each member."""

    def __init__(self, units: int, name: str, scale: float = 1.0, bias_gain: float = 1.0) -> None:
        super().__init__(name=name)
        self._units, self._scale, self._bias_gain = units, scale, bias_gain

    def build(self, input_shape: tf.TensorShape) -> None:
        count, _, inputs = input_shape
        start = _normal(self._scale * inputs**-0.5)
        self.kernel = self.add_weight("kernel", (count, inputs, self._units), initializer=start)
        self.bias = self.add_weight("bias", (count, 1, self._units), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(x, self.kernel) + self._bias_gain * self.bias


class _GatedDense(tf.keras.layers.Layer):
    """The first layer, with a factor for each feature. Under L2 it shuts out the useless ones."""

    def __init__(self, shape: Shape, units: int, name: str) -> None:
        super().__init__(name=name)
        # Features come first, so that a warm start can match them by name.
        self._size = (len(shape.encoding.slots), shape.members, shape.embedding_size, units)

    def build(self, input_shape: tf.TensorShape) -> None:
        _, count, _, units = self._size
        start = _normal(input_shape[-1] ** -0.5)
        self.kernel = self.add_weight("kernel", self._size, initializer=start)
        self.gates = self.add_weight("gates_kernel", (*self._size[:2], 1, 1), initializer="ones")
        self.bias = self.add_weight("bias", (count, 1, units), initializer=_normal(0.1))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        _, count, _, units = self._size
        gated = tf.transpose(self.kernel * self.gates, [1, 0, 2, 3])
        return tf.matmul(x, tf.reshape(gated, [count, -1, units])) + self.bias
