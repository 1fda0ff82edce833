"""The linear solver: preconditioned conjugate gradients, with an L2 penalty for each input.

scikit-learn has one penalty for all inputs, and with a text model's many weights SciPy's L-BFGS
spends more time on its own history than on the data.
"""

import dataclasses

import numpy as np
from scipy import sparse

from tidegate.modules.rows import Rows
from tidegate.targets.answers import Floats
from tidegate.targets.objectives import Objective

_MOST_STEPS, _HALVINGS = 60, 20
# A softmax's curvature is known only roughly, so a single step along a line can land far off.
_NEWTON_STEPS = 3


class DesignMatrix:
    """Blocks of columns side by side, each dense or sparse as suits it."""

    def __init__(self, *blocks: Floats | sparse.csr_matrix) -> None:
        self._blocks = blocks
        self._starts = np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=int)

    def __matmul__(self, weights: Floats) -> Floats:
        parts = np.split(weights, self._starts)
        first, *others = (block @ part for block, part in zip(self._blocks, parts, strict=True))
        return np.asarray(sum(others, first))

    def column_sums(self, of_rows: Floats, power: int = 1) -> Floats:
        """For each column: its stored entries to this power, times their rows' values."""
        return np.vstack([_raised(block, power).T @ of_rows for block in self._blocks])


@dataclasses.dataclass(frozen=True)
class Problem:
    matrix: DesignMatrix
    rows: Rows
    objective: Objective
    prior: Floats
    """The scores that the product of the matrix and the weights is added to."""

    def scores(self, weights: Floats) -> Floats:
        return self.prior + self.matrix @ weights

    def sums(self, of_rows: Floats, power: int = 1) -> Floats:
        """`DesignMatrix.column_sums`, with each row counted by its weight."""
        return self.matrix.column_sums(self._weighted(of_rows), power)

    def curvatures(self, scores: Floats) -> Floats:
        """The diagonal of the loss's Hessian, kept above 0."""
        return self.sums(self.objective.curvatures(scores) + 1e-3, power=2)

    def solve(self, penalties: Floats, start: Floats, tolerance: float = 1e-4) -> Floats:
        """The `[inputs, outputs]` weights with the least loss plus `penalties * weights**2 / 2`.

        It stops once a step gains less than `tolerance` times the loss of the prior.
        """
        objective, targets = self.objective, self.objective.targets(self.rows.labels)
        weights, penalties = start.copy(), penalties.astype(np.float32)[:, np.newaxis]
        scores = self.scores(weights)
        # With every direction curved about alike, it takes a fraction of the steps.
        preconditioner = self.curvatures(scores) + penalties
        direction = last_gradient = np.zeros_like(weights)
        last_size, least_gain = np.inf, tolerance * self.loss(np.zeros_like(scores) + self.prior)
        loss = self.loss(scores)
        for _ in range(_MOST_STEPS):
            pull = penalties * weights
            by_score = objective.gradients(scores, targets)
            gradient = self.sums(by_score) + pull
            scaled = gradient / preconditioner
            if not (size := float(np.vdot(gradient, scaled))):
                break
            # Polak and Ribière's share of the last direction.
            kept = max(0.0, (size - float(np.vdot(last_gradient, scaled))) / last_size)
            direction, last_gradient, last_size = kept * direction - scaled, gradient, size
            move = self.matrix @ direction
            of_penalty = np.vdot(pull, direction), np.vdot(penalties * direction, direction)
            slope, bend = map(float, of_penalty)
            length = self._newton_length(scores, by_score, move, targets, slope, bend)
            # Newton's steps overshoot where the loss is flat, as it is for a rare class.
            for _ in range(_HALVINGS):
                after = self.loss(scores + length * move)
                if (gain := loss - (after + length * (slope + length * bend / 2))) > 0:
                    break
                length /= 2
            else:
                break
            weights += length * direction
            scores, loss = scores + length * move, after
            if gain < least_gain:
                break
        return weights

    def loss(self, scores: Floats) -> float:
        return float(self.objective.losses(scores, self.rows.labels) @ self.rows.weights)

    def _newton_length(
        self,
        scores: Floats,
        gradients: Floats,
        move: Floats,
        targets: Floats,
        slope: float,
        bend: float,
    ) -> float:
        """How far to go along a line, given the penalty's first and second derivatives on it."""
        length = 0.0
        for turn in range(_NEWTON_STEPS):
            there = scores + length * move
            if turn:
                gradients = self.objective.gradients(there, targets)
            first = self._weighted(gradients * move).sum()
            second = self._weighted(self.objective.curvatures(there) * move**2).sum()
            length -= float((first + slope + length * bend) / (second + bend))
        return length

    def _weighted(self, values: Floats) -> Floats:
        return (values * self.rows.weights[:, np.newaxis]).astype(np.float32)


def _raised(block: Floats | sparse.csr_matrix, power: int) -> Floats | sparse.csr_matrix:
    if power == 1:
        return block
    if isinstance(block, np.ndarray):
        return block**power
    return sparse.csr_matrix((block.data**power, block.indices, block.indptr), block.shape)
