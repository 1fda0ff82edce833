"""A regression's head: how labels are scaled, what a residual costs, and the outputs.

Models learn the label standardised, in deviations from the training mean, so that one learning
rate and one penalty suit prices in millions and shares in thousandths. Only the export's last ops
go back to the label's own units.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from scipy import special

from tidegate.records.dataset import Spread
from tidegate.records.manifest import HIGH, LOW, PREDICTION
from tidegate.targets.answers import Floats, Mask
from tidegate.targets.graph import Head, SuspectLabel, highest
from tidegate.targets.objectives import SquaredError
from tidegate.targets.regression.metrics import RegressionTally, Scores
from tidegate.wording import figure

_LARGEST = float(np.finfo(np.float32).max)
# In robust standard deviations of the residuals.
_OUTLYING = 5


class RegressionHead(Head):
    label_type = tf.float32
    width = 1
    steady_metric = "loss"
    has_interval = True

    def __init__(self, spread: Spread) -> None:
        self._spread = spread
        self._mean, self._unit = spread.mean, spread.deviation or 1.0

    def encode(self, labels: npt.NDArray[Any]) -> npt.NDArray[np.float32]:
        return ((np.asarray(labels, np.float64) - self._mean) / self._unit).astype(np.float32)

    def standardised(self, labels: tf.Tensor) -> tf.Tensor:
        """`encode`, in a graph."""
        return tf.cast((tf.cast(labels, tf.float64) - self._mean) / self._unit, tf.float32)

    def is_known(self, encoded: Floats) -> Mask:
        return np.isfinite(encoded)

    def from_bits(self, bits: tf.Tensor) -> tf.Tensor:
        return tf.bitcast(bits, tf.float32)

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.multiply(tf.square(logits[:, 0] - labels), 0.5, name="squared_error")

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

    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"rmse": self._unit * tf.sqrt(2 * tf.reduce_mean(self.loss(logits, labels)))}

    def tally(self) -> RegressionTally:
        return RegressionTally(self._mean, self._unit)

    def suspect_labels(self, predictions: Floats, labels: Floats) -> list[SuspectLabel]:
        def spelt(standardised: float) -> str:
            return figure(self._mean + self._unit * float(standardised))

        residuals = np.abs(predictions[:, 0] - labels)
        rows = highest(residuals, _OUTLYING * np.median(residuals) / special.ndtri(0.75))
        return [SuspectLabel(row, spelt(labels[row]), spelt(predictions[row, 0])) for row in rows]

    def outputs(self, logits: tf.Tensor, best_threshold: float | None) -> dict[str, tf.Tensor]:
        """A label that never changed sign in training is not predicted to."""
        values = tf.cast(logits, tf.float64) * self._unit + self._mean
        least = 0.0 if self._spread.minimum >= 0 else -_LARGEST
        most = 0.0 if self._spread.maximum <= 0 else _LARGEST
        columns = tf.unstack(tf.cast(tf.clip_by_value(values, least, most), tf.float32), 3, axis=1)
        named = zip((PREDICTION, LOW, HIGH), columns, strict=True)
        return {name: tf.identity(column, name=name) for name, column in named}

    def manifest_fields(self, best_threshold: float | None) -> dict[str, Any]:
        return {"task": "regression"}

    def distances(self, one: Scores, other: Scores) -> Floats:
        """In deviations of the label."""
        return abs(self.encode(one.prediction) - self.encode(other.prediction))

    def losses(self, scores: Scores, labels: Floats) -> Floats:
        return self.objective().losses(self.encode(scores.prediction)[:, np.newaxis], labels)
