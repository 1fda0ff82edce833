"""The image networks. A new one is a function from images to features, and a line in NETWORKS.

Each takes any size of image, and `head` fits it to any number of classes. The layers of the ResNets
and of the vision transformer (Dosovitskiy and others, 2021) are named as their weights are.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Final

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.config import Train
from tidegate.errors import InputError
from tidegate.modules import sessions
from tidegate.modules.images.shapes import (
    CLASS_TOKEN,
    PATCHES,
    POSITIONS,
    RESNETS,
    ResNetShape,
    TransformerShape,
    resized_positions,
)
from tidegate.modules.images.weights import HEAD, TRANSFORMER, Weights

layers = tf.keras.layers

_TRANSFORMER, _PARAMETER = "transformer", "tensor"

Body = Callable[[tf.Tensor, bool], tf.Tensor]
"""From standardised images, and whether this is training, to `[batch, features]`."""

_RESNET, _HEAD = "resnet", "head"
_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def vit(shape: TransformerShape, images: tf.Tensor, training: bool) -> tf.Tensor:
    return transformer_stages(shape, images)[0]


def transformer_stages(
    shape: TransformerShape, images: tf.Tensor
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The class token, and a map of the patches after each quarter of the blocks."""
    if (side := images.shape[1] // shape.patch) == 0:
        raise InputError(
            f"model.image_size is {images.shape[1]}, less than one patch of this transformer.\n"
            f"Set it to a multiple of {shape.patch}."
        )
    with tf.name_scope(_TRANSFORMER):
        x = layers.Conv2D(shape.width, shape.patch, shape.patch, name=PATCHES)(images)
        x = tf.pad(tf.reshape(x, [-1, side * side, shape.width]), [[0, 0], [1, 0], [0, 0]])
        token = _Parameter((1, 1, shape.width), CLASS_TOKEN)(x)
        x += tf.pad(token, [[0, 0], [0, side * side], [0, 0]])
        x += _Parameter((1, side * side + 1, shape.width), POSITIONS)(x)
        outputs = []
        for block in range(shape.blocks):
            with tf.name_scope(f"encoder.layer.{block}"):
                x = _block(shape, x)
            outputs.append(x)
        norm = _LayerNorm(epsilon=shape.epsilon, name="layernorm")
        quarters = [norm(outputs[-1 - n * shape.blocks // 4]) for n in (3, 2, 1, 0)]
        maps = [tf.reshape(x[:, 1:], [-1, side, side, shape.width], "map") for x in quarters]
        return tf.identity(quarters[-1][:, 0], name="class_token"), maps


def _block(shape: TransformerShape, x: tf.Tensor) -> tf.Tensor:
    for number, branch in enumerate((_attention, _mlp), start=1):
        y = branch(shape, _LayerNorm(epsilon=shape.epsilon, name=f"norm{number}")(x))
        if shape.scales_branches:
            y *= _Parameter((shape.width,), f"layer_scale{number}.lambda1")(y)
        x += y
    return x


def _attention(shape: TransformerShape, x: tf.Tensor) -> tf.Tensor:
    tokens, depth = x.shape[1], shape.width // shape.heads

    def by_head(name: str) -> tf.Tensor:
        projected = _dense(x, shape.width, f"attention.{name}")
        return tf.transpose(tf.reshape(projected, [-1, tokens, shape.heads, depth]), [0, 2, 1, 3])

    with tf.name_scope("attention"):
        scores = tf.matmul(by_head("query") * depth**-0.5, by_head("key"), transpose_b=True)
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), by_head("value")), [0, 2, 1, 3])
        return _dense(tf.reshape(mixed, [-1, tokens, shape.width]), shape.width, "output.dense")


def _mlp(shape: TransformerShape, x: tf.Tensor) -> tf.Tensor:
    with tf.name_scope("mlp"):
        return _dense(tf.nn.gelu(_dense(x, shape.hidden, "fc1")), shape.width, "fc2")


def _dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
    """On three axes, Keras would add a dozen ops that work out the shape."""
    flat = layers.Dense(units, name=name)(tf.reshape(x, [-1, x.shape[-1]]))
    return tf.reshape(flat, [-1, x.shape[1], units])


class _LayerNorm(layers.LayerNormalization):  # type: ignore[name-defined]
    """Centres first, as the formula does. Keras folds the mean into a shift."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        wide = tf.cast(x, tf.float32)
        centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        scores = centred * tf.math.rsqrt(variance + self.epsilon)
        return tf.cast(scores * self.gamma + self.beta, x.dtype)


class _Parameter(layers.Layer):  # type: ignore[name-defined]
    """A bare variable, cast to the dtype of the tensor that the layer is called with."""

    def __init__(self, shape: tuple[int, ...], name: str) -> None:
        super().__init__(name=name)
        self._shape = shape

    def build(self, _: tf.TensorShape) -> None:
        self._values = self.add_weight(_PARAMETER, self._shape, initializer="truncated_normal")

    def call(self, like: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._values, like.dtype)


def cnn(images: tf.Tensor, training: bool) -> tf.Tensor:
    x = images
    for number, filters in enumerate((32, 64), start=1):
        with tf.name_scope(f"block{number}"):
            x = layers.Conv2D(filters, 5, padding="same", activation="relu", name="conv")(x)
            x = tf.nn.max_pool2d(x, 2, 2, "SAME")
    return layers.Dense(1024, activation="relu", name="dense")(_flatten(x, longest_side=16))


def alexnet(images: tf.Tensor, training: bool) -> tf.Tensor:
    x = images
    blocks = ((96, 11, 4), (256, 5, 1), (384, 3, 1), (384, 3, 1), (256, 3, 1))
    for number, (filters, side, stride) in enumerate(blocks, start=1):
        with tf.name_scope(f"block{number}"):
            x = layers.Conv2D(filters, side, stride, padding="same", name="conv")(x)
            x = tf.nn.relu(_batch_norm(x, training, "norm"))
            if number in (1, 2, 5):
                x = tf.nn.max_pool2d(x, 3, 2, "VALID" if x.shape[1] >= 3 else "SAME")
    x = _flatten(x, longest_side=7)
    for number in (1, 2):
        x = layers.Dense(4096, activation="relu", name=f"dense{number}")(x)
    return x


def darknet53(images: tf.Tensor, training: bool) -> tf.Tensor:
    def unit(
        x: tf.Tensor, name: str, filters: int, side: int, stride: int = 1, gain: float = 1
    ) -> tf.Tensor:
        with tf.name_scope(name):
            x = _convolution(x, filters, side, stride, "conv")
            return tf.nn.leaky_relu(_batch_norm(x, training, "norm", gain), alpha=0.1)

    x = unit(images, "stem", 32, 3)
    for stage, blocks in enumerate((1, 2, 8, 8, 4), start=1):
        filters = 32 << stage
        with tf.name_scope(f"stage{stage}"):
            x = unit(x, "down", filters, 3, stride=2)
            for block in range(1, blocks + 1):
                with tf.name_scope(f"block{block}"):
                    x += unit(unit(x, "squeeze", filters // 2, 1), "expand", filters, 3, gain=0)
    return tf.reduce_mean(x, axis=[1, 2], name="pool")


def resnet(layout: ResNetShape, images: tf.Tensor, training: bool) -> tf.Tensor:
    return resnet_stages(layout, images, training)[0]


def resnet_stages(
    layout: ResNetShape, images: tf.Tensor, training: bool
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The features, and the map that each stage gives.

    Scopes and layers have the names that a weights file gives them; see `pretrained_name`.
    """

    def residual(x: tf.Tensor, stage: int, stride: int) -> tf.Tensor:
        y, strided = x, layout.kernels.index(3) + 1
        for n, (side, filters) in enumerate(layout.convolutions(stage), start=1):
            is_last = n == len(layout.kernels)
            y = _convolution(y, filters, side, stride if n == strided else 1, f"conv{n}")
            y = _batch_norm(y, training, f"bn{n}", gain=0 if is_last else 1)
            y = y if is_last else tf.nn.relu(y)
        if x.shape[-1] != y.shape[-1]:
            x = _convolution(x, y.shape[-1], 1, stride, "downsample.0")
            x = _batch_norm(x, training, "downsample.1")
        return tf.nn.relu(x + y)

    with tf.name_scope(_RESNET):
        x = tf.nn.relu(_batch_norm(_convolution(images, 64, 7, 2, "conv1"), training, "bn1"))
        x = tf.nn.max_pool2d(_pad(x, 1), 3, 2, "VALID")
        maps = []
        for stage, blocks in enumerate(layout.blocks):
            with tf.name_scope(f"layer{stage + 1}"):
                for block in range(blocks):
                    with tf.name_scope(str(block)):
                        x = residual(x, stage, stride=2 if stage and not block else 1)
            maps.append(x)
        return tf.reduce_mean(x, axis=[1, 2], name="pool"), maps


def frozen(body: Callable[[tf.Tensor, bool], Any], images: tf.Tensor) -> Any:
    """Applies a body so that neither its weights nor its batch-norm statistics can move."""

    # A Keras layer with trainable=False still offers its variables to Estimator's optimizers.
    def untrainable(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        return create(**{**options, "trainable": False})

    with tf.variable_creator_scope(untrainable):
        return body(images, False)


def head(
    features: tf.Tensor, classes: int, training: bool, dropout: float, from_zero: bool = False
) -> tf.Tensor:
    """Logits, in float32 whatever the precision of the body."""
    with tf.name_scope(_HEAD):
        if dropout:
            features = layers.Dropout(dropout, name="dropout")(features, training=training)
        initializer = "zeros" if from_zero else "glorot_uniform"
        logits = layers.Dense(classes, kernel_initializer=initializer, dtype="float32", name=HEAD)
        return logits(tf.cast(features, tf.float32))


def pretrained_name(variable: tf.Variable) -> str | None:
    """The name in a weights file of a variable of a ResNet, a transformer or the head."""
    *scopes, own = variable.name.partition(":")[0].split("/")
    for root in (_RESNET, _TRANSFORMER, _HEAD):
        if root in scopes and own in (*_TORCH_NAMES, _PARAMETER):
            return ".".join(
                filter(None, [*scopes[scopes.index(root) + 1 :], _TORCH_NAMES.get(own)])
            )
    return None


def pretrained_values(weights: Weights, wanted: Iterable[tf.Variable]) -> sessions.Values:
    found = ((variable, pretrained_value(weights, variable)) for variable in wanted)
    return {variable: value for variable, value in found if value is not None}


def pretrained_value(weights: Weights, variable: tf.Variable) -> npt.NDArray[np.float32] | None:
    if (name := pretrained_name(variable)) is None:
        return None
    value = weights.tensor(name)
    return resized_positions(value, variable.shape[1]) if name == POSITIONS else value


def _convolution(x: tf.Tensor, filters: int, side: int, stride: int, name: str) -> tf.Tensor:
    """Pads symmetrically, which "same" does not when there is a stride."""
    return layers.Conv2D(
        filters,
        side,
        stride,
        padding="same" if stride == 1 else "valid",
        use_bias=False,
        kernel_initializer="he_normal",
        name=name,
    )(x if stride == 1 else _pad(x, side // 2))


def _batch_norm(x: tf.Tensor, training: bool, name: str, gain: float = 1) -> tf.Tensor:
    """A residual branch ends with a `gain` of 0, so that it starts as the identity."""
    return layers.BatchNormalization(
        # With Keras's 0.99, the averages of a short run would still be near where they began.
        momentum=0.9,
        epsilon=1e-5,
        gamma_initializer=tf.constant_initializer(gain),
        name=name,
    )(x, training=training)


def _pad(x: tf.Tensor, margin: int) -> tf.Tensor:
    return tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else x


def _flatten(x: tf.Tensor, longest_side: int) -> tf.Tensor:
    """Pools a larger map first, or the dense layer would grow with the image's area."""
    if (factor := -(-x.shape[1] // longest_side)) > 1:
        x = tf.nn.max_pool2d(x, factor, factor, "SAME")
    return layers.Flatten(name="flatten")(x)


@dataclasses.dataclass(frozen=True)
class Network:
    """A body, and its default settings for training from random weights."""

    body: Body
    recipe: Train
    image_size: int = 224
    augment: bool = True
    dropout: float = 0.0


_ADAM = Train(epochs=10, batch_size=64, optimizer="adam", learning_rate=0.001, schedule="cosine")
_SGD = Train(
    epochs=10, batch_size=32, optimizer="sgd", learning_rate=0.01, schedule="cosine", l2=5e-4
)
_WARMED_ADAM = _ADAM.model_copy(update={"learning_rate": 3e-4, "warmup_epochs": 1})

NETWORKS: Final = {
    "cnn": Network(cnn, _ADAM, image_size=32, augment=False, dropout=0.4),
    "alexnet": Network(alexnet, _SGD),
    "darknet53": Network(darknet53, _SGD),
    "resnet18": Network(functools.partial(resnet, RESNETS["resnet18"]), _SGD),
    "resnet50": Network(functools.partial(resnet, RESNETS["resnet50"]), _SGD),
    TRANSFORMER: Network(functools.partial(vit, TransformerShape()), _WARMED_ADAM),
}
