"""A vision transformer (Dosovitskiy and others, 2021). Layers have the names of its weights."""

import tensorflow as tf

from tidegate.errors import InputError
from tidegate.modules.images.transformer_shape import (
    CLASS_TOKEN,
    PATCHES,
    POSITIONS,
    TransformerShape,
)

layers = tf.keras.layers

SCOPE, WHOLE = "transformer", "tensor"


def vit(shape: TransformerShape, images: tf.Tensor, training: bool) -> tf.Tensor:
    return stages(shape, images)[0]


def stages(shape: TransformerShape, images: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The class token, and a map of the patches after each quarter of the blocks."""
    if (side := images.shape[1] // shape.patch) == 0:
        raise InputError(
            f"model.image_size is {images.shape[1]}, less than one patch of this transformer.\n"
            f"Set it to a multiple of {shape.patch}."
        )
    with tf.name_scope(SCOPE):
        x = layers.Conv2D(shape.width, shape.patch, shape.patch, name=PATCHES)(images)
        x = tf.pad(tf.reshape(x, [-1, side * side, shape.width]), [[0, 0], [1, 0], [0, 0]])
        token = _Learnt((1, 1, shape.width), CLASS_TOKEN)(x)
        x += tf.pad(token, [[0, 0], [0, side * side], [0, 0]])
        x += _Learnt((1, side * side + 1, shape.width), POSITIONS)(x)
        outputs = []
        for block in range(shape.blocks):
            with tf.name_scope(f"encoder.layer.{block}"):
                x = _block(shape, x)
            outputs.append(x)
        norm = _Norm(epsilon=shape.epsilon, name="layernorm")
        quarters = [norm(outputs[-1 - n * shape.blocks // 4]) for n in (3, 2, 1, 0)]
        maps = [tf.reshape(x[:, 1:], [-1, side, side, shape.width], "map") for x in quarters]
        return tf.identity(quarters[-1][:, 0], name="class_token"), maps


def _block(shape: TransformerShape, x: tf.Tensor) -> tf.Tensor:
    for number, branch in enumerate((_attention, _perceptron), start=1):
        y = branch(shape, _Norm(epsilon=shape.epsilon, name=f"norm{number}")(x))
        if shape.scales_branches:
            y *= _Learnt((shape.width,), f"layer_scale{number}.lambda1")(y)
        x += y
    return x


def _attention(shape: TransformerShape, x: tf.Tensor) -> tf.Tensor:
    tokens, narrow = x.shape[1], shape.width // shape.heads

    def by_head(name: str) -> tf.Tensor:
        projected = _dense(x, shape.width, f"attention.{name}")
        return tf.transpose(tf.reshape(projected, [-1, tokens, shape.heads, narrow]), [0, 2, 1, 3])

    with tf.name_scope("attention"):
        scores = tf.matmul(by_head("query") * narrow**-0.5, by_head("key"), transpose_b=True)
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), by_head("value")), [0, 2, 1, 3])
        return _dense(tf.reshape(mixed, [-1, tokens, shape.width]), shape.width, "output.dense")


def _perceptron(shape: TransformerShape, x: tf.Tensor) -> tf.Tensor:
    with tf.name_scope("mlp"):
        return _dense(tf.nn.gelu(_dense(x, shape.hidden, "fc1")), shape.width, "fc2")


def _dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
    """On three axes, Keras would add a dozen ops that work out the shape."""
    flat = layers.Dense(units, name=name)(tf.reshape(x, [-1, x.shape[-1]]))
    return tf.reshape(flat, [-1, x.shape[1], units])


class _Norm(layers.LayerNormalization):  # type: ignore[name-defined]
    """Centres first, as the formula does. Keras folds the mean into a shift."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        wide = tf.cast(x, tf.float32)
        centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        scores = centred * tf.math.rsqrt(variance + self.epsilon)
        return tf.cast(scores * self.gamma + self.beta, x.dtype)


class _Learnt(layers.Layer):  # type: ignore[name-defined]
    """A variable on its own, in the precision of the tensor that it is called with."""

    def __init__(self, shape: tuple[int, ...], name: str) -> None:
        super().__init__(name=name)
        self._shape = shape

    def build(self, _: tf.TensorShape) -> None:
        self._values = self.add_weight(WHOLE, self._shape, initializer="truncated_normal")

    def call(self, like: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._values, like.dtype)
