"""What training reports: TensorBoard's event files, the progress bar and the report's curves."""

import math
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tidegate.errors import InputError
from tidegate.modules import sessions
from tidegate.records.training import report_progress

Curves = dict[str, list[tuple[int, float]]]

# A key that is not a string keeps a collection out of saved graphs.
_SCALARS = ("tidegate", "scalars")
_POINTS, _LONGEST_GAP = 100, 500
_SECONDS_BETWEEN_REPORTS = 0.25


class SummaryWriter:
    """Event files for `train` and `validation`, and the same scalars as curves."""

    def __init__(
        self,
        folder: str,
        earlier: Curves,
        progress: Callable[[int, int, float], None] = report_progress,
    ) -> None:
        self._folder, self.progress = folder, progress
        self._writers: dict[str, tf.compat.v1.summary.FileWriter] = {}
        self.curves: Curves = {}
        # A resumed run has a new folder, and would show curves that start halfway.
        for name, points in earlier.items():
            split, _, tag = name.partition("/")
            for step, value in points:
                self.add(split, step, {tag: value})

    def add(self, split: str, step: int, scalars: Mapping[str, float]) -> None:
        summary = tf.compat.v1.Summary()
        for tag, value in scalars.items():
            if math.isfinite(value):
                summary.value.add(tag=tag, simple_value=value)
                self.curves.setdefault(f"{split}/{tag}", []).append((step, float(value)))
        self.file_writer(split).add_summary(summary, step)

    def file_writer(self, split: str) -> tf.compat.v1.summary.FileWriter:
        if split not in self._writers:
            with tf.Graph().as_default():
                path = os.path.join(self._folder, split)
                self._writers[split] = tf.compat.v1.summary.FileWriter(path, flush_secs=10)
        return self._writers[split]

    def close(self) -> None:
        for file_writer in self._writers.values():
            file_writer.close()


def scalar(name: str, value: tf.Tensor) -> None:
    """Adds a scalar of the training graph to the curves. The first replica's value is used."""
    if name not in _collected_scalars():
        tf.compat.v1.add_to_collection(_SCALARS, (name, value))


def variables() -> None:
    with tf.name_scope("variables"):
        for variable in tf.compat.v1.trainable_variables():
            with tf.name_scope(sessions.variable_name(variable).removeprefix("model/")):
                value = tf.convert_to_tensor(variable)
                # Names are compared without case, and "Mean" would push the tag to "mean_1".
                tf.compat.v1.summary.scalar("mean", tf.reduce_mean(value, name="average"))
                tf.compat.v1.summary.scalar("deviation", tf.math.reduce_std(value))
                tf.compat.v1.summary.scalar("minimum", tf.reduce_min(value))
                tf.compat.v1.summary.scalar("maximum", tf.reduce_max(value))
                # A histogram fails on a value that is not finite, before the loss can say why.
                finite = tf.boolean_mask(value, tf.math.is_finite(value))
                tf.compat.v1.summary.histogram("histogram", finite)


def diverged(step: int) -> InputError:
    return InputError(
        f"The loss is no longer a finite number after {step:,} steps.\n"
        "Lower train.learning_rate, or set train.warmup_epochs or train.clip_norm. "
        "In a model of your own, look for a logarithm of zero or a division by it."
    )


class LoggingHook(tf.estimator.SessionRunHook):
    """Checks the loss at every step, and writes summaries a hundred times or more in a run.

    Every worker has one, since all must fetch the all-reduced values. Only the chief has a writer.
    """

    def __init__(self, steps: int, writer: SummaryWriter | None) -> None:
        self._steps, self._writer = steps, writer
        self._every = min(math.ceil(steps / _POINTS), _LONGEST_GAP)
        self._losses: list[float] = []
        self._reported = -math.inf
        self.step = 0

    def begin(self) -> None:
        self._scalars = _collected_scalars()
        # Estimator adds a summary of the loss that would double the one written here.
        collected = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SUMMARIES)
        self._others = [summary for summary in collected if "/" in summary.op.name]

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        self.step = sessions.steps_done(session)
        if self._writer:
            self._writer.file_writer("train").add_graph(session.graph)

    def before_run(self, run_context: Any) -> tf.estimator.SessionRunArgs:
        if self._is_due():
            return tf.estimator.SessionRunArgs((self._scalars, self._others))
        return tf.estimator.SessionRunArgs(({"loss": self._scalars["loss"]}, []))

    def after_run(self, run_context: Any, run_values: Any) -> None:
        scalars, others = run_values.results
        if not math.isfinite(scalars["loss"]):
            raise diverged(self.step)
        self._losses.append(float(scalars["loss"]))
        if self._writer and (self._is_last() or self._is_report_due()):
            recent = self._losses[-20:]
            self._writer.progress(self.step + 1, self._steps, sum(recent) / len(recent))
            self._reported = time.monotonic()
        if self._is_due():
            if self._writer:
                mean = sum(self._losses) / len(self._losses)
                self._writer.add("train", self.step, {**scalars, "loss": mean})
                for summary in others:
                    self._writer.file_writer("train").add_summary(summary, self.step)
            self._losses.clear()
        self.step += 1

    def _is_due(self) -> bool:
        return self.step % self._every == 0 or self._is_last()

    def _is_last(self) -> bool:
        return self.step + 1 == self._steps

    def _is_report_due(self) -> bool:
        return time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS


def _collected_scalars() -> dict[str, tf.Tensor]:
    return dict(tf.compat.v1.get_collection(_SCALARS))
