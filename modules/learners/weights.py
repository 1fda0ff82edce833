"""How much each member of a blend counts, and how bold their sum is."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.members import Member
from tidegate.targets.answers import Floats

_ROUNDS = 25
# A member is dropped unless it lowers the loss by this share.
_LEAST_GAIN = 0.0005
# Some 40 MB of export.
_MOST_LEAVES = 800_000
_TEMPERATURES = (0.5, 2.0)
# The 5% critical value of a likelihood-ratio test, as a gain in log likelihood.
_SIGNIFICANT_GAIN = 1.92


def choose_weights(
    data: TrainingRows, members: Sequence[Member], least_gain: float = _LEAST_GAIN
) -> Floats:
    """Weights that sum to 1. Members that add next to nothing get 0, the largest first."""
    scores, leaves = [each.held_out for each in members], [each.leaves for each in members]
    weights, loss = _greedy(data, scores, range(len(scores)))
    tolerated = loss * (1 + least_gain)
    for member in np.argsort(leaves, kind="stable")[::-1]:
        others = [other for other in np.flatnonzero(weights) if other != member]
        if weights[member] and others:
            without, loss = _greedy(data, scores, others)
            if loss <= tolerated or np.dot(weights > 0, leaves) > _MOST_LEAVES:
                weights = without
    return weights


def choose_temperature(data: TrainingRows, scores: Floats) -> float:
    """The divisor that calibrates the scores (temperature scaling; Guo and others, 2017).

    It is 1 unless another value is significantly better on the held-out rows.
    """
    found = optimize.minimize_scalar(
        lambda divisor: data.loss(scores / divisor), bounds=_TEMPERATURES, method="bounded"
    )
    gain = (data.loss(scores) - found.fun) * len(scores) / data.objective.noise(found.fun)
    return float(found.x) if gain > _SIGNIFICANT_GAIN else 1.0


def _greedy(
    data: TrainingRows, scores: Sequence[Floats], members: Sequence[int]
) -> tuple[Floats, float]:
    """Greedy ensemble selection with replacement (Caruana and others, 2004)."""
    counts, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    best = counts, np.inf
    for size in range(1, _ROUNDS + 1):
        loss, member = min((data.loss((total + scores[n]) / size), n) for n in members)
        counts[member] += 1
        total = total + scores[member]
        if loss < best[1]:
            best = counts / size, loss
    return best
