"""The graph side of each target. The file of its name has a `Head`, which is made from the task.

A model gives logits of shape `[batch, width]`, and the head does the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import numpy.typing as npt
import tensorflow as tf

if TYPE_CHECKING:
    from tidegate.metrics.held_out import Measured
    from tidegate.modules.fitting import Fitted, Predictor
    from tidegate.targets import Scores
    from tidegate.targets.objectives import Objective

Array = npt.NDArray[Any]


class Tally(Protocol):
    """Measures held-out examples, a batch at a time."""

    def add(self, predictions: Array, labels: Array, /) -> None: ...

    def measure(self) -> Measured: ...


class Head(Protocol):
    label_type: tf.DType
    """Of the label in an example."""
    encoded_type: tf.DType
    """Of the labels that a model learns from."""
    width: int
    class_weights: tuple[float, ...] | None
    steady_metric: str
    """Ranks the checkpoints of a large network, whose loss may rise while it still improves."""

    # From labels to a loss.

    def encode(self, labels: Array) -> Array:
        """Four bytes for each label."""

    def is_known(self, encoded: Array) -> npt.NDArray[np.bool_]:
        """Whether a model has an output for each label."""

    def from_bits(self, bits: tf.Tensor) -> tf.Tensor:
        """Encoded labels that were stored as int32, as `encoded_type`."""

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Of each example."""

    def weights(self, labels: tf.Tensor) -> tf.Tensor | None:
        """What each example's loss is multiplied by on account of its label."""

    def objective(self) -> Objective:
        """The same loss, for the members of a blend."""

    def for_own_code(self, logits: tf.Tensor) -> tf.Tensor:
        """As the user's `loss` and `metrics` receive them."""

    def canned(self) -> Callable[..., tf.estimator.Estimator]:
        """The canned wide-and-deep Estimator."""

    def from_canned(self, predictions: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Its logits."""

    # From logits to answers.

    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        """What a `Tally` takes."""

    def mean(self, members: tf.Tensor) -> tf.Tensor:
        """The logits of the mean of several models' predictions, along the first axis."""

    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]: ...

    def tally(self) -> Tally: ...

    def calibrated(self, predictor: Predictor, measured: Predictor | None = None) -> Predictor:
        """Ready to export. A refit that held nothing out takes after the `measured` model."""

    def warnings(self, calibrated: Fitted) -> list[str]: ...

    def outputs(self, logits: tf.Tensor, best_threshold: float | None) -> dict[str, tf.Tensor]:
        """The tensors that an export answers with, from the logits of a calibrated model."""

    def manifest_fields(self, best_threshold: float | None) -> dict[str, Any]: ...

    # For the check of a refit.

    def distances(self, one: Scores, other: Scores) -> Array:
        """How differently two exports answer each example. 1 is wholly."""

    def losses(self, scores: Scores, labels: Array) -> Array:
        """`loss` times `weights` for an export's answers, less those of unknown labels."""
