"""The table models: a wide side that memorises values, and a deep side that combines them."""

import dataclasses

import tensorflow as tf

from tidegate.modules.encoding import IDS, MISSING, NUMBERS, RANKS, Encoding
from tidegate.modules.task import Features

WIDE_TABLE, DEEP_TABLE = "id_weights", "id_embeddings"


@dataclasses.dataclass(frozen=True)
class Shape:
    encoding: Encoding
    hidden_units: tuple[int, ...]
    dropout: float
    batch_norm: bool


def wide(features: Features, shape: Shape, classes: int, training: bool) -> tf.Tensor:
    with tf.name_scope("wide"):
        weights = _Table(shape.encoding.id_count, classes, name=WIDE_TABLE)(features[IDS])
        linear = tf.keras.layers.Dense(
            classes, kernel_initializer="zeros", dtype="float32", name="linear"
        )
        return tf.reduce_sum(weights, axis=1) + linear(_numbers(features))


def deep(features: Features, shape: Shape, classes: int, training: bool) -> tf.Tensor:
    layers = tf.keras.layers
    with tf.name_scope("deep"):
        ids = features[IDS][:, shape.encoding.numbers :]
        embeddings = _Table(shape.encoding.id_count, 8, name=DEEP_TABLE)(ids)
        x = tf.concat([_numbers(features), layers.Flatten(dtype="float32")(embeddings)], axis=1)
        for depth, units in enumerate(shape.hidden_units, 1):
            x = layers.Dense(units, name=f"hidden_{depth}")(x)
            if shape.batch_norm:
                x = layers.BatchNormalization(momentum=0.9, name=f"norm_{depth}")(x, training)
            x = layers.Dropout(shape.dropout)(tf.nn.relu(x), training)
        return tf.cast(layers.Dense(classes, name="logits")(x), tf.float32)


def wide_deep(features: Features, shape: Shape, classes: int, training: bool) -> tf.Tensor:
    return wide(features, shape, classes, training) + deep(features, shape, classes, training)


NETWORKS = {"wide_deep": wide_deep, "linear": wide, "dnn": deep}


def _numbers(features: Features) -> tf.Tensor:
    return tf.concat([features[NUMBERS], features[RANKS] - 0.5, features[MISSING]], axis=1)


class _Table(tf.keras.layers.Layer):
    def __init__(self, rows: int, width: int, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        self._shape = (rows, width)

    def build(self, input_shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", self._shape, initializer="zeros")

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.kernel * 1.0, ids)
