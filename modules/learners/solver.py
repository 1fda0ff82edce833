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
class LinearProblem:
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

    def hessians(self, scores: Floats) -> Floats:
        """The diagonal of the loss's Hessian, kept above 0."""
        targets = self.objective.targets(self.rows.labels)
        return self.sums(self.objective.hessians(scores, targets) + 1e-3, power=2)

    def solve(self, penalties: Floats, start: Floats, tolerance: float = 1e-4) -> Floats:
        """The `[inputs, outputs]` weights with the least loss plus `penalties * weights**2 / 2`.

        It stops once a step gains less than `tolerance` times the loss of the prior.
        """
        objective, targets = self.objective, self.objective.targets(self.rows.labels)
        weights, penalties = start.copy(), penalties.astype(np.float32)[:, np.newaxis]
        scores = self.scores(weights)
        # A Jacobi preconditioner, which saves most of the steps.
        preconditioner = self.hessians(scores) + penalties
        direction = last_gradient = np.zeros_like(weights)
        last_size, least_gain = np.inf, tolerance * self.loss(np.zeros_like(scores) + self.prior)
        loss = self.loss(scores)
        for _ in range(_MOST_STEPS):
            penalty_gradient = penalties * weights
            by_score = objective.gradients(scores, targets)
            gradient = self.sums(by_score) + penalty_gradient
            scaled = gradient / preconditioner
            if not (size := float(np.vdot(gradient, scaled))):
                break
            # The Polak-Ribière coefficient.
            beta = max(0.0, (size - float(np.vdot(last_gradient, scaled))) / last_size)
            direction, last_gradient, last_size = beta * direction - scaled, gradient, size
            score_direction = self.matrix @ direction
            of_penalty = (
                np.vdot(penalty_gradient, direction),
                np.vdot(penalties * direction, direction),
            )
            l2_slope, l2_curvature = map(float, of_penalty)
            step = self._newton_step(
                scores, by_score, score_direction, targets, l2_slope, l2_curvature
            )
            # Newton's steps overshoot where the loss is flat, as it is for a rare class.
            for _ in range(_HALVINGS):
                after = self.loss(scores + step * score_direction)
                if (gain := loss - (after + step * (l2_slope + step * l2_curvature / 2))) > 0:
                    break
                step /= 2
            else:
                break
            weights += step * direction
            scores, loss = scores + step * score_direction, after
            if gain < least_gain:
                break
        return weights

    def loss(self, scores: Floats) -> float:
        return float(self.objective.losses(scores, self.rows.labels) @ self.rows.weights)

    def _newton_step(
        self,
        scores: Floats,
        gradients: Floats,
        score_direction: Floats,
        targets: Floats,
        l2_slope: float,
        l2_curvature: float,
    ) -> float:
        """The step size along a direction, given the penalty's two derivatives along it."""
        step = 0.0
        for turn in range(_NEWTON_STEPS):
            trial = scores + step * score_direction
            if turn:
                gradients = self.objective.gradients(trial, targets)
            first = self._weighted(gradients * score_direction).sum()
            hessians = self.objective.hessians(trial, targets)
            second = self._weighted(hessians * score_direction**2).sum()
            step -= float((first + l2_slope + step * l2_curvature) / (second + l2_curvature))
        return step

    def _weighted(self, values: Floats) -> Floats:
        return (values * self.rows.weights[:, np.newaxis]).astype(np.float32)


def _raised(block: Floats | sparse.csr_matrix, power: int) -> Floats | sparse.csr_matrix:
    if power == 1:
        return block
    if isinstance(block, np.ndarray):
        return block**power
    return sparse.csr_matrix((block.data**power, block.indices, block.indptr), block.shape)
