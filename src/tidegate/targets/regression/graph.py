"""A regression's head: how labels are scaled, what a residual costs, and the outputs.

Models learn the label standardised, in deviations from the training mean, so that one learning
rate and one penalty suit prices in millions and shares in thousandths. Only the export's last ops
go back to the label's own units. Each value of `train.loss` has a head.
"""

from collections.abc import Callable, Mapping
from typing import Any, Final

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from scipy import special

from tidegate.config.train import Loss
from tidegate.errors import InputError
from tidegate.records.dataset import Spread
from tidegate.records.manifest import HIGH, LOW, PREDICTION
from tidegate.targets import objectives
from tidegate.targets.answers import Floats, Mask
from tidegate.targets.graph import Head, SuspectLabel, highest
from tidegate.targets.objectives import Objective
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

    def objective(self) -> Objective:
        zero = -self._mean / self._unit if self._spread.stops_at_zero else None
        return objectives.SquaredError(self._unit, zero)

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
        errors = self.predictions(logits)[:, 0] - labels
        return {"rmse": self._unit * tf.sqrt(tf.reduce_mean(tf.square(errors)))}

    def tally(self) -> RegressionTally:
        return RegressionTally(self._mean, self._unit)

    def suspect_labels(self, predictions: Floats, labels: Floats) -> list[SuspectLabel]:
        def spelt(standardised: float) -> str:
            return figure(self._mean + self._unit * float(standardised))

        residuals = np.abs(predictions[:, 0] - labels)
        rows = highest(residuals, _OUTLYING * np.median(residuals) / special.ndtri(0.75))
        return [SuspectLabel(row, spelt(labels[row]), spelt(predictions[row, 0])) for row in rows]

    def outputs(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Takes predictions and their ends. A label that keeps its sign keeps it here too."""
        values = tf.cast(logits, tf.float64) * self._unit + self._mean
        least = 0.0 if self._spread.stops_at_zero else -_LARGEST
        most = 0.0 if self._spread.maximum <= 0 else _LARGEST
        columns = tf.unstack(tf.cast(tf.clip_by_value(values, least, most), tf.float32), 3, axis=1)
        named = zip((PREDICTION, LOW, HIGH), columns, strict=True)
        return {name: tf.identity(column, name=name) for name, column in named}

    def manifest_fields(self) -> dict[str, Any]:
        return {"task": "regression"}

    def distances(self, one: Scores, other: Scores) -> Floats:
        """In deviations of the label."""
        return abs(one.prediction.astype(float) - other.prediction) / (self._spread.deviation or 1)

    def losses(self, scores: Scores, labels: Floats) -> Floats:
        objective = self.objective()
        means = self.encode(scores.prediction)[:, np.newaxis]
        return objective.losses(objective.scores(means), labels)


class _OtherLossHead(RegressionHead):
    def from_canned(self, predictions: Mapping[str, tf.Tensor]) -> tf.Tensor:
        raise InputError(
            "train.loss: an Estimator that is canned, or your own, brings its own loss.\n"
            "Set train.loss to squared, or choose another model.name."
        )


class AbsoluteHead(_OtherLossHead):
    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        squares = tf.square(logits[:, 0] - labels) + objectives.ROUNDING**2
        return tf.subtract(tf.sqrt(squares), objectives.ROUNDING, name="absolute_error")

    def objective(self) -> Objective:
        return objectives.AbsoluteError(self._unit)


class _RatioHead(_OtherLossHead):
    """A label is encoded as its ratio to the mean, and a logit is the logarithm of that ratio."""

    def __init__(self, spread: Spread) -> None:
        if not spread.stops_at_zero:
            raise InputError(
                f"train.loss: poisson and tweedie are for labels of 0 or more, and "
                f"{spread.negatives:,} of {spread.size:,} are below 0.\n"
                "Choose squared or absolute."
            )
        self._spread, self._mean, self._unit = spread, 0.0, abs(spread.mean) or 1.0

    def encode(self, labels: npt.NDArray[Any]) -> npt.NDArray[np.float32]:
        return np.maximum(super().encode(labels), 0)

    def standardised(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.maximum(super().standardised(labels), 0)

    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.minimum(logits, objectives.HIGHEST_LOGARITHM))


class PoissonHead(_RatioHead):
    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        of_label = tf.math.xlogy(labels, labels) - labels * (1 + logits[:, 0])
        return tf.add(of_label, self.predictions(logits[:, 0]), name="poisson")

    def objective(self) -> Objective:
        return objectives.Poisson()


class TweedieHead(_RatioHead):
    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        most = objectives.HIGHEST_LOGARITHM
        root = tf.exp(tf.clip_by_value(logits[:, 0], -most, most) / 2)
        return tf.divide(2 * tf.square(root - tf.sqrt(labels)), root, name="tweedie")

    def objective(self) -> Objective:
        return objectives.Tweedie()


HEADS: Final[dict[Loss, type[RegressionHead]]] = {
    "squared": RegressionHead,
    "absolute": AbsoluteHead,
    "poisson": PoissonHead,
    "tweedie": TweedieHead,
}
