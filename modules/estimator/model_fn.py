"""The shared `model_fn`, joining inference, loss and train, and its optimizers and schedules."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tidegate.config import Train
from tidegate.modules import devices, sessions
from tidegate.modules.estimator import internals, summaries
from tidegate.modules.estimator.internals import DenseAdam, Muon, ScheduledFtrl, ftrl_scale
from tidegate.modules.estimator.plan import RateSchedule, TrainingPlan
from tidegate.modules.own_code import ModelFunctions, OwnModel
from tidegate.modules.task import WEIGHT, Features, Task

Mode = tf.estimator.ModeKeys

# What evaluation fetches for each example.
PROBABILITIES, LABELS, LOSSES, WEIGHTS = "probabilities", "labels", "losses", "weights"
LOGITS_KEY = "logits"
# A collection of the training graph. A key that is not a string keeps it out of saved graphs.
LOGITS = ("tidegate", "logits")


Gradients = Sequence[tuple[tf.Tensor | tf.IndexedSlices, tf.Variable]]


@dataclasses.dataclass(frozen=True)
class EstimatorModel:
    task: Task
    plan: TrainingPlan
    own: OwnModel | None = None
    canned: tf.estimator.Estimator | None = None

    def model_fn(
        self, features: Features, labels: tf.Tensor | None, mode: str
    ) -> tf.estimator.EstimatorSpec:
        # Keras draws the seeds of its initializers from a generator that the graph's seed misses.
        tf.keras.utils.set_random_seed(self.plan.settings.seed)
        if self.canned and mode == Mode.TRAIN:
            return self._train_canned(self.canned, features, labels)

        with tf.name_scope("model"), internals.recorded() as effects:
            functions = self.own.load() if self.own else ModelFunctions(self.task.inference)
            logits = self._logits(functions, features, training=mode == Mode.TRAIN)
            probabilities = self.task.head.predictions(logits)
        if mode == Mode.PREDICT:
            return tf.estimator.EstimatorSpec(
                mode, {PROBABILITIES: probabilities, LOGITS_KEY: logits}
            )

        with tf.name_scope("loss"):
            losses, weights = self._losses(functions, logits, labels, features.get(WEIGHT))
            loss = _weighted_mean(losses, features.get(WEIGHT))
            if mode == Mode.TRAIN:
                loss = tf.add_n([loss, *self._l2(), *effects.losses()], name="total")
        if mode == Mode.EVAL:
            seen = {PROBABILITIES: probabilities, LABELS: labels, LOSSES: losses, WEIGHTS: weights}
            with tf.name_scope("metrics"):
                own_metrics = self._own_metrics(functions, logits, labels)
            return tf.estimator.EstimatorSpec(mode, seen, loss, eval_metric_ops=own_metrics)

        self._summarise_batch(loss, logits, labels)
        with tf.name_scope("train"):
            train_op, hooks = self._train(functions, loss, effects.updates())
        return tf.estimator.EstimatorSpec(
            mode, loss=loss, train_op=train_op, training_hooks=hooks, scaffold=_Scaffold()
        )

    def _logits(self, functions: ModelFunctions, features: Features, training: bool) -> tf.Tensor:
        if self.canned:
            spec = self.canned.model_fn(features, None, Mode.PREDICT, self.canned.config)
            return self.task.head.from_canned(spec.predictions)
        classes = self.task.head.width
        logits = functions.inference(self.task.prepare(features), classes, training)
        if classes == 1 and tf.is_tensor(logits) and logits.shape.rank == 1:
            logits = logits[:, tf.newaxis]
        if not (tf.is_tensor(logits) and logits.shape.is_compatible_with([None, classes])):
            raise self._invalid(functions.inference, logits, f"logits of shape [batch, {classes}]")
        if not tf.compat.v1.trainable_variables():
            problem = "the model has no trainable variable. Use a Keras layer or tf.Variable."
            raise self._error(functions.inference, problem)
        return tf.identity(tf.cast(logits, tf.float32), name="logits")

    def _losses(
        self,
        functions: ModelFunctions,
        logits: tf.Tensor,
        labels: tf.Tensor,
        weights: tf.Tensor | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Each example's loss and its weight."""
        head = self.task.head
        if functions.loss:
            losses = functions.loss(head.for_own_code(logits), labels)
        else:
            losses = head.loss(logits, labels)
        ranks = (0, 1, None) if weights is None else (1, None)
        if functions.loss and not (tf.is_tensor(losses) and losses.shape.rank in ranks):
            raise self._invalid(functions.loss, losses, "a loss for each example, of shape [batch]")
        losses = tf.broadcast_to(tf.cast(losses, tf.float32), tf.shape(labels))
        return losses, tf.ones_like(losses) if weights is None else weights

    def _l2(self) -> list[tf.Tensor]:
        strength = self.plan.settings.l2
        kernels = list(filter(self.task.penalised, tf.compat.v1.trainable_variables()))
        if not (strength and kernels):
            return []
        with tf.name_scope("l2"):
            return [strength * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])]

    def _train(
        self, functions: ModelFunctions, loss: tf.Tensor, updates: list[tf.Operation]
    ) -> tuple[tf.Operation, list[tf.estimator.SessionRunHook]]:
        settings, counter = self.plan.settings, tf.compat.v1.train.get_global_step()
        # Adding 0 makes a copy: a read alone shares its memory with the variable.
        step = counter.read_value() + 0
        with tf.name_scope("learning_rate"):
            rate = learning_rate(self.plan.rates, step)
        summaries.scalar("learning_rate", rate)
        hooks = []
        if functions.train:
            with tf.control_dependencies([step]):
                update = functions.train(loss, settings.model_copy(update={"learning_rate": rate}))
            if not (isinstance(update, tf.Operation) or tf.is_tensor(update)):
                raise self._invalid(functions.train, update, "the op that updates the weights")
        else:
            optimizer = make_optimizer(settings, rate)
            # Without loss scaling, small gradients underflow in float16.
            scale_loss = tf.keras.mixed_precision.global_policy().compute_dtype == "float16"
            update, norm = minimise(loss, optimizer, settings.clip_norm, scale_loss)
            summaries.scalar("gradient_norm", norm)
            hooks.append(_StepZeroHook(functools.partial(seed_ftrl_slots, optimizer)))
        # Assigned rather than incremented, since the user's train op may increment it too.
        with tf.control_dependencies([update, *updates]):
            return tf.group(counter.assign(tf.identity(step) + 1), name="step"), hooks

    def _train_canned(
        self, canned: tf.estimator.Estimator, features: Features, labels: tf.Tensor
    ) -> tf.estimator.EstimatorSpec:
        with tf.name_scope("model"):
            spec = canned.model_fn(features, labels, Mode.TRAIN, canned.config)
            logits = self.task.head.from_canned(spec.predictions)
        self._summarise_batch(spec.loss, logits, labels)
        return spec._replace(scaffold=_Scaffold())

    def _summarise_batch(self, loss: tf.Tensor, logits: tf.Tensor, labels: tf.Tensor) -> None:
        tf.compat.v1.add_to_collection(LOGITS, logits)
        with tf.name_scope("metrics"):
            scalars = {"loss": loss, **self.task.head.batch_metrics(logits, labels)}
            means = devices.all_reduce("MEAN", list(scalars.values()))
        for name, mean in zip(scalars, means, strict=True):
            summaries.scalar(name, mean)
        if self.plan.settings.variable_summaries:
            summaries.variables()

    def _own_metrics(
        self, functions: ModelFunctions, logits: tf.Tensor, labels: tf.Tensor
    ) -> dict[str, Any]:
        if functions.metrics is None:
            return {}
        found = functions.metrics(self.task.head.for_own_code(logits), labels)
        if not isinstance(found, dict):
            raise self._invalid(functions.metrics, found, "a dictionary of tensors by name")
        return {
            name: tf.compat.v1.metrics.mean(metric) if tf.is_tensor(metric) else metric
            for name, metric in found.items()
        }

    def _invalid(self, function: Callable[..., Any], result: Any, wanted: str) -> Exception:
        got = f"shape {result.shape}" if tf.is_tensor(result) else type(result).__name__
        name = getattr(function, "__name__", "it")
        return self._error(function, f"{name} returns {got}. Return {wanted}.")

    def _error(self, function: Callable[..., Any], problem: str) -> Exception:
        return self.own.mistake(function, problem) if self.own else ValueError(problem)


def _weighted_mean(losses: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """Relative to the global batch's mean weight, so that the weights' unit does not matter."""
    if weights is None:
        return tf.reduce_mean(losses)
    (mean_weight,) = devices.all_reduce("MEAN", [tf.reduce_mean(weights)])
    return tf.math.divide_no_nan(tf.reduce_mean(losses * weights), mean_weight)


def learning_rate(rates: RateSchedule, step: tf.Tensor) -> tf.Tensor:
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


def make_optimizer(settings: Train, rate: tf.Tensor) -> tf.compat.v1.train.Optimizer:
    """A tf.compat.v1 optimizer, since those of Keras fail in an Estimator under a strategy."""
    if settings.optimizer == "sgd":
        return tf.compat.v1.train.MomentumOptimizer(rate, settings.momentum)
    classes = {
        "adam": DenseAdam,
        "muon": Muon,
        "adagrad": tf.compat.v1.train.AdagradOptimizer,
        "ftrl": ScheduledFtrl,
    }
    return classes[str(settings.optimizer)](rate)


def minimise(
    loss: tf.Tensor,
    optimizer: tf.compat.v1.train.Optimizer,
    clip_norm: float | None,
    scale_loss: bool,
) -> tuple[tf.Operation, tf.Tensor]:
    """The update, and the norm of the global batch's gradient before clipping."""
    if scale_loss:
        optimizer = tf.compat.v1.mixed_precision.MixedPrecisionLossScaleOptimizer(
            optimizer, "dynamic"
        )
    # This divides by the number of replicas, and applying sums over them.
    found = optimizer.compute_gradients(loss, gate_gradients=tf.compat.v1.train.Optimizer.GATE_OP)
    gradients = [(gradient, variable) for gradient, variable in found if gradient is not None]
    with tf.name_scope("gradient_norm"):
        dense = [tf.convert_to_tensor(gradient) for gradient, _ in gradients]
        norm = tf.linalg.global_norm(devices.all_reduce("SUM", dense))
    if clip_norm:
        with tf.name_scope("clip"):
            clipped, _ = tf.clip_by_global_norm([g for g, _ in gradients], clip_norm, norm)
            gradients = [(g, v) for g, (_, v) in zip(clipped, gradients, strict=True)]
    return optimizer.apply_gradients(gradients), norm


def seed_ftrl_slots(ftrl: tf.compat.v1.train.Optimizer, session: tf.compat.v1.Session) -> None:
    """Makes Ftrl start from the current weights, which its first step would otherwise erase.

    Ftrl recomputes each weight from two accumulators, so they are set to give these weights.
    """
    if not isinstance(ftrl, tf.compat.v1.train.FtrlOptimizer):
        return
    sums = {
        linear: -sessions.read(session, variable) * ftrl_scale(ftrl, session)
        for variable in tf.compat.v1.trainable_variables()
        if (linear := ftrl.get_slot(variable, "linear")) is not None
    }
    sessions.assign(session, sums)


class _Scaffold(tf.compat.v1.train.Scaffold):
    def finalize(self) -> tf.compat.v1.train.Scaffold:
        """Groups the initializer and saver nodes into one box of TensorBoard's graph."""
        with tf.name_scope("setup"):
            return super().finalize()


class _StepZeroHook(tf.estimator.SessionRunHook):
    def __init__(self, action: Callable[[tf.compat.v1.Session], None]) -> None:
        self._action = action

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        if sessions.steps_done(session) == 0:
            self._action(session)
