"""What a learner is given and what it returns.

A learner fits a model from Transform's output, and gives its part of the serving graph. It is a
function `fit(fitting: Fitting) -> Fitted`, and a case of `_learner` in trainer.py.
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

Together = Callable[[Callable[[], None]], None]
Scale = Callable[[tf.Tensor, Features], tf.Tensor]
"""The size of residual to expect, from predictions and their features, as `[batch, 1]`."""


@dataclasses.dataclass(frozen=True)
class Fitting:
    task: Task
    devices: Devices
    folder: str
    """Outlives a killed run, so that the next can go on from what the learner keeps there."""
    run_dir: str
    """For TensorBoard's files."""
    served: str | None = None
    """The export to start from."""
    together: Together | None = None
    """In a cluster: runs the chief's training while the other workers run theirs."""
    measured: Training | None = None
    """In a refit, which has no validation split: how the same recipe went with one."""
    progress: Callable[[int, int, float], None] = report_progress
    """Takes the steps done, the steps planned and the loss."""


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """A regression's standardised predictions, each by a model that had not learnt from its row."""

    predictions: npt.NDArray[Any]
    rows: Rows
    encoding: Encoding
    """Of the rows' features. It has no slots where the data is not a table."""
    read: Callable[[Features], Features] = dict
    """From the features in the serving graph to those of `rows`."""
    were_learnt: bool = False
    """Whether training examples had to stand in."""

    @classmethod
    def of(cls, predictions: npt.NDArray[Any], labels: npt.NDArray[Any]) -> "HeldOut":
        """With no features."""
        zeros = np.zeros(len(labels), np.float32)
        return cls(predictions, Rows({}, zeros + 1, labels, zeros), Encoding(slots=()))


@dataclasses.dataclass(frozen=True)
class Interval:
    """The range around a regression's prediction. intervals.py fits it."""

    scale_of: Scale
    below: float
    above: float
    """How far it reaches from the prediction, in expected residuals."""
    warnings: tuple[str, ...] = ()

    def ends(self, predictions: tf.Tensor, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """All are standardised, and of shape `[batch, 1]`."""
        scale = self.scale_of(predictions, features)
        return predictions - self.below * scale, predictions + self.above * scale


@dataclasses.dataclass(frozen=True)
class Predictor:
    """What an export needs of a fitted model."""

    logits: Callable[[Features, tf.compat.v1.Session], tf.Tensor]
    """Adds the model to the session's graph, sets its variables, and gives `[batch, width]`."""
    threshold: float | None = None
    """The best one on held-out examples."""
    assets: tuple[Record, ...] = ()
    """What a later run needs in order to start from this model."""
    held_out: HeldOut | None = None
    """From a learner with folds. For any other, the head scores the validation split itself."""
    interval: Interval | None = None
    """Of a regression, once it is calibrated."""


@dataclasses.dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    metrics: Mapping[str, float]
    """On held-out examples, with the loss. Empty if there were none."""
    record: Training
    latest: Mapping[int, Predictor] = dataclasses.field(default_factory=dict)
    """By step, for `train.export_latest`."""


@dataclasses.dataclass(frozen=True)
class Learner:
    fit: Callable[[Fitting], Fitted]
    follow: Callable[[Fitting], None] = lambda fitting: None
    """What the other workers of a cluster run while the chief calls `Fitting.together`."""
