"""The losses that trees and the linear model can be fitted to."""

import abc
import dataclasses
import math
from typing import Any

import numpy as np
from scipy import special

from tidegate.targets.answers import Array, Floats, Indices

_LEAST_NOISE = 1e-6
# A search for weights may try a step that is far too long, and must get a finite loss for it.
HIGHEST_LOGARITHM = 30.0
ROUNDING = 0.01
"""In deviations: within about this distance of 0, the absolute loss is a parabola."""


class Objective(abc.ABC):
    """A loss of `[rows, outputs]` scores."""

    measure = "loss"
    """The name of what `shown` gives."""
    zero: float | None = None
    """How 0 is encoded, in a regression whose labels are all but never below it."""

    @property
    def outputs(self) -> int:
        return 1

    @property
    def width(self) -> int:
        """Of the head's logits."""
        return 1

    @property
    @abc.abstractmethod
    def for_lightgbm(self) -> dict[str, Any]: ...

    @property
    def for_monotone_lightgbm(self) -> dict[str, Any]:
        return self.for_lightgbm

    def labels_for_lightgbm(self, labels: Array) -> Array:
        return labels

    def targets(self, labels: Array) -> Floats:
        """The `means` of a perfect model: one-hot classes, or the labels themselves."""
        return labels[:, np.newaxis]

    @abc.abstractmethod
    def means(self, scores: Floats) -> Floats: ...

    @abc.abstractmethod
    def scores(self, means: Floats) -> Floats:
        """The inverse of `means`, but for a constant in each row."""

    @abc.abstractmethod
    def losses(self, scores: Floats, labels: Array) -> Floats: ...

    def gradients(self, scores: Floats, targets: Floats) -> Floats:
        """The derivative of the loss by each score."""
        return self.means(scores) - targets

    def hessians(self, scores: Floats, targets: Floats) -> Floats:
        """The curvature that Newton's method assumes: mostly the expected second derivative."""
        return np.ones_like(scores)

    def noise(self, loss: float) -> float:
        """The divisor that turns losses of this mean into negative log likelihoods."""
        return 1.0

    def shown(self, loss: float) -> float:
        """A mean loss, in the units that are reported."""
        return loss

    def prior(self, labels: Array, weights: Floats) -> Floats:
        """The scores of the best constant prediction."""
        return self.scores(np.array([np.average(labels.astype(np.float64), weights=weights)]))

    def predictions(self, scores: Floats) -> Floats:
        """As the head's `predictions`."""
        return self.means(scores)

    def from_logits(self, logits: Any) -> Any:
        """Takes an array or a tensor with a column for each of the head's outputs."""
        return logits


@dataclasses.dataclass(frozen=True)
class SquaredError(Objective):
    """Half the squared error, for standardised labels."""

    measure = "rmse"
    deviation: float = 1.0
    zero: float | None = None

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {"objective": "regression"}

    def means(self, scores: Floats) -> Floats:
        return scores

    def scores(self, means: Floats) -> Floats:
        # LightGBM writes its next predictions over those that it hands out.
        return means.copy()

    def losses(self, scores: Floats, labels: Array) -> Floats:
        return np.square(scores[:, 0] - labels) / 2

    def noise(self, loss: float) -> float:
        return max(2 * loss, _LEAST_NOISE)

    def shown(self, loss: float) -> float:
        return self.deviation * math.sqrt(2 * loss)


class AbsoluteError(SquaredError):
    """Aims at the median. Its corner is rounded, so that a linear model can be solved for."""

    measure = "mae"

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {"objective": "l1"}

    @property
    def for_monotone_lightgbm(self) -> dict[str, Any]:
        """LightGBM refuses constraints with `l1`, whose leaves it sets to medians afterwards."""
        return {"objective": "huber", "alpha": 0.2}

    def losses(self, scores: Floats, labels: Array) -> Floats:
        return np.hypot(scores[:, 0] - labels, ROUNDING) - ROUNDING

    def gradients(self, scores: Floats, targets: Floats) -> Floats:
        return (scores - targets) * self.hessians(scores, targets)

    def hessians(self, scores: Floats, targets: Floats) -> Floats:
        """Of a parabola that lies above the loss: iteratively reweighted least squares."""
        return 1 / np.hypot(scores - targets, ROUNDING)

    def noise(self, loss: float) -> float:
        return max(loss, _LEAST_NOISE)

    def shown(self, loss: float) -> float:
        return self.deviation * loss

    def prior(self, labels: Array, weights: Floats) -> Floats:
        order = np.argsort(labels)
        below = np.cumsum(weights[order], dtype=np.float64)
        return labels[order[np.searchsorted(below, below[-1:] / 2)]].astype(np.float64)


class _LogLink(Objective):
    """A score is the logarithm of the mean."""

    measure = "half deviance"

    def labels_for_lightgbm(self, labels: Array) -> Array:
        """It refuses labels that are all 0, as those of a fold or a sample may be."""
        return np.maximum(labels, math.exp(-HIGHEST_LOGARITHM))

    def means(self, scores: Floats) -> Floats:
        return np.exp(np.minimum(scores, HIGHEST_LOGARITHM))

    def scores(self, means: Floats) -> Floats:
        return np.log(np.maximum(means, math.exp(-HIGHEST_LOGARITHM)))


class Poisson(_LogLink):
    """Half the deviance, for labels of 0 or more whose variance follows their mean."""

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {"objective": "poisson", "poisson_max_delta_step": 0.3}

    def losses(self, scores: Floats, labels: Array) -> Floats:
        losses: Floats = special.xlogy(labels, labels) - labels * (1 + scores[:, 0])
        return losses + self.means(scores[:, 0])

    def hessians(self, scores: Floats, targets: Floats) -> Floats:
        return self.means(scores)

    def noise(self, loss: float) -> float:
        return max(2 * loss, _LEAST_NOISE)


class Tweedie(_LogLink):
    """Half the deviance at the power 1.5, for amounts that are often exactly 0."""

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {"objective": "tweedie", "tweedie_variance_power": 1.5}

    def losses(self, scores: Floats, labels: Array) -> Floats:
        root = self._root(scores[:, 0])
        return 2 * np.square(root - np.sqrt(labels)) / root

    def gradients(self, scores: Floats, targets: Floats) -> Floats:
        root = self._root(scores)
        return root - targets / root

    def hessians(self, scores: Floats, targets: Floats) -> Floats:
        root = self._root(scores)
        return (root + targets / root) / 2

    def noise(self, loss: float) -> float:
        return max(2 * loss, _LEAST_NOISE)

    def _root(self, scores: Floats) -> Floats:
        return np.exp(np.clip(scores, -HIGHEST_LOGARITHM, HIGHEST_LOGARITHM) / 2)


class Gamma(_LogLink):
    """For sizes, which are above 0 and vary in proportion to their mean."""

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {"objective": "gamma"}

    def losses(self, scores: Floats, labels: Array) -> Floats:
        return labels * np.exp(-scores[:, 0]) + scores[:, 0]

    def gradients(self, scores: Floats, targets: Floats) -> Floats:
        return 1 - targets * np.exp(-scores)


@dataclasses.dataclass(frozen=True)
class CrossEntropy(Objective):
    """The scores are a logit for each class, or the log odds of two."""

    classes: int

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 else self.classes

    @property
    def width(self) -> int:
        return self.classes

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        name = "binary" if self.classes == 2 else "multiclass"
        return {"objective": name, "num_class": self.outputs}

    def targets(self, labels: Indices) -> Floats:
        return (labels[:, np.newaxis] == np.arange(self.classes)[-self.outputs :]).astype("float32")

    def means(self, scores: Floats) -> Floats:
        return special.expit(scores) if self.classes == 2 else special.softmax(scores, axis=1)

    def scores(self, means: Floats) -> Floats:
        means = np.clip(means, 1e-15, 1 - 1e-15)
        return special.logit(means) if self.classes == 2 else np.log(means)

    def hessians(self, scores: Floats, targets: Floats) -> Floats:
        means = self.means(scores)
        return means * (1 - means)

    def losses(self, scores: Floats, labels: Indices) -> Floats:
        if self.classes == 2:
            # As `np.logaddexp`, in half the time.
            wrong = np.where(labels, -scores[:, 0], scores[:, 0])
            return np.maximum(wrong, 0) + np.log(1 + np.exp(-abs(wrong)))
        return -special.log_softmax(scores, axis=1)[np.arange(len(labels)), labels]

    def prior(self, labels: Indices, weights: Floats) -> Floats:
        """Half a row of each class keeps them finite."""
        counts = np.bincount(labels, weights, self.classes) + 0.5
        return self.scores((counts / counts.sum())[-self.outputs :])

    def predictions(self, scores: Floats) -> Floats:
        return self.means(np.hstack([-scores, scores]) if self.classes == 2 else scores)

    def from_logits(self, logits: Any) -> Any:
        return logits[:, 1:] - logits[:, :1] if self.classes == 2 else logits
