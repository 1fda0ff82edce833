"""Learning-rate schedules, and the step from a loss to new weights."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat.v1 import train as v1

from tidegate.config import Train
from tidegate.modules import devices, sessions
from tidegate.modules.estimator.internals import ScheduledFtrl, ftrl_scale
from tidegate.modules.estimator.plan import Rates

Gradients = Sequence[tuple[tf.Tensor | tf.IndexedSlices, tf.Variable]]


def learning_rate(rates: Rates, step: tf.Tensor) -> tf.Tensor:
    """The rate of the update that follows `step` earlier ones."""
    step = tf.cast(step, tf.float64)
    since_warmup = tf.maximum(step - rates.warmup, 0)
    decay = tf.constant(rates.decay, tf.float64)
    if rates.schedule == "piecewise":
        passed = step >= tf.constant(rates.drops, tf.float64)
        share = decay ** tf.reduce_sum(tf.cast(passed, tf.float64))
    elif rates.schedule == "exponential":
        share = decay ** (since_warmup / rates.period)
    elif rates.schedule == "cosine":
        share = (1 + tf.cos(math.pi * (since_warmup % rates.period) / rates.period)) / 2
    else:
        share = tf.ones_like(step)
    if rates.warmup:
        share *= tf.minimum((step + 1) / rates.warmup, 1)
    return tf.cast(rates.peak * share, tf.float32)


def optimizer(settings: Train, rate: tf.Tensor) -> v1.Optimizer:
    """One of tf.compat.v1's, since Keras's do not work in an Estimator under a strategy."""
    if settings.optimizer == "sgd":
        return v1.MomentumOptimizer(rate, settings.momentum)
    classes = {"adam": _DenseAdam, "adagrad": v1.AdagradOptimizer, "ftrl": ScheduledFtrl}
    return classes[str(settings.optimizer)](rate)


class _DenseAdam(v1.AdamOptimizer):
    """Adam moves every row in any case, and its dense form is one op instead of twenty."""

    def apply_gradients(self, gradients: Gradients, *_: Any) -> tf.Operation:
        return super().apply_gradients([(tf.convert_to_tensor(g), v) for g, v in gradients])


def adopt_weights(ftrl: v1.Optimizer, session: tf.compat.v1.Session) -> None:
    """Makes Ftrl go on from the present weights, which its first step would otherwise erase.

    It computes each weight afresh from two sums, so the sums are set to give these weights.
    """
    if not isinstance(ftrl, v1.FtrlOptimizer):
        return
    sums = {
        linear: -sessions.read(session, variable) * ftrl_scale(ftrl, session)
        for variable in tf.compat.v1.trainable_variables()
        if (linear := ftrl.get_slot(variable, "linear")) is not None
    }
    sessions.assign(session, sums)


def minimise(
    loss: tf.Tensor, optimizer: v1.Optimizer, clip_norm: float | None, scale_loss: bool
) -> tuple[tf.Operation, tf.Tensor]:
    """The update, and the norm of the global batch's gradient before clipping."""
    if scale_loss:
        optimizer = tf.compat.v1.mixed_precision.MixedPrecisionLossScaleOptimizer(
            optimizer, "dynamic"
        )
    # This divides by the number of replicas, and applying sums over them.
    found = optimizer.compute_gradients(loss, gate_gradients=v1.Optimizer.GATE_OP)
    gradients = [(gradient, variable) for gradient, variable in found if gradient is not None]
    with tf.name_scope("gradient_norm"):
        dense = [tf.convert_to_tensor(gradient) for gradient, _ in gradients]
        norm = tf.linalg.global_norm(devices.over_replicas("SUM", dense))
    if clip_norm:
        with tf.name_scope("clip"):
            clipped, _ = tf.clip_by_global_norm([g for g, _ in gradients], clip_norm, norm)
            gradients = [(g, v) for g, (_, v) in zip(clipped, gradients, strict=True)]
    return optimizer.apply_gradients(gradients), norm
