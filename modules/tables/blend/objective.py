"""The loss that all members of a blend are fitted to."""

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from scipy import special

Floats = npt.NDArray[np.floating[Any]]
Indices = npt.NDArray[np.integer[Any]]


@dataclasses.dataclass(frozen=True)
class Objective:
    """Cross-entropy of `[rows, outputs]` scores: a logit for each class, or the log odds of two."""

    classes: int

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 else self.classes

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        name = "binary" if self.classes == 2 else "multiclass"
        return {"objective": name, "num_class": self.outputs}

    def targets(self, labels: Indices) -> Floats:
        """What `means` would be if the model were right and sure."""
        return (labels[:, np.newaxis] == np.arange(self.classes)[-self.outputs :]).astype("float32")

    def means(self, scores: Floats) -> Floats:
        return special.expit(scores) if self.classes == 2 else special.softmax(scores, axis=1)

    def scores(self, means: Floats) -> Floats:
        """The inverse of `means`, but for a constant in each row."""
        means = np.clip(means, 1e-15, 1 - 1e-15)
        return special.logit(means) if self.classes == 2 else np.log(means)

    def curvatures(self, scores: Floats) -> Floats:
        """The second derivative of the loss by each score."""
        means = self.means(scores)
        return means * (1 - means)

    def losses(self, scores: Floats, labels: Indices) -> Floats:
        if self.classes == 2:
            # As `np.logaddexp`, in half the time.
            wrong = np.where(labels, -scores[:, 0], scores[:, 0])
            return np.maximum(wrong, 0) + np.log(1 + np.exp(-abs(wrong)))
        return -special.log_softmax(scores, axis=1)[np.arange(len(labels)), labels]

    def prior(self, labels: Indices, weights: Floats) -> Floats:
        """The scores of a blind guess. Half a row of each class keeps them finite."""
        counts = np.bincount(labels, weights, self.classes) + 0.5
        return self.scores((counts / counts.sum())[-self.outputs :])

    def probabilities(self, scores: Floats) -> Floats:
        return self.means(np.hstack([-scores, scores]) if self.classes == 2 else scores)

    def from_logits(self, logits: Any) -> Any:
        """Takes an array or a tensor with a column for each class."""
        return logits[:, 1:] - logits[:, :1] if self.classes == 2 else logits

    def to_logits(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.pad(scores, [[0, 0], [self.classes - self.outputs, 0]])
