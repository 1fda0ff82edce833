"""Fits a linear model with a penalty for each input, by conjugate gradients.

scikit-learn has one penalty for all inputs, and with this many weights SciPy's L-BFGS spends more
time on its own history than on the data.
"""

import dataclasses

import numpy as np
from scipy import sparse

from tidegate.modules.rows import Rows
from tidegate.targets.objectives import Floats, Objective

_MOST_STEPS, _HALVINGS = 60, 20
# It stops once a step takes less than this off the mean loss of a row.
_LEAST_GAIN = 1e-4


@dataclasses.dataclass(frozen=True)
class Problem:
    matrix: sparse.csr_matrix
    rows: Rows
    objective: Objective
    prior: Floats
    """The scores that the product of the matrix and the weights is added to."""

    def sums(self, entries: Floats, of_rows: Floats) -> Floats:
        """For each column: these, in place of its entries, times their rows' values and weights."""
        matrix = self.matrix
        other = sparse.csr_matrix((entries, matrix.indices, matrix.indptr), matrix.shape)
        return np.asarray(other.T @ self._weighted(of_rows))

    def solve(self, penalties: Floats, start: Floats) -> Floats:
        """The `[inputs, outputs]` weights with the least loss plus `penalties * weights**2 / 2`."""
        objective, targets = self.objective, self.objective.targets(self.rows.labels)
        weights, penalties = start.copy(), penalties.astype(np.float32)[:, np.newaxis]
        scores = self.prior + self.matrix @ weights
        curvatures = self.sums(self.matrix.data**2, objective.curvatures(scores) + 1e-3)
        direction, last_slope, last_size = np.zeros_like(weights), np.zeros_like(weights), np.inf
        least_gain = _LEAST_GAIN * self.loss(np.zeros_like(scores) + self.prior)
        for _ in range(_MOST_STEPS):
            pull = penalties * weights
            slope = self.matrix.T @ self._weighted(objective.gradients(scores, targets)) + pull
            scaled = slope / (curvatures + penalties)
            if not (size := float(np.vdot(slope, scaled))):
                break
            # Polak and Ribière's share of the last direction.
            kept = max(0.0, (size - float(np.vdot(last_slope, scaled))) / last_size)
            direction, last_slope, last_size = kept * direction - scaled, slope, size
            move = self.matrix @ direction
            of_penalty = np.vdot(pull, direction), np.vdot(penalties * direction, direction)
            length, gain = self._step(scores, move, targets, *map(float, of_penalty))
            weights += length * direction
            scores = scores + length * move
            if gain < least_gain:
                break
        return weights

    def loss(self, scores: Floats) -> float:
        return float(self.objective.losses(scores, self.rows.labels) @ self.rows.weights)

    def _step(
        self, scores: Floats, move: Floats, targets: Floats, slope: float, curvature: float
    ) -> tuple[float, float]:
        """How far to go along a line, given the penalty's derivatives there, and what it gains."""
        objective, length, before = self.objective, 0.0, self.loss(scores)
        for _ in range(3):
            there = scores + length * move
            first = self._weighted(objective.gradients(there, targets) * move).sum()
            second = self._weighted(objective.curvatures(there) * move**2).sum()
            length -= float((first + slope + length * curvature) / (second + curvature))
        # Newton's steps overshoot where the loss is flat, as it is for a rare class.
        for _ in range(_HALVINGS):
            after = self.loss(scores + length * move) + length * (slope + length * curvature / 2)
            if after < before:
                return length, before - after
            length /= 2
        return 0.0, 0.0

    def _weighted(self, values: Floats) -> Floats:
        return (values * self.rows.weights[:, np.newaxis]).astype(np.float32)
