"""How much each member counts in a blend, judged by their held-out scores."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from tidegate.modules.tables.blend.members import Member
from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.targets.objectives import Floats

_ROUNDS = 25
# A member must take this share off the loss to be worth its place in the export.
_LEAST_GAIN = 0.0005
# Some 40 MB of export.
_MOST_LEAVES = 800_000
_TEMPERATURES = (0.5, 2.0)
# Twice this gain in log likelihood comes by chance once in twenty.
_TELLING_GAIN = 1.92


def choose(data: TrainingRows, members: Sequence[Member]) -> Floats:
    """Weights that sum to 1. Members that add next to nothing get 0, the largest first."""
    scores, leaves = [each.held_out for each in members], [each.leaves for each in members]
    weights, loss = _greedy(data, scores, range(len(scores)))
    bearable = loss * (1 + _LEAST_GAIN)
    for member in np.argsort(leaves, kind="stable")[::-1]:
        others = [other for other in np.flatnonzero(weights) if other != member]
        if weights[member] and others:
            without, loss = _greedy(data, scores, others)
            if loss <= bearable or np.dot(weights > 0, leaves) > _MOST_LEAVES:
                weights = without
    return weights


def temperature(data: TrainingRows, scores: Floats) -> float:
    """What to divide the scores by so that probabilities come true (Guo and others, 2017).

    It is 1 unless the held-out rows clearly ask for another.
    """
    found = optimize.minimize_scalar(
        lambda divisor: data.loss(scores / divisor), bounds=_TEMPERATURES, method="bounded"
    )
    gain = (data.loss(scores) - found.fun) * len(scores) / data.objective.noise(found.fun)
    return float(found.x) if gain > _TELLING_GAIN else 1.0


def _greedy(
    data: TrainingRows, scores: Sequence[Floats], members: Sequence[int]
) -> tuple[Floats, float]:
    """Again and again, adds the member that helps the mean most (Caruana and others, 2004)."""
    counts, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    best = counts, np.inf
    for size in range(1, _ROUNDS + 1):
        loss, member = min((data.loss((total + scores[n]) / size), n) for n in members)
        counts[member] += 1
        total = total + scores[member]
        if loss < best[1]:
            best = counts / size, loss
    return best
