"""A quantity: how labels are scaled, what a miss costs, and what an export answers.

Models learn the label standardised, in deviations from the training mean, so that one learning
rate and one penalty suit prices in millions and shares in thousandths. Only the export's last ops
go back to the label's own units.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.metrics.held_out import QuantityTally
from tidegate.modules import intervals
from tidegate.modules.fitting import Fitted, Predictor
from tidegate.modules.intervals import on_validation
from tidegate.modules.task import Features, Task
from tidegate.targets import HIGH, LOW, PREDICTION
from tidegate.targets.objectives import Floats, SquaredError
from tidegate.targets.regression import Scores

_LARGEST = float(np.finfo(np.float32).max)


class Head:
    label_type = encoded_type = tf.float32
    width = 1
    class_weights = None
    steady_metric = "loss"

    def __init__(self, task: Task) -> None:
        spread = task.dataset.spread
        assert spread, "ExampleGen measures every quantity."
        self._task, self._spread = task, spread
        self._mean, self._unit = spread.mean, spread.deviation or 1.0

    def encode(self, labels: npt.NDArray[Any]) -> npt.NDArray[np.float32]:
        return ((np.asarray(labels, np.float64) - self._mean) / self._unit).astype(np.float32)

    def standardised(self, labels: tf.Tensor) -> tf.Tensor:
        """`encode`, in a graph."""
        return tf.cast((tf.cast(labels, tf.float64) - self._mean) / self._unit, tf.float32)

    def is_known(self, encoded: Floats) -> npt.NDArray[np.bool_]:
        return np.isfinite(encoded)

    def from_bits(self, bits: tf.Tensor) -> tf.Tensor:
        return tf.bitcast(bits, tf.float32)

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.multiply(tf.square(logits[:, 0] - labels), 0.5, name="squared_error")

    def weights(self, labels: tf.Tensor) -> None:
        return None

    def objective(self) -> SquaredError:
        zero = -self._mean / self._unit if self._spread.minimum >= 0 else None
        return SquaredError(self._unit, zero)

    def for_own_code(self, logits: tf.Tensor) -> tf.Tensor:
        """In the shape of the labels. With a column, `logits - labels` would be a square."""
        return logits[:, 0]

    def canned(self) -> Callable[..., tf.estimator.Estimator]:
        regressor: Callable[..., Any] = tf.estimator.DNNLinearCombinedRegressor
        return regressor

    def from_canned(self, predictions: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return predictions["predictions"]

    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        return logits

    def mean(self, members: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(members, axis=0)

    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> Features:
        return {"rmse": self._unit * tf.sqrt(2 * tf.reduce_mean(self.loss(logits, labels)))}

    def tally(self) -> QuantityTally:
        return QuantityTally(self._mean, self._unit)

    def calibrated(self, predictor: Predictor, measured: Predictor | None = None) -> Predictor:
        """Its logits have three columns: the prediction, and the ends of its interval."""
        if measured and measured.interval and not predictor.held_out:
            interval = measured.interval
        else:
            held_out = predictor.held_out or on_validation(self._task, predictor)
            interval = intervals.fit(held_out, self._task.train.seed)

        def with_ends(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
            logits = predictor.logits(features, session)
            with tf.name_scope("interval"):
                return tf.concat([logits, *interval.ends(logits, features)], axis=1)

        return dataclasses.replace(predictor, logits=with_ends, interval=interval)

    def warnings(self, calibrated: Fitted) -> list[str]:
        interval = calibrated.predictor.interval
        return list(interval.warnings) if interval else []

    def outputs(self, logits: tf.Tensor, best_threshold: float | None) -> Features:
        """A label that never changed sign in training is not predicted to."""
        values = tf.cast(logits, tf.float64) * self._unit + self._mean
        least = 0.0 if self._spread.minimum >= 0 else -_LARGEST
        most = 0.0 if self._spread.maximum <= 0 else _LARGEST
        columns = tf.unstack(tf.cast(tf.clip_by_value(values, least, most), tf.float32), 3, axis=1)
        named = zip((PREDICTION, LOW, HIGH), columns, strict=True)
        return {name: tf.identity(column, name=name) for name, column in named}

    def manifest_fields(self, best_threshold: float | None) -> dict[str, Any]:
        return {"task": self._task.dataset.task}

    def distances(self, one: Scores, other: Scores) -> Floats:
        """In deviations of the label."""
        return abs(self.encode(one.prediction) - self.encode(other.prediction))

    def losses(self, scores: Scores, labels: Floats) -> Floats:
        return self.objective().losses(self.encode(scores.prediction)[:, np.newaxis], labels)
