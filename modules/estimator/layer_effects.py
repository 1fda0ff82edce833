"""Collects what layers ask for beside their output: batch-norm updates and regularisation losses.

Keras keeps these on each layer and leaves the graph's collections empty, so a `model_fn` that
does not hold every layer would lose them without a word.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from keras.src.engine import base_layer_utils
from keras.src.legacy_tf_layers.base import Layer as CollectionLayer
from keras.src.utils.tf_utils import get_reachable_from_inputs


class Effects:
    def __init__(self) -> None:
        self.layers: dict[int, tf.keras.layers.Layer] = {}

    def updates(self) -> list[tf.Operation]:
        own = [update for layer in self._keras() if layer.trainable for update in layer._updates]
        return _runnable(own + tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.UPDATE_OPS))

    def losses(self) -> list[tf.Tensor]:
        # `layer.losses` repeats those of nested layers, which are here in their own right.
        losses = tf.compat.v1.losses.get_regularization_losses()
        for layer in self._keras():
            losses += [*layer._losses, *(penalty() for penalty in layer._callable_losses)]
        runnable = _runnable([loss for loss in losses if loss is not None])
        return [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in runnable]

    def _keras(self) -> list[tf.keras.layers.Layer]:
        """Less tf.compat.v1.layers, which do fill the collections."""
        return [layer for layer in self.layers.values() if not isinstance(layer, CollectionLayer)]


@contextlib.contextmanager
def recorded() -> Iterator[Effects]:
    """Notes every layer that is called inside."""
    effects = Effects()
    # Each call enters this object. It belongs to the thread, and so to one replica.
    calls = base_layer_utils.call_context()
    enter = calls.enter

    def note(layer: tf.keras.layers.Layer, *arguments: Any, **options: Any) -> Any:
        effects.layers[id(layer)] = layer
        return enter(layer, *arguments, **options)

    calls.enter = note
    try:
        yield effects
    finally:
        del calls.enter


def _runnable(candidates: list[Any]) -> list[Any]:
    """Less those from a functional model's first pass, over a `keras.Input` that nothing feeds."""
    if not candidates:
        return []
    operations = tf.compat.v1.get_default_graph().get_operations()
    unfed = get_reachable_from_inputs([op for op in operations if op.type == "Placeholder"])
    return [candidate for candidate in candidates if candidate not in unfed]
