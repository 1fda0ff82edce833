"""Ridge regression, whose held-out predictions follow from one fit (Allen, 1974).

Classes are regressed as 0 and 1, and calibration makes logits of the scores (Platt, 1999). One
decomposition then serves every penalty and every fold, for any number of classes. Rows are read
a block at a time, so memory does not grow with their number.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg, optimize

from tidegate.targets.answers import Array, Floats, Indices
from tidegate.targets.objectives import Objective

Read = Callable[[Indices], Floats]
"""The rows of a matrix that may be on disk."""

MOST_AXES = 3000
_BLOCK = 512
# A larger group is held out in parts, since the work grows with the cube of its size.
_LARGEST_GROUP = 2000
_NEGLIGIBLE = 1e-6

# Standard deviations of the priors. They keep the slope finite when every held-out prediction is
# right, and the shifts near their start for classes with few images.
_SLOPE, _SHIFT = 10.0, 0.3


@dataclasses.dataclass(frozen=True)
class RidgeWeights:
    """Scores are `(features - mean) @ kernel`. They leave out the mean target."""

    mean: Floats
    kernel: Floats


class Ridge:
    def __init__(self, features: Read, shares: Floats, targets: Read, weights: Floats) -> None:
        """Each feature is scaled to its share of a variance of 1, so a penalty suits any width."""
        self._features, self._targets, self._weights = features, targets, weights
        self._total = float(weights.sum())
        self._mean = self._average(features)
        self._offset = self._average(targets)
        variances = self._average(lambda rows: np.square(features(rows) - self._mean))
        # Scaling must not blow up the rare deviations of a nearly constant feature.
        floor = 0.01 * np.median(variances) + 1e-12
        self._scale = np.sqrt(shares / (variances + floor), dtype=np.float32)
        self._eigenvalues, self._axes = self._principal_axes()
        moments = self._sum(lambda rows: self._weighted(rows, 1).T @ (targets(rows) - self._offset))
        self._moments = self._axes.T @ moments.astype(np.float32)

    def fitted(self, penalty: float) -> RidgeWeights:
        kernel = self._scale[:, np.newaxis] * (self._axes @ self._coefficients(penalty))
        return RidgeWeights(self._mean, kernel)

    def held_out(self, penalties: Sequence[float], groups: Indices) -> list[Floats]:
        """For each penalty, the leave-one-group-out predictions, minus the mean target.

        `groups` may be shorter than the data. The remaining rows get no prediction.
        """
        found = [np.empty((len(groups), len(self._offset)), np.float32) for _ in penalties]
        for rows, is_one_group in _held_out_together(groups):
            projected, weights = self._standardised(rows) @ self._axes, self._weights[rows]
            targets = self._targets(rows) - self._offset
            for penalty, scores in zip(penalties, found, strict=True):
                residuals = targets - projected @ self._coefficients(penalty)
                shrunk = projected / (self._eigenvalues + np.float32(penalty))
                if is_one_group:
                    hat = (shrunk @ projected.T + 1 / self._total) * weights
                    scores[rows] = targets - np.linalg.solve(np.eye(len(rows)) - hat, residuals)
                else:
                    hat_diagonal = np.einsum("ra,ra->r", shrunk, projected) + 1 / self._total
                    unexplained = np.maximum(1 - hat_diagonal * weights, 1e-6)
                    scores[rows] = targets - residuals / unexplained[:, np.newaxis]
        return found

    def _coefficients(self, penalty: float) -> Floats:
        return self._moments / (self._eigenvalues + np.float32(penalty))[:, np.newaxis]

    def _principal_axes(self) -> tuple[Floats, Floats]:
        """Past `MOST_AXES` rows and features, they are limited to the span of that many rows."""
        count, width = len(self._weights), len(self._mean)
        if count <= min(width, MOST_AXES):
            return self._axes_by_gram(count)
        is_wide = width > MOST_AXES
        basis = self._axes_by_gram(MOST_AXES)[1] if is_wide else np.eye(width, dtype="float32")
        products = np.zeros((basis.shape[1],) * 2, np.float32)
        for rows in self._blocks():
            products += (block := self._weighted(rows, 0.5) @ basis).T @ block
        eigenvalues, rotation = _eigen(products)
        return eigenvalues, basis @ rotation

    def _axes_by_gram(self, count: int) -> tuple[Floats, Floats]:
        """The principal axes of the first rows, which are fewer than the features."""
        whole = np.empty((count, len(self._mean)), np.float32)
        for rows in _chunks(np.arange(count), _BLOCK):
            whole[rows] = self._weighted(rows, 0.5)
        eigenvalues, eigenvectors = _eigen(whole @ whole.T)
        return eigenvalues, whole.T @ (eigenvectors / np.sqrt(eigenvalues))

    def _standardised(self, rows: Indices) -> Floats:
        return (self._features(rows) - self._mean) * self._scale

    def _weighted(self, rows: Indices, power: float) -> Floats:
        return self._standardised(rows) * self._weights[rows, np.newaxis] ** np.float32(power)

    def _average(self, read: Read) -> Floats:
        total = self._sum(lambda rows: self._weights[rows].astype(np.float64) @ read(rows))
        return (total / self._total).astype(np.float32)

    def _sum(self, part: Read) -> Floats:
        return sum(map(part, self._blocks()), np.zeros(1))

    def _blocks(self) -> Iterator[Indices]:
        return _chunks(np.arange(len(self._weights)), _BLOCK)


def _eigen(products: Floats) -> tuple[Floats, Floats]:
    # Transposed, the matrix is in LAPACK's order and need not be copied.
    eigenvalues, vectors = linalg.eigh(products.T, overwrite_a=True, driver="evd")
    first = np.searchsorted(eigenvalues, _NEGLIGIBLE * eigenvalues.max(initial=1))
    return eigenvalues[first:], vectors[:, first:]


def _held_out_together(groups: Indices) -> Iterator[tuple[Indices, bool]]:
    """Blocks of rows that are each alone in their group, then each larger group."""
    _, number, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # Without the only group, there would be nothing to learn from.
    is_alone = (sizes[number] == 1) | (len(sizes) == 1)
    yield from ((rows, False) for rows in _chunks(np.flatnonzero(is_alone), _BLOCK))
    (others,) = np.nonzero(~is_alone)
    others = others[np.argsort(number[others], kind="stable")]
    for group in np.split(others, np.flatnonzero(np.diff(number[others])) + 1):
        yield from ((rows, True) for rows in _chunks(group, _LARGEST_GROUP))


def _chunks(rows: Indices, size: int) -> Iterator[Indices]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


@dataclasses.dataclass(frozen=True)
class Calibration:
    slope: float
    shifts: Floats

    def __call__(self, scores: Any) -> Any:
        """Takes an array or a tensor."""
        return self.slope * scores + self.shifts


def calibrate(
    objective: Objective, scores: Floats, labels: Array, weights: Floats, start: Floats
) -> Calibration:
    """Platt scaling of held-out scores. `start` is the prior mean of the shifts."""
    targets, prior_std = objective.targets(labels), _SHIFT if len(start) > 1 else _SLOPE

    def cost(parameters: Floats) -> tuple[float, Floats]:
        logits = Calibration(_SLOPE * parameters[0], start + prior_std * parameters[1:])(scores)
        by_logit = objective.gradients(logits, targets) * weights[:, np.newaxis]
        gradient = np.r_[_SLOPE * np.vdot(by_logit, scores), prior_std * by_logit.sum(axis=0)]
        loss = weights @ objective.losses(logits, labels)
        return loss + parameters @ parameters / 2, gradient + parameters

    bounds = [(0, None), *[(None, None)] * len(start)]
    first = np.r_[1 / _SLOPE, np.zeros(len(start))]
    best = optimize.minimize(cost, first, jac=True, bounds=bounds, tol=1e-7).x
    return Calibration(float(_SLOPE * best[0]), (start + prior_std * best[1:]).astype(np.float32))
