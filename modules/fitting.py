"""What a learner is given and what it returns.

A learner fits a model from Transform's output, and gives its part of the serving graph. It is a
function `fit(fitting: Fitting) -> Fitted`, and a case of `_fit` in trainer.py.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.modules.devices import Devices
from tidegate.modules.rows import Rows
from tidegate.modules.task import Features, Task
from tidegate.records.base import Record
from tidegate.records.encoding import Encoding
from tidegate.records.training import Training, report_progress
from tidegate.targets.answers import Ranking

ClusterRunner = Callable[[Callable[[], None]], None]
ResidualScale = Callable[[tf.Tensor, Features], tf.Tensor]
"""The expected absolute residual, `[batch, 1]`, from predictions and their features."""


@dataclasses.dataclass(frozen=True)
class Fitting:
    task: Task
    devices: Devices
    folder: str
    """For checkpoints and other state that lets the next run resume after this one is killed."""
    run_dir: str
    """For TensorBoard's files."""
    served: str | None = None
    """The export to start from."""
    together: ClusterRunner | None = None
    """In a cluster: runs the chief's training while the other workers run theirs."""
    measured: Training | None = None
    """In a refit, which has no validation split: the record of the original training."""
    progress: Callable[[int, int, float], None] = report_progress
    """Takes the steps done, the steps planned and the loss."""


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """A regression's standardised out-of-sample predictions."""

    predictions: npt.NDArray[Any]
    rows: Rows
    encoding: Encoding
    """Describes the rows' features. It has no slots for images."""
    read: Callable[[Features], Features] = dict
    """Maps the features of the serving graph to those of `rows`."""
    in_sample: bool = False
    """Whether these are training examples, for lack of held-out ones."""

    @classmethod
    def of(cls, predictions: npt.NDArray[Any], labels: npt.NDArray[Any]) -> "HeldOut":
        """With no features."""
        zeros = np.zeros(len(labels), np.float32)
        return cls(predictions, Rows({}, zeros + 1, labels, zeros), Encoding(slots=()))


@dataclasses.dataclass(frozen=True)
class Interval:
    """A regression's prediction interval. intervals.py fits it."""

    scale_of: ResidualScale
    below: float
    above: float
    """The distances of its ends from the prediction, in units of `scale_of`."""
    warnings: tuple[str, ...] = ()

    def ends(self, predictions: tf.Tensor, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """The predictions and both ends are standardised, and of shape `[batch, 1]`."""
        scale = self.scale_of(predictions, features)
        return predictions - self.below * scale, predictions + self.above * scale


@dataclasses.dataclass(frozen=True)
class Predictor:
    """What an export needs of a fitted model."""

    logits: Callable[[Features, tf.compat.v1.Session], tf.Tensor]
    """Adds the model to the session's graph, sets its variables, and gives `[batch, width]`."""
    ranking: Ranking | None = None
    """From a classifier with folds. For any other, the Decider scores the validation split."""
    assets: tuple[Record, ...] = ()
    """What a later run needs in order to start from this model."""
    held_out: HeldOut | None = None
    """From a learner with folds. For any other, the head scores the validation split itself."""
    interval: Interval | None = None
    """Set by `intervals.calibrated` for a regression."""


@dataclasses.dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    metrics: Mapping[str, float]
    """On held-out examples, with the loss. Empty if there were none."""
    record: Training
    latest: Mapping[int, Predictor] = dataclasses.field(default_factory=dict)
    """By step, for `train.export_latest`."""
    refit: Callable[[Fitting], Predictor] | None = None
    """Fits the same model on other rows, in less time than the learner's `fit` would take."""
