"""From a model's scores to logits whose probabilities come true (Platt, 1999)."""

import dataclasses
from typing import Any

import numpy as np
from scipy import optimize

from tidegate.modules.images.auto.ridge import Floats
from tidegate.targets.objectives import Labels, Objective

# Prior deviations. They keep the slope finite where every held-out answer is right, and the
# shifts near where they began for classes with few images.
_SLOPE, _SHIFT = 10.0, 0.3


@dataclasses.dataclass(frozen=True)
class Calibration:
    slope: float
    shifts: Floats

    def __call__(self, scores: Any) -> Any:
        """Takes an array or a tensor."""
        return self.slope * scores + self.shifts


def calibrate(
    objective: Objective, scores: Floats, labels: Labels, weights: Floats, start: Floats
) -> Calibration:
    """From held-out scores. `start` is where the shifts would be with no evidence."""
    targets, reach = objective.targets(labels), _SHIFT if len(start) > 1 else _SLOPE

    def cost(guess: Floats) -> tuple[float, Floats]:
        logits = Calibration(_SLOPE * guess[0], start + reach * guess[1:])(scores)
        slopes = objective.gradients(logits, targets) * weights[:, np.newaxis]
        gradient = np.r_[_SLOPE * np.vdot(slopes, scores), reach * slopes.sum(axis=0)]
        return weights @ objective.losses(logits, labels) + guess @ guess / 2, gradient + guess

    bounds = [(0, None), *[(None, None)] * len(start)]
    first = np.r_[1 / _SLOPE, np.zeros(len(start))]
    best = optimize.minimize(cost, first, jac=True, bounds=bounds, tol=1e-7).x
    return Calibration(float(_SLOPE * best[0]), (start + reach * best[1:]).astype(np.float32))
