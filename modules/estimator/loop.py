"""The Estimator learner: `train_and_evaluate`, on one device, several, or a cluster of workers.

It fits one of the task's networks, a canned Estimator, or the user's own model.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.errors import InputError
from tidegate.modules import devices, sessions
from tidegate.modules.devices import Devices, precision
from tidegate.modules.estimator import (
    checkpoints,
    cluster,
    internals,
    model_fn,
    plan,
    summaries,
    warm_start,
)
from tidegate.modules.estimator.checkpoints import Checkpoint, Checkpoints
from tidegate.modules.estimator.internals import EvaluateFn
from tidegate.modules.estimator.model_fn import EstimatorModel
from tidegate.modules.estimator.summaries import SummaryWriter
from tidegate.modules.estimator.warm_start import WarmStartHook
from tidegate.modules.fitting import ClusterRunner, Fitted, Fitting, Predictor
from tidegate.modules.own_code import OwnModel
from tidegate.modules.task import Features, ReadOptions
from tidegate.records.training import Training
from tidegate.targets.answers import Measured


def fit(fitting: Fitting) -> Fitted:
    """Resumes from the checkpoints in the folder, if there are any."""
    loop = _loop(fitting)
    model, store, planned = loop.model, loop.checkpoints, loop.model.plan
    warnings, chosen = list(planned.warnings), Checkpoint(step=0)
    writer = SummaryWriter(fitting.run_dir, store.history.curves, fitting.progress)
    with _blamed(model), contextlib.closing(writer):
        if planned.steps:
            warnings += loop.run_chief(writer, fitting.together or (lambda work: work()))
            warnings += store.warnings()
            chosen = store.best() if planned.settings.export == "best" else store.latest(1)[0]
    record = Training(
        devices=str(fitting.devices),
        first_step=loop.first_step,
        last_step=store.evaluated_step(),
        planned_steps=planned.steps,
        exported_step=chosen.step,
        curves=writer.curves,
        warnings=tuple(warnings),
    )

    def at(checkpoint: Checkpoint) -> Predictor:
        path = store.path(checkpoint.step) if checkpoint.step else None
        return predictor(model, path)

    latest = {each.step: at(each) for each in store.latest(planned.settings.export_latest)}
    return Fitted(at(chosen), chosen.metrics, record, latest)


def follow(fitting: Fitting) -> None:
    """Trains as a worker of a cluster, other than the chief."""
    loop = _loop(fitting)
    with _blamed(loop.model):
        loop.run_worker()


def predictor(model: EstimatorModel, checkpoint: str | None) -> Predictor:
    """Without a checkpoint, the predictor has the initial weights."""
    rows = {key: tuple(names) for key, names in model.task.row_names().items()}
    assets = (warm_start.RowNames(by_key=rows),) if rows else ()
    return Predictor(functools.partial(_logits, model, checkpoint), assets=assets)


def _logits(
    model: EstimatorModel,
    checkpoint: str | None,
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    v1 = tf.compat.v1
    others = len(v1.global_variables())
    # Variables are named after their scope, and must be named as in the checkpoint.
    with _blamed(model), session.graph.name_scope(None):
        spec = model.model_fn(features, None, tf.estimator.ModeKeys.PREDICT)
        own = [v1.train.get_global_step(), *v1.global_variables()[others:]]
        if checkpoint:
            v1.train.Saver(own, name="restore").restore(session, checkpoint)
        else:
            session.run([variable.initializer for variable in own])
            sessions.assign(session, warm_start.pretrained(model.task))
    return spec.predictions[model_fn.LOGITS_KEY]


def _loop(fitting: Fitting) -> Loop:
    task, found = fitting.task, fitting.devices
    planned = plan.for_task(task, found.replicas)
    if fitting.measured and planned.steps:
        # A refit stops at the same point of the schedule as the exported checkpoint.
        share = fitting.measured.exported_step / fitting.measured.planned_steps
        planned = dataclasses.replace(planned, steps=math.ceil(share * planned.steps))
    own = OwnModel(*task.model.own_code) if task.model.own_code else None
    with cluster.visible(False):
        model = EstimatorModel(task, planned, own, task.canned())
    # float16 has variables of its own, so a move to other GPUs may have to start again.
    name = "checkpoints-scaled" if found.precision == "mixed_float16" else "checkpoints"
    store = Checkpoints(os.path.join(fitting.folder, name), planned)
    return Loop(model, found, store, store.saved_step(), fitting.served)


def _blamed(model: EstimatorModel) -> contextlib.AbstractContextManager[None]:
    return model.own.blamed() if model.own else contextlib.nullcontext()


@dataclasses.dataclass(frozen=True)
class Loop:
    model: EstimatorModel
    devices: Devices
    checkpoints: Checkpoints
    first_step: int
    served: str | None
    """The export to start from."""

    @property
    def _is_light(self) -> bool:
        return self.model.task.is_light(self.model.plan.batch_size)

    def run_chief(self, writer: SummaryWriter, together: ClusterRunner) -> list[str]:
        """Trains, and evaluates every checkpoint. Returns warnings for the user."""
        config = self.devices.session_config(training=False, light=self._is_light)
        validator = Validator(self.model, self._validation_input, config)
        start = WarmStartHook(self.model.task, self.served)

        def evaluator(checkpoint: str) -> dict[str, Any]:
            step = checkpoints.step_of(checkpoint)
            if step == self.checkpoints.evaluated_step():
                return {"global_step": step}
            measured = validator(checkpoint)
            if not math.isfinite(measured.values.get("loss", 0)):
                raise summaries.diverged(step)
            writer.add("validation", step, measured.values)
            self.checkpoints.add(step, measured, writer.curves)
            return {**measured.values, "global_step": step}

        try:
            # A run may have been killed between saving a checkpoint and evaluating it.
            evaluator(self.checkpoints.path(self.first_step))
            if self.first_step < self.model.plan.steps and not self.checkpoints.is_stalled():
                together(lambda: self._run(start, writer, evaluator))
        except tf.errors.ResourceExhaustedError as error:
            # A full disk raises the same.
            if not re.search("OOM|Out of memory", error.message):
                raise
            raise InputError(
                f"Training on batches of {self.model.plan.batch_size:,} ran out of memory.\n"
                "Lower train.batch_size, or choose a smaller model."
            ) from error
        finally:
            validator.close()
        return start.warnings

    def run_worker(self) -> None:
        """Trains, and evaluates nothing."""
        self._run(WarmStartHook(self.model.task, self.served), None, None)

    def _run(
        self, start: WarmStartHook, writer: SummaryWriter | None, evaluator: EvaluateFn | None
    ) -> None:
        plan, alone = self.model.plan, self.devices.workers == 1
        logger = summaries.LoggingHook(plan.steps, writer)
        # Saving batch-norm statistics averages them over all workers, so each has to save.
        worker_folder = os.path.join(self.model.task.scratch, "checkpoints")
        saver = internals.CheckpointHook(
            self.checkpoints.folder if evaluator else worker_folder,
            plan.checkpoint_steps,
            # In a cluster, `train_and_evaluate` leaves evaluation to a process of its own.
            [] if alone else [_EvaluationListener(self.checkpoints, evaluator)],
        )
        stop = _EarlyStoppingHook(
            logger, plan.checkpoint_steps, lambda: bool(evaluator and self.checkpoints.is_stalled())
        )
        # Made or copied eagerly, a strategy would set up collectives that Estimator cannot use.
        with tf.Graph().as_default(), cluster.visible(not alone), precision(self.devices.precision):
            config = tf.estimator.RunConfig(
                model_dir=self.checkpoints.folder,
                tf_random_seed=plan.settings.seed,
                session_config=self.devices.session_config(training=True, light=self._is_light),
                train_distribute=self.devices.strategy(),
                # The hooks do all of this, and `Checkpoints` decides which checkpoints to keep.
                save_summary_steps=0,
                save_checkpoints_secs=None,
                log_step_count_steps=None,
                keep_checkpoint_max=0 if evaluator else 1,
            )
            tf.estimator.train_and_evaluate(
                internals.estimator(self.model.model_fn, config, evaluator),
                tf.estimator.TrainSpec(self._train_input, plan.steps, [start, logger, saver, stop]),
                tf.estimator.EvalSpec(self._validation_input, steps=None, throttle_secs=0),
            )

    def _train_input(self, input_context: tf.distribute.InputContext | None = None) -> Any:
        plan, context = self.model.plan, input_context or tf.distribute.InputContext()
        options = ReadOptions(
            "train",
            context.get_per_replica_batch_size(plan.batch_size),
            training=True,
            # A resumed run must not repeat the same batches.
            seed=plan.settings.seed + self.first_step,
            worker=context.input_pipeline_id,
            workers=context.num_input_pipelines,
        )
        with tf.name_scope("input"), precision("float32"):
            return self.model.task.read(options)

    def _validation_input(self) -> tf.data.Dataset:
        task = self.model.task
        batch_size = self.model.plan.batch_size // self.devices.replicas
        if not task.is_heavy:
            batch_size = max(batch_size, 1024)
        return task.read(ReadOptions("validation", batch_size, training=False))


class _EvaluationListener(tf.estimator.CheckpointSaverListener):
    def __init__(self, store: Checkpoints, evaluator: EvaluateFn | None) -> None:
        self._store, self._review = store, evaluator

    def after_save(self, session: tf.compat.v1.Session, global_step_value: int) -> None:
        if self._review:
            self._review(self._store.path(global_step_value))


class _EarlyStoppingHook(tf.estimator.SessionRunHook):
    """Only the chief has the metrics, so its decision is all-reduced to the other workers."""

    def __init__(
        self, logger: summaries.LoggingHook, every: int, should_stop: Callable[[], bool]
    ) -> None:
        self._logger, self._every, self._should_stop = logger, every, should_stop

    def begin(self) -> None:
        strategy = tf.distribute.get_strategy()
        with tf.name_scope("train/early_stopping/"):
            self._vote = tf.compat.v1.placeholder(tf.float32, [])
            votes = strategy.run(lambda: tf.identity(self._vote))
            self._votes = strategy.reduce("SUM", votes, axis=None)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._logger.step % self._every == 0 and run_context.session.run(
            self._votes, {self._vote: self._should_stop()}
        ):
            run_context.request_stop()


@dataclasses.dataclass(frozen=True)
class _ValidationGraph:
    session: tf.compat.v1.Session
    saver: tf.compat.v1.train.Saver
    restart: list[tf.Operation]
    seen: dict[str, tf.Tensor]
    own_values: dict[str, tf.Tensor]
    own_updates: list[tf.Operation]


@dataclasses.dataclass
class Validator:
    """Evaluates checkpoints on one graph. `Estimator.evaluate` would build a new one for each."""

    model: EstimatorModel
    input_fn: Callable[[], tf.data.Dataset]
    config: tf.compat.v1.ConfigProto

    def __call__(self, checkpoint: str) -> Measured:
        """The loss is weighted as in training, without penalties. The metrics are unweighted."""
        task = self.model.task
        if not task.dataset.size("validation"):
            return Measured({})
        graph = self._graph
        with graph.session.graph.as_default():
            graph.saver.restore(graph.session, checkpoint)
        graph.session.run(graph.restart)
        tally, loss, weight = task.head.tally(), 0.0, 0.0
        for seen, _ in sessions.batches(graph.session, [graph.seen, graph.own_updates]):
            tally.add(seen[model_fn.PROBABILITIES], seen[model_fn.LABELS])
            weights = seen[model_fn.WEIGHTS].astype(np.float64)
            loss, weight = loss + weights @ seen[model_fn.LOSSES], weight + weights.sum()
        measured = tally.measure()
        if not weight:
            return measured
        own = graph.session.run(graph.own_values) if graph.own_values else {}
        scalars = {name: float(value) for name, value in own.items() if np.ndim(value) == 0}
        values = {**scalars, **measured.values, "loss": float(loss / weight)}
        return Measured(values)

    def close(self) -> None:
        if "_graph" in vars(self):
            self._graph.session.close()

    @functools.cached_property
    def _graph(self) -> _ValidationGraph:
        v1 = tf.compat.v1
        # In float32, as it is served.
        with tf.Graph().as_default(), devices.precision("float32"):
            v1.train.create_global_step()
            with tf.device("/cpu:0"):
                iterator = v1.data.make_initializable_iterator(self.input_fn())
                features, labels = iterator.get_next()
            spec = self.model.model_fn(features, labels, tf.estimator.ModeKeys.EVAL)
            own = {name: _value_and_update(metric) for name, metric in spec.eval_metric_ops.items()}
            graph = _ValidationGraph(
                session=v1.Session(config=self.config),
                saver=v1.train.Saver(),
                restart=[iterator.initializer, v1.local_variables_initializer()],
                seen=spec.predictions,
                own_values={name: value for name, (value, _) in own.items()},
                own_updates=[update for _, update in own.values()],
            )
            graph.session.run(v1.tables_initializer())
            return graph


def _value_and_update(metric: Any) -> tuple[tf.Tensor, Any]:
    if isinstance(metric, tf.keras.metrics.Metric):
        return metric.result(), metric.updates
    value, update = metric
    return value, update
