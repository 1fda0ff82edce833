"""A forecast's head. A model learns each label on its own series' scale, which is an input."""

from collections.abc import Mapping
from typing import Final

import tensorflow as tf

from tidegate.config import series
from tidegate.config.train import Loss
from tidegate.records.dataset import Spread
from tidegate.records.manifest import HIGH, LOW, PREDICTION
from tidegate.targets import objectives
from tidegate.targets.forecast.metrics import ECHOED
from tidegate.targets.objectives import Objective
from tidegate.targets.regression import graph

Inputs = Mapping[str, tf.Tensor]

# A series that has been flat has next to no usual error, so one jump would outweigh all others.
_MOST_ERRORS = 30.0


def _given(inputs: Inputs, name: str, default: float) -> tf.Tensor:
    values = tf.cast(inputs[name], tf.float64)
    return tf.where(tf.math.is_nan(values), tf.constant(default, tf.float64), values)


class _ForecastHead(graph.RegressionHead):
    widens_with = series.STEP

    def __init__(self, spread: Spread) -> None:
        super().__init__(spread)
        self._mean, self._unit = 0.0, 1.0

    def _frame(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        """Each row's origin and unit."""
        return _given(inputs, series.BASE, 0), _given(inputs, series.SCALE, 1)

    def learnt(self, labels: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        origin, unit = self._frame(inputs)
        scaled = tf.cast(tf.math.divide_no_nan(tf.cast(labels, tf.float64) - origin, unit), "float")
        return tf.clip_by_value(scaled, -_MOST_ERRORS, _MOST_ERRORS)

    def answers(self, logits: tf.Tensor, inputs: Inputs) -> dict[str, tf.Tensor]:
        origin, unit = self._frame(inputs)
        is_floored = _given(inputs, series.FLOOR, 0) > 0
        found = {}
        for name, column in zip((PREDICTION, LOW, HIGH), tf.unstack(logits, 3, 1), strict=True):
            values = origin + unit * tf.cast(column, tf.float64)
            found[name] = tf.where(is_floored, tf.maximum(values, 0), values)
        base, scale = _ForecastHead._frame(self, inputs)
        echoed = (
            base + scale * _given(inputs, series.NAIVE, 0),
            scale * _given(inputs, series.NAIVE_ERROR, 0),
            _given(inputs, series.STEP, 0),
        )
        found |= dict(zip(ECHOED, echoed, strict=True))
        return {name: tf.identity(tf.cast(each, "float"), name) for name, each in found.items()}


class _Squared(_ForecastHead):
    def objective(self) -> Objective:
        return objectives.SquaredError()


class _Absolute(_ForecastHead, graph.AbsoluteHead):
    pass


class _OfRatios(_ForecastHead):
    def _frame(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        base, scale = super()._frame(inputs)
        return 0 * base, tf.maximum(base, 0) + scale / 10


class _Poisson(_OfRatios, graph.PoissonHead):
    pass


class _Tweedie(_OfRatios, graph.TweedieHead):
    pass


HEADS: Final[dict[Loss, type[_ForecastHead]]] = {
    "squared": _Squared,
    "absolute": _Absolute,
    "poisson": _Poisson,
    "tweedie": _Tweedie,
}
