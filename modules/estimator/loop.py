"""`train_and_evaluate`, on one device, several, or a cluster of workers."""

import dataclasses
import math
import os
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tidegate.errors import InputError
from tidegate.modules.estimator import checkpoints, internals, summaries, warm_start
from tidegate.modules.estimator.checkpoints import Checkpoints
from tidegate.modules.estimator.distribution import cluster
from tidegate.modules.estimator.distribution.devices import Devices, precision
from tidegate.modules.estimator.internals import Review
from tidegate.modules.estimator.model_fn import Classifier
from tidegate.modules.estimator.validation import Validator
from tidegate.modules.learners import Together
from tidegate.modules.learners.board import Board
from tidegate.modules.task import Reading


@dataclasses.dataclass(frozen=True)
class Loop:
    classifier: Classifier
    devices: Devices
    checkpoints: Checkpoints
    first_step: int
    in_service: str | None
    """The export to start from."""

    def lead(self, board: Board, together: Together) -> list[str]:
        """Trains, and evaluates every checkpoint. Returns warnings for the user."""
        config = self.devices.session_config(training=False)
        validator = Validator(self.classifier, self._validation_input, config)
        start = warm_start.Start(self.classifier.task, self.in_service)

        def review(checkpoint: str) -> dict[str, Any]:
            step = checkpoints.step_of(checkpoint)
            if step == self.checkpoints.evaluated_step():
                return {"global_step": step}
            measured = validator(checkpoint)
            if not math.isfinite(measured.values.get("loss", 0)):
                raise summaries.diverged(step)
            board.add("validation", step, measured.values)
            self.checkpoints.add(step, measured, board.curves)
            return {**measured.values, "global_step": step}

        try:
            # A run may have been killed between saving a checkpoint and evaluating it.
            review(self.checkpoints.path(self.first_step))
            if self.first_step < self.classifier.plan.steps and not self.checkpoints.is_stalled():
                together(lambda: self._run(start, board, review))
        except tf.errors.ResourceExhaustedError as error:
            # A full disk raises the same.
            if not re.search("OOM|Out of memory", error.message):
                raise
            raise InputError(
                f"Training on batches of {self.classifier.plan.batch_size:,} ran out of memory.\n"
                "Lower train.batch_size, or choose a smaller model."
            ) from error
        finally:
            validator.close()
        return start.warnings

    def follow(self) -> None:
        """The part of a worker that is not the chief."""
        self._run(warm_start.Start(self.classifier.task, self.in_service), None, None)

    def _run(self, start: warm_start.Start, board: Board | None, review: Review | None) -> None:
        plan, alone = self.classifier.plan, self.devices.workers == 1
        watch = summaries.Watch(plan.steps, board)
        # Saving batch-norm statistics averages them over all workers, so each has to save.
        spare = os.path.join(self.classifier.task.scratch, "checkpoints")
        saver = internals.Saver(
            self.checkpoints.folder if review else spare,
            plan.checkpoint_steps,
            # In a cluster, `train_and_evaluate` leaves evaluation to a process of its own.
            [] if alone else [_Listener(self.checkpoints, review)],
        )
        stop = _Stop(
            watch, plan.checkpoint_steps, lambda: bool(review and self.checkpoints.is_stalled())
        )
        # Made or copied eagerly, a strategy would set up collectives that Estimator cannot use.
        with tf.Graph().as_default(), cluster.visible(not alone), precision(self.devices.precision):
            config = tf.estimator.RunConfig(
                model_dir=self.checkpoints.folder,
                tf_random_seed=plan.settings.seed,
                session_config=self.devices.session_config(training=True),
                train_distribute=self.devices.strategy(),
                # The hooks do all of this, and `Checkpoints` knows which ones must stay.
                save_summary_steps=0,
                save_checkpoints_secs=None,
                log_step_count_steps=None,
                keep_checkpoint_max=0 if review else 1,
            )
            tf.estimator.train_and_evaluate(
                internals.estimator(self.classifier.model_fn, config, review),
                tf.estimator.TrainSpec(self._train_input, plan.steps, [start, watch, saver, stop]),
                tf.estimator.EvalSpec(self._validation_input, steps=None, throttle_secs=0),
            )

    def _train_input(self, input_context: tf.distribute.InputContext | None = None) -> Any:
        plan, context = self.classifier.plan, input_context or tf.distribute.InputContext()
        reading = Reading(
            "train",
            context.get_per_replica_batch_size(plan.batch_size),
            training=True,
            # A resumed run must not go through the same batches again.
            seed=plan.settings.seed + self.first_step,
            worker=context.input_pipeline_id,
            workers=context.num_input_pipelines,
        )
        with tf.name_scope("input"), precision("float32"):
            return self.classifier.task.read(reading)

    def _validation_input(self) -> tf.data.Dataset:
        task = self.classifier.task
        batch_size = self.classifier.plan.batch_size // self.devices.replicas
        if not task.is_heavy:
            batch_size = max(batch_size, 1024)
        return task.read(Reading("validation", batch_size, training=False))


class _Listener(tf.estimator.CheckpointSaverListener):
    def __init__(self, saved: Checkpoints, review: Review | None) -> None:
        self._saved, self._review = saved, review

    def after_save(self, session: tf.compat.v1.Session, global_step_value: int) -> None:
        if self._review:
            self._review(self._saved.path(global_step_value))


class _Stop(tf.estimator.SessionRunHook):
    """Early stopping. Only the chief has the metrics, so its word is summed over all workers."""

    def __init__(self, watch: summaries.Watch, every: int, wanted: Callable[[], bool]) -> None:
        self._watch, self._every, self._wanted = watch, every, wanted

    def begin(self) -> None:
        strategy = tf.distribute.get_strategy()
        with tf.name_scope("train/early_stopping/"):
            self._vote = tf.compat.v1.placeholder(tf.float32, [])
            votes = strategy.run(lambda: tf.identity(self._vote))
            self._votes = strategy.reduce("SUM", votes, axis=None)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._watch.step % self._every == 0 and run_context.session.run(
            self._votes, {self._vote: self._wanted()}
        ):
            run_context.request_stop()
