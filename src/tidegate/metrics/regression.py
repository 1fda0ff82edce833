"""The formulas of the metrics for a quantity, and their blind guess: the training mean."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from tidegate.metrics.estimates import Estimate
from tidegate.wording import figure

if TYPE_CHECKING:
    from tidegate.targets.regression import Answers, Quantity

    Formula = Callable[[Answers, Quantity], Estimate | None]


def rmse(answers: Answers, quantity: Quantity) -> Estimate:
    squared = Estimate.mean(answers.error**2, weights=answers.weights)
    value = math.sqrt(squared.value)
    influence = squared.influence / (2 * value or 1)
    return Estimate(value, influence, len(answers), is_share=False, unit=value)


def mae(answers: Answers, quantity: Quantity) -> Estimate:
    mean = Estimate.mean(abs(answers.error), weights=answers.weights)
    return Estimate(mean.value, mean.influence, len(answers), is_share=False, unit=mean.value)


def r2(answers: Answers, quantity: Quantity) -> Estimate | None:
    """None where all actual values are equal, since there is then no variance to explain."""
    actual, weights = answers.actual, answers.weights
    if actual.min() == actual.max():
        return None
    centre = Estimate.mean(actual, weights=weights).value
    total = Estimate.mean((actual - centre) ** 2, weights=weights)
    left = Estimate.mean(answers.error**2, weights=weights)
    unexplained = left.value / total.value
    influence = (unexplained * total.influence - left.influence) / total.value
    return Estimate(1 - unexplained, influence, len(answers), is_share=False, ends=(-math.inf, 1))


def coverage(answers: Answers, quantity: Quantity) -> Estimate | None:
    """None for answers that have no interval, as in training."""
    covered = answers.covered
    return None if covered is None else Estimate.mean(covered, weights=answers.weights)


def bias(answers: Answers, quantity: Quantity) -> float:
    """Above 0 where the predictions are too high."""
    return Estimate.mean(answers.error, weights=answers.weights).value


def of_training_mean(formula: Formula) -> Callable[[Answers, Quantity], tuple[float, str]]:
    """The blind guess of a metric."""

    def guess(answers: Answers, quantity: Quantity) -> tuple[float, str]:
        estimate = formula(answers.always(quantity.mean), quantity)
        assert estimate, "What the model's answers define, so do these."
        return estimate.value, f"always guessing the training mean ({figure(quantity.mean)})"

    return guess
