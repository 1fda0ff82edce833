"""Wide and deep: one side adds up each feature's effect, and the other combines them.

One L2 penalty and one learning rate serve every weight. Each kind of input is therefore
multiplied by a gain: the larger it is, the weaker the effective penalty on its weights.
The default settings follow the size of the table.
"""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from tidegate.config import Model, Train
from tidegate.modules.task import Features
from tidegate.records.dataset import Dataset
from tidegate.records.encoding import IDS, MISSING, NUMBERS, RANKS, Encoding

_ID_GAIN, _MISSING_GAIN = 2.0, 2.0
_WIDE_RAMP_GAIN, _DEEP_RAMP_GAIN = 0.2, 0.7
# A table of many columns gets fewer ramps and shorter embeddings for each.
_INPUTS_OF_A_KIND = 512

CANNED = "canned_wide_deep"

# L2 is a fixed prior on the weights, so that its share of the mean loss falls as rows are added.
_PRIOR = 6.0
# Below this, which checkpoint scores best on validation is mostly chance.
_RELIABLE_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class NetworkShape:
    encoding: Encoding
    hidden_units: tuple[int, ...]
    dropout: float
    batch_norm: bool

    @property
    def ramps(self) -> int:
        """Of each number on the deep side. The wide side has twice as many."""
        return _inputs_for_each(self.encoding.numbers)

    @property
    def embedding_size(self) -> int:
        return _inputs_for_each(len(self.encoding.slots) - self.encoding.numbers)


def wide(features: Features, shape: NetworkShape, classes: int, training: bool) -> tf.Tensor:
    with tf.name_scope("wide"):
        table = _Embedding(shape.encoding.id_count, classes, "zeros", name="id_weights")
        weights = tf.transpose(table(features[IDS]), [0, 2, 1])
        logits = _ID_GAIN * tf.reduce_sum(_Gates(name="id_gates")(weights), axis=2)
        if not shape.encoding.numbers:
            return logits
        linear = tf.keras.layers.Dense(
            classes, kernel_initializer="zeros", dtype="float32", name="number_weights"
        )
        return logits + linear(_flat(_number_inputs(features, 2 * shape.ramps, _WIDE_RAMP_GAIN)))


def deep(features: Features, shape: NetworkShape, classes: int, training: bool) -> tf.Tensor:
    layers = tf.keras.layers
    with tf.name_scope("deep"):
        x = _deep_input(features, shape)
        for depth, units in enumerate(shape.hidden_units, 1):
            x = layers.Dense(units, name=f"hidden_{depth}")(x)
            if shape.batch_norm:
                x = layers.BatchNormalization(momentum=0.9, name=f"norm_{depth}")(x, training)
            x = layers.Dropout(shape.dropout, name=f"dropout_{depth}")(tf.nn.relu(x), training)
        return tf.cast(layers.Dense(classes, name="logits")(x), tf.float32)


def wide_deep(features: Features, shape: NetworkShape, classes: int, training: bool) -> tf.Tensor:
    return wide(features, shape, classes, training) + deep(features, shape, classes, training)


NETWORKS = {"wide_deep": wide_deep, "linear": wide, "dnn": deep}


def row_names(shape: NetworkShape) -> dict[str, Sequence[str]]:
    """What each row means, in every variable whose rows follow the features or their values."""
    ids = shape.encoding.id_names()
    numbers = [slot.name for slot in shape.encoding.slots if slot.is_number]
    others = [slot.name for slot in shape.encoding.slots if not slot.is_number]

    def views(ramps: int) -> list[str]:
        kinds = ["scaled", "missing", *(f"ramp {ramp} of {ramps}" for ramp in range(ramps))]
        return [f"{name}: {kind}" for kind in kinds for name in numbers]

    embedded = [f"{name}: {axis}" for axis in range(shape.embedding_size) for name in others]
    return {
        "id_weights/kernel": ids,
        "id_gates/kernel": numbers + others,
        "number_weights/kernel": views(2 * shape.ramps),
        "embeddings/kernel": ids[shape.encoding.first_category_id :],
        "number_gates/kernel": numbers,
        "embedding_gates/kernel": others,
        "hidden_1/kernel": views(shape.ramps) + embedded,
    }


def _inputs_for_each(features: int) -> int:
    return max(2, min(8, _INPUTS_OF_A_KIND // max(1, features)))


def _number_inputs(features: Features, ramps: int, gain: float) -> tf.Tensor:
    """`[batch, 2 + ramps, numbers]`: each number scaled, as an indicator, and as ramps.

    Each ramp rises over one range of quantiles and is flat elsewhere, so that a weighted sum of
    them can follow any curve. Unlike buckets, they keep the order of the values.
    """
    starts = tf.range(ramps, dtype=tf.float32)[:, tf.newaxis]
    risen = tf.clip_by_value(features[RANKS][:, tf.newaxis] * ramps - starts, 0, 1)
    means = 1 - (starts + 0.5) / ramps
    plain = tf.stack([features[NUMBERS], _MISSING_GAIN * features[MISSING]], axis=1)
    return tf.concat([plain, gain * (risen - means)], axis=1)


def _deep_input(features: Features, shape: NetworkShape) -> tf.Tensor:
    numbers, parts = shape.encoding.numbers, []
    if numbers:
        inputs = _number_inputs(features, shape.ramps, _DEEP_RAMP_GAIN)
        parts.append(_Gates(name="number_gates")(inputs))
    if rows := shape.encoding.id_count - shape.encoding.first_category_id:
        start = tf.keras.initializers.RandomNormal(stddev=0.1)
        table = _Embedding(rows, shape.embedding_size, start, name="embeddings")
        embeddings = table(features[IDS][:, numbers:] - shape.encoding.first_category_id)
        views = _ID_GAIN * tf.transpose(embeddings, [0, 2, 1])
        parts.append(_Gates(name="embedding_gates")(views))
    return tf.concat([_flat(part) for part in parts], axis=1)


def _flat(views: tf.Tensor) -> tf.Tensor:
    return tf.reshape(views, [-1, views.shape[1] * views.shape[2]])


class _Embedding(tf.keras.layers.Layer):
    """A row of weights for each id. Always float32, since a frequent id sums many gradients."""

    def __init__(self, rows: int, width: int, start: object, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        self._size, self._start = (rows, width), start

    def build(self, input_shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", self._size, initializer=self._start)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        # The product makes the gradient dense, and Adam's dense update is one op instead of twenty.
        return tf.gather(self.kernel * 1.0, ids)


class _Gates(tf.keras.layers.Layer):
    """One factor for all the inputs of a feature.

    L2 on both this and the weights that it multiplies acts as a group lasso: it drives useless
    features to 0, and shrinks useful ones less.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float32")

    def build(self, input_shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", input_shape[-1:], initializer="ones")

    def call(self, views: tf.Tensor) -> tf.Tensor:
        return views * self.kernel


def default_shape(dataset: Dataset, model: Model, encoding: Encoding) -> NetworkShape:
    dropout = 0.25 if dataset.size("train") < 5000 else 0.1
    return NetworkShape(
        encoding=encoding,
        hidden_units=model.hidden_units or ((256, 128) if _is_rich(dataset) else (128, 64)),
        dropout=dropout if model.dropout is None else model.dropout,
        batch_norm=bool(model.batch_norm),
    )


def default_settings(dataset: Dataset, model: Model, chosen: Train) -> Train:
    rows = max(1, dataset.size("train"))
    size = _default_batch_size(rows)
    steps = 400 if rows < 1000 else 1500 if _is_rich(dataset) else 800
    epochs = max(3, math.ceil(steps * size / rows))
    if model.name == CANNED:
        return Train(epochs=epochs, batch_size=size)
    if model.own_code:
        return Train(epochs=epochs, batch_size=size, learning_rate=0.003, schedule="cosine")

    # The penalty keeps the default run from overfitting. A run of the user's design may well.
    is_customised = chosen.model_fields_set & {"epochs", "max_steps", "l2", "monitor", "patience"}
    trust_validation = is_customised or dataset.size("validation") >= _RELIABLE_ROWS
    return Train(
        epochs=epochs,
        batch_size=size,
        optimizer="adam",
        learning_rate=0.01 if _is_rich(dataset) else 0.02,
        schedule="cosine",
        l2=_PRIOR / rows,
        export="best" if trust_validation else "final",
    )


def _default_batch_size(rows: int) -> int:
    return min(max(1 << round(math.log2(1.5 * math.sqrt(rows))), 128), 2048)


def _is_rich(dataset: Dataset) -> bool:
    """Whether there is enough to learn, in rows or in classes, to repay a larger network."""
    rows, classes = dataset.size("train"), len(dataset.counts["train"])
    return rows >= 50_000 or (rows >= 3000 and classes >= 5)
