"""Evaluates checkpoints on one graph. `Estimator.evaluate` would build a new one for each."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.metrics.held_out import Measured
from tidegate.modules.estimator import model_fn
from tidegate.modules.estimator.distribution import devices
from tidegate.modules.estimator.model_fn import Classifier


@dataclasses.dataclass(frozen=True)
class _Graph:
    session: tf.compat.v1.Session
    saver: tf.compat.v1.train.Saver
    restart: list[tf.Operation]
    seen: dict[str, tf.Tensor]
    own_values: dict[str, tf.Tensor]
    own_updates: list[tf.Operation]


@dataclasses.dataclass
class Validator:
    classifier: Classifier
    input_fn: Callable[[], tf.data.Dataset]
    config: tf.compat.v1.ConfigProto

    def __call__(self, checkpoint: str) -> Measured:
        """The loss is weighted as in training, without penalties. The metrics are unweighted."""
        task = self.classifier.task
        if not task.dataset.size("validation"):
            return Measured({})
        graph = self._graph
        with graph.session.graph.as_default():
            graph.saver.restore(graph.session, checkpoint)
        graph.session.run(graph.restart)
        tally, loss, weight = task.head.tally(), 0.0, 0.0
        while True:
            try:
                seen, _ = graph.session.run([graph.seen, graph.own_updates])
            except tf.errors.OutOfRangeError:
                break
            tally.add(seen[model_fn.PROBABILITIES], seen[model_fn.LABELS])
            weights = seen[model_fn.WEIGHTS].astype(np.float64)
            loss, weight = loss + weights @ seen[model_fn.LOSSES], weight + weights.sum()
        measured = tally.measure()
        if not weight:
            return measured
        own = graph.session.run(graph.own_values) if graph.own_values else {}
        scalars = {name: float(value) for name, value in own.items() if np.ndim(value) == 0}
        values = {**scalars, **measured.values, "loss": float(loss / weight)}
        return Measured(values, measured.threshold)

    def close(self) -> None:
        if "_graph" in vars(self):
            self._graph.session.close()

    @functools.cached_property
    def _graph(self) -> _Graph:
        v1 = tf.compat.v1
        # In float32, as it is served.
        with tf.Graph().as_default(), devices.precision("float32"):
            v1.train.create_global_step()
            with tf.device("/cpu:0"):
                iterator = v1.data.make_initializable_iterator(self.input_fn())
                features, labels = iterator.get_next()
            spec = self.classifier.model_fn(features, labels, tf.estimator.ModeKeys.EVAL)
            own = {name: _value_and_update(metric) for name, metric in spec.eval_metric_ops.items()}
            graph = _Graph(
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
