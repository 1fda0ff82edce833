"""All that the Trainer takes from the private parts of Keras, Estimator and TensorFlow.

tests/modules/estimator/test_internals.py fails when one of them moves.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from keras.src.engine import base_layer_utils
from keras.src.legacy_tf_layers.base import Layer as CollectionLayer
from keras.src.utils.tf_utils import get_reachable_from_inputs

from tidegate.modules import sessions
from tidegate.modules.estimator import checkpoints

EvaluateFn = Callable[[str], dict[str, Any]]


class LayerEffects:
    """The side effects of layers: batch-norm updates and regularisation losses.

    Keras keeps these on each layer and leaves the graph's collections empty, so a `model_fn` that
    does not hold every layer would silently lose them.
    """

    def __init__(self) -> None:
        self.layers: dict[int, tf.keras.layers.Layer] = {}

    def updates(self) -> list[tf.Operation]:
        own = [update for layer in self._keras() if layer.trainable for update in layer._updates]
        return _runnable(own + tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.UPDATE_OPS))

    def losses(self) -> list[tf.Tensor]:
        # `layer.losses` includes those of nested layers, which are recorded separately.
        losses = tf.compat.v1.losses.get_regularization_losses()
        for layer in self._keras():
            losses += [*layer._losses, *(penalty() for penalty in layer._callable_losses)]
        runnable = _runnable([loss for loss in losses if loss is not None])
        return [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in runnable]

    def _keras(self) -> list[tf.keras.layers.Layer]:
        """Excludes tf.compat.v1.layers, which do fill the collections."""
        return [layer for layer in self.layers.values() if not isinstance(layer, CollectionLayer)]


@contextlib.contextmanager
def recorded() -> Iterator[LayerEffects]:
    """Records every layer that is called inside the block."""
    effects = LayerEffects()
    # Each call enters this object. It belongs to the thread, and so to one replica.
    calls = base_layer_utils.call_context()
    enter = calls.enter

    def record(layer: tf.keras.layers.Layer, *arguments: Any, **options: Any) -> Any:
        effects.layers[id(layer)] = layer
        return enter(layer, *arguments, **options)

    calls.enter = record
    try:
        yield effects
    finally:
        del calls.enter


def _runnable(candidates: list[Any]) -> list[Any]:
    """Drops the ops that depend on a `keras.Input`, which nothing feeds."""
    if not candidates:
        return []
    operations = tf.compat.v1.get_default_graph().get_operations()
    unfed = get_reachable_from_inputs([op for op in operations if op.type == "Placeholder"])
    return [candidate for candidate in candidates if candidate not in unfed]


def estimator(
    model_fn: Callable[..., Any], config: tf.estimator.RunConfig, evaluator: EvaluateFn | None
) -> tf.estimator.Estimator:
    """A cluster deep-copies its Estimator, so this one reaches all else through closures."""

    class Estimator(tf.estimator.Estimator):
        def evaluate(self, checkpoint_path: str, **_: Any) -> dict[str, Any]:
            assert evaluator, "Only the chief evaluates."
            return evaluator(checkpoint_path)

        def _assert_members_are_not_overridden(self) -> None:
            """Allows the `evaluate` above, which keeps its graph between checkpoints."""

    # A strategy would have AutoGraph rewrite all that `model_fn` calls. One device does not.
    autograph = tf.__internal__.autograph
    as_written = autograph.tf_convert(
        model_fn, autograph.control_status_ctx(), convert_by_default=False
    )
    return Estimator(
        lambda features, labels, mode: as_written(features, labels, mode), config=config
    )


class CheckpointHook(tf.estimator.CheckpointSaverHook):
    def __init__(self, folder: str, every: int, listeners: list[Any]) -> None:
        super().__init__(
            folder,
            save_steps=every,
            checkpoint_basename=checkpoints.BASENAME,
            listeners=listeners,
            save_graph_def=False,
        )
        # Otherwise the hook runs the session a second time at every step, to read the step.
        self._set_steps_per_run(1)

    def begin(self) -> None:
        # The stock hook opens an event file with a copy of the default graph, which nobody reads.
        with tf.Graph().as_default():
            tf.compat.v1.summary.FileWriterCache.get(self._checkpoint_dir)
        super().begin()

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        """Unlike the stock hook, saves neither the graph nor the initial weights."""
        step = sessions.steps_done(session)
        self._timer.update_last_triggered_step(step)
        # Listeners expect a first save here, and skip it.
        for listener in self._listeners:
            listener.after_save(session, step)

    def end(self, session: tf.compat.v1.Session) -> None:
        super().end(session)
        tf.compat.v1.summary.FileWriterCache.clear()


class DenseAdam(tf.compat.v1.train.AdamOptimizer):
    """Adam updates every row anyway, and its dense update is one op instead of twenty."""

    def apply_gradients(self, gradients: Any, *_: Any) -> tf.Operation:
        return super().apply_gradients([(tf.convert_to_tensor(g), v) for g, v in gradients])


class Muon(DenseAdam):
    """Orthogonalised momentum for the kernels of hidden layers, and AdamW for all else.

    It needs a few times fewer steps than Adam (Jordan and others, 2024). A kernel's first axis is
    its inputs and its last its outputs. An axis between them is that of an ensemble's members.
    """

    MOMENTUM, GAIN, DECAY = 0.9, 4.0, 0.3

    def __init__(self, rate: tf.Tensor) -> None:
        super().__init__(rate, self.MOMENTUM, beta2=0.95)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        if "kernel" not in var.name:
            return super()._resource_apply_dense(grad, var)
        step = self.DECAY * var
        if "hidden" not in var.name or var.shape.rank not in (2, 3):
            with tf.control_dependencies([grad]):
                decayed = var.assign_sub(self._lr_t * step, read_value=False)
            with tf.control_dependencies([decayed]):
                return super()._resource_apply_dense(grad, var)
        slot = self.get_slot(var, "m")
        ahead = grad + self.MOMENTUM * slot.assign(self.MOMENTUM * slot + grad)
        stack = tf.transpose(tf.reshape(ahead, [var.shape[0], -1, var.shape[-1]]), [1, 0, 2])
        step += self.GAIN * tf.reshape(tf.transpose(_orthogonalised(stack), [1, 0, 2]), var.shape)
        return var.assign_sub(self._lr_t * step, read_value=False)


def _orthogonalised(matrices: tf.Tensor) -> tf.Tensor:
    """Brings all singular values near 1, by Newton-Schulz steps with Jordan's coefficients."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = tf.math.l2_normalize(matrices, axis=[1, 2], epsilon=1e-30)
    for _ in range(4):
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)
        factor = 2.0315 * tf.matmul(gram, gram) - 4.775 * gram
        x = 3.4445 * x + (tf.matmul(x, factor) if is_tall else tf.matmul(factor, x))
    return x


class ScheduledFtrl(tf.compat.v1.train.FtrlOptimizer):
    """Scales each step by the rate. The stock one scales the weights, so a decay shrinks them."""

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        return tf.raw_ops.ResourceApplyFtrl(**self._arguments(grad, var))

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        return tf.raw_ops.ResourceSparseApplyFtrl(indices=indices, **self._arguments(grad, var))

    def _arguments(self, gradient: tf.Tensor, variable: tf.Variable) -> dict[str, Any]:
        return {
            "var": variable.handle,
            "accum": self.get_slot(variable, "accum").handle,
            "linear": self.get_slot(variable, "linear").handle,
            "grad": gradient,
            "lr": self._learning_rate_tensor,
            "l1": 0.0,
            "l2": 0.0,
            "lr_power": -0.5,
            "multiply_linear_by_lr": True,
        }


def ftrl_scale(ftrl: tf.compat.v1.train.FtrlOptimizer, session: tf.compat.v1.Session) -> float:
    """What Ftrl divides its linear sum by to get a weight, before any step."""
    rate = 1 if isinstance(ftrl, ScheduledFtrl) else ftrl._learning_rate
    rate = session.run(rate) if tf.is_tensor(rate) else rate
    return math.sqrt(ftrl._initial_accumulator_value) / float(rate)
