"""The distance of the kernel member, learnt by maximising a Gaussian process's marginal likelihood.

First each column gets a scale (automatic relevance determination), and then columns may mix. The
likelihood is cubic in rows, so each step of Adam takes a small batch.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy import linalg, special

from tidegate.targets.answers import Floats, Indices

_BATCH_ROWS, _STEPS, _STEPS_BEFORE_MIXING = 400, 100, 20
# For the logarithms of the scales; of the noise, with the smoothness's logit; and for the mixing.
_RATES = (0.16, 0.32, 0.03)
_SCALE_PENALTY, _MIXING_PENALTY = 1.0, 60.0
_MOMENTUM, _MEMORY = 0.8, 0.95
# Keeps a batch's covariance positive definite in float32.
_LEAST_NOISE = 5e-4


@dataclasses.dataclass(frozen=True)
class Distance:
    projection: Floats
    smoothness: float
    noise: float
    """The labels' variance around the process, as a share of its own."""


def matern(squares: Any, smoothness: Any, library: Any = np) -> Any:
    """From squared distances: Matérn's kernel of order 1/2 at smoothness 0, and of 5/2 at 1."""
    distances = library.sqrt(squares)
    return library.exp(-distances) * (1 + smoothness * (distances + squares * (1 / 3)))


def squared_distances(rows: Floats, others: Floats) -> Floats:
    squares: Floats = rows @ (-2 * others.T)
    squares += (rows**2).sum(axis=1, keepdims=True)
    squares += (others**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def learn_distance(
    x: Floats, groups: Indices, targets: Floats, random: np.random.Generator
) -> Distance:
    """The columns of `x` that have the same number in `groups` share a scale."""
    width, size = x.shape[1], min(_BATCH_ROWS, len(x))
    scales = np.full(groups.max() + 1, -np.log(x.var(axis=0).sum() or 1) / 2)
    shape, mixing = np.array([-1.5, 1.0]), np.zeros((width, width))
    moments = [_Adam(), _Adam(), _Adam(is_isotropic=True)]

    def distance() -> Distance:
        projection = np.exp(scales)[groups, np.newaxis] * (np.eye(width) + mixing)
        noise = float(np.exp(shape[0])) + _LEAST_NOISE
        return Distance(projection.astype(np.float32), float(special.expit(shape[1])), noise)

    for step in range(_STEPS):
        batch, now = random.choice(len(x), size, replace=False), distance()
        own = targets[batch] - targets[batch].mean(axis=0)
        if not own.any():
            continue
        by_map, by_noise, by_smoothness = gradients(now, x[batch], own / abs(own).max())
        by_scale: Any = np.bincount(groups, (by_map * now.projection).sum(axis=1))
        by_shape = by_noise * now.noise, by_smoothness * now.smoothness * (1 - now.smoothness)
        by_mixing = np.exp(scales)[groups, np.newaxis] * by_map
        # A batch carries its share of the prior.
        share, cooling = size / len(x), min(1, 2 * (1 - step / _STEPS))
        by_scale += share * _SCALE_PENALTY * (scales - scales.mean())
        by_mixing += share * _MIXING_PENALTY * mixing
        scales -= cooling * _RATES[0] * moments[0].direction(by_scale)
        shape -= cooling * _RATES[1] * moments[1].direction(np.array(by_shape))
        if step >= _STEPS_BEFORE_MIXING:
            mixing -= cooling * _RATES[2] * moments[2].direction(by_mixing)
    return distance()


def gradients(distance: Distance, x: Floats, targets: Floats) -> tuple[Floats, float, float]:
    """Of the negative log likelihood of one output, by the projection, noise and smoothness.

    The process's variance is set to its best value, so the targets' unit does not matter.
    """
    x, targets = x - x.mean(axis=0), targets.astype(np.float32)
    points = x @ distance.projection
    squares = squared_distances(points, points)
    np.fill_diagonal(squares, 0)
    lengths = np.sqrt(squares)
    rough = np.exp(-lengths)
    smooth = rough * (lengths + squares * (1 / 3))
    covariance = rough + distance.smoothness * smooth
    np.fill_diagonal(covariance, 1 + distance.noise)
    factor, failed = linalg.lapack.spotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:  # Rounding has outgrown the noise, which is therefore to rise.
        return 0 * distance.projection, -len(x) / distance.noise, 0.0
    lower, _ = linalg.lapack.spotri(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())

    solved = inverse @ targets
    by_covariance = (inverse - float(len(x) / np.vdot(solved, targets)) * solved @ solved.T) / 2
    slopes = (1 - distance.smoothness) / 2 / np.maximum(lengths, 1e-3)
    by_square = -by_covariance * rough * (slopes + distance.smoothness / 6 * (1 + lengths))
    np.fill_diagonal(by_square, 0)
    by_point = 4 * (by_square.sum(axis=1, keepdims=True) * points - by_square @ points)
    return x.T @ by_point, float(np.trace(by_covariance)), float(np.vdot(by_covariance, smooth))


@dataclasses.dataclass
class _Adam:
    is_isotropic: bool = False
    """Then all entries share a step size, so that those with little evidence hardly move."""
    steps: int = 0
    mean: Any = 0.0
    square: Any = 0.0

    def direction(self, gradient: Floats) -> Floats:
        square = np.mean(gradient**2) if self.is_isotropic else gradient**2
        self.steps += 1
        self.mean = _MOMENTUM * self.mean + (1 - _MOMENTUM) * gradient
        self.square = _MEMORY * self.square + (1 - _MEMORY) * square
        size = np.sqrt(self.square / (1 - _MEMORY**self.steps)) + 1e-6
        return np.asarray(self.mean / (1 - _MOMENTUM**self.steps) / size)
