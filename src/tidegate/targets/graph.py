"""The head: a target's part of the graph.

A model gives logits of shape `[batch, width]`. The head computes the loss from them in training,
and the outputs in an export.
"""

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tidegate.targets.answers import Array, Floats, Mask, Measured, Scores, Tally
from tidegate.targets.objectives import Objective


class SuspectLabel(NamedTuple):
    row: int
    given: str
    predicted: str


class Head(abc.ABC):
    label_type: tf.DType
    """The dtype of the label in a stored example."""
    width: int
    steady_metric: str
    """Ranks the checkpoints of a large network, whose loss may rise while it still improves."""
    has_interval: bool = False
    """Whether `outputs` takes the two ends of an interval, in columns after the logits."""
    widens_with: str | None = None
    """A feature with which that interval may only grow."""

    # From labels to a loss.

    def learnt(self, labels: tf.Tensor, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """A table's labels as `encode` takes them, given its raw columns."""
        return labels

    @abc.abstractmethod
    def encode(self, labels: Array) -> Array:
        """Four bytes for each label."""

    @abc.abstractmethod
    def is_known(self, encoded: Array) -> Mask:
        """Whether a model has an output for each label."""

    @abc.abstractmethod
    def from_bits(self, bits: tf.Tensor) -> tf.Tensor:
        """Encoded labels that were stored as int32, in the type that `loss` takes."""

    @abc.abstractmethod
    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """The loss of each example."""

    @abc.abstractmethod
    def objective(self) -> Objective:
        """The same loss, for the members of a blend."""

    def monotone_sign(self) -> int:
        """1 if what `monotone` is about rises with the objective's score, and -1 if it falls."""
        return 1

    def for_own_code(self, logits: tf.Tensor) -> tf.Tensor:
        """As the user's `loss` and `metrics` receive them."""
        return logits

    @abc.abstractmethod
    def canned(self) -> Callable[..., tf.estimator.Estimator]:
        """The canned wide-and-deep Estimator."""

    @abc.abstractmethod
    def from_canned(self, predictions: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """The logits, from a canned Estimator's predictions."""

    # From logits to answers.

    @abc.abstractmethod
    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        """What a `Tally` takes."""

    @abc.abstractmethod
    def mean(self, members: tf.Tensor) -> tf.Tensor:
        """The logits of the mean of several models' predictions, along the first axis."""

    @abc.abstractmethod
    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]: ...

    @abc.abstractmethod
    def tally(self) -> Tally: ...

    def measure(self, predictions: Floats, labels: Array) -> Measured:
        """A `tally` of one batch."""
        tally = self.tally()
        tally.add(predictions, labels)
        return tally.measure()

    @abc.abstractmethod
    def suspect_labels(self, predictions: Floats, labels: Array) -> list[SuspectLabel]:
        """The labels that held-out `predictions` show to be probably wrong, the worst first."""

    @abc.abstractmethod
    def outputs(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """The tensors that an export answers with."""

    def answers(self, logits: tf.Tensor, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """`outputs`, given the raw columns too. It undoes `learnt`."""
        return self.outputs(logits)

    @abc.abstractmethod
    def manifest_fields(self) -> dict[str, Any]: ...

    # For the check of a refit.

    @abc.abstractmethod
    def distances(self, one: Scores, other: Scores) -> Array:
        """How much two exports' predictions differ on each example. 1 is entirely."""

    @abc.abstractmethod
    def losses(self, scores: Scores, labels: Array) -> Array:
        """`loss` for an export's answers, less those of unknown labels."""


def to_logits(objective: Objective, scores: tf.Tensor) -> tf.Tensor:
    """The inverse of `objective.from_logits`."""
    return tf.pad(scores, [[0, 0], [objective.width - objective.outputs, 0]])


def highest(values: Floats, above: float) -> list[int]:
    """The rows whose values exceed a bound, the highest first."""
    return [int(row) for row in np.argsort(-values, kind="stable") if values[row] > above]
