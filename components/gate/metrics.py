"""The metrics, with confidence intervals for each and for the difference between two models.

Each metric yields its value and every example's influence on it (the delta method; DeLong's
for AUC). The squared influences sum to the variance. Subtracting two models' influences
example by example pairs the comparison, so what both find hard adds no noise.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from tidegate.components.gate.answers import Answers, Classes, Floats
from tidegate.config.section import Metric
from tidegate.records.evaluation import Difference, Interval

_Z = 1.959963984540054  # 95%, two-sided


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats
    support: int
    """How many examples the value rests on, for when they all agree and show no variance."""

    def interval(self) -> Interval:
        """Wilson's interval, at the sample size that gives a proportion this variance."""
        p, variance = self.value, float(self.influence @ self.influence)
        size = p * (1 - p) / variance if variance > 1e-24 and 0 < p < 1 else self.support
        pull = _Z**2 / size
        centre = (p + pull / 2) / (1 + pull)
        reach = math.sqrt(p * (1 - p) * pull + pull**2 / 4) / (1 + pull)
        return max(0.0, min(p, centre - reach)), min(1.0, max(p, centre + reach))

    def minus(self, other: "Estimate") -> Difference:
        value, influence = self.value - other.value, self.influence - other.influence
        # At least what one disagreement would give: two models that agree on a small sample
        # are not thereby known to be equal.
        variance = max(float(influence @ influence), max(self.support, other.support) ** -2)
        reach = _Z * math.sqrt(variance)
        return Difference(value=value, interval=(max(-1, value - reach), min(1, value + reach)))


def estimate(metric: Metric, answers: Answers, classes: Classes) -> Estimate | None:
    """None if these examples do not define the metric."""
    return METRICS[metric](answers, classes)


def measure(answers: Answers, classes: Classes) -> dict[str, float]:
    found = ((metric, estimate(metric, answers, classes)) for metric in METRICS)
    return {metric: result.value for metric, result in found if result}


def accuracy(answers: Answers, classes: Classes) -> Estimate:
    return _share(answers.correct.astype(float))


def _top5(answers: Answers, classes: Classes) -> Estimate | None:
    return _share(answers.in_top5.astype(float)) if classes.top5 else None


def _share(hits: Floats) -> Estimate:
    value = float(hits.mean())
    return Estimate(value, (hits - value) / len(hits), len(hits))


def _mean_class_accuracy(answers: Answers, classes: Classes) -> Estimate:
    present = np.bincount(answers.actual, minlength=len(classes.names)) > 0
    return _class_ratio(answers, present / present.sum(), of_actual=1, of_predicted=0)


def _about_positive(of_actual: float) -> Callable[[Answers, Classes], Estimate | None]:
    """Recall (1), precision (0) or F1 (1/2): of the positive class, or else the macro average."""

    def metric(answers: Answers, classes: Classes) -> Estimate | None:
        counted = np.zeros(len(classes.names))
        if classes.positive is None:
            counted[answers.actual] = counted[answers.predicted] = 1
        elif classes.positive in answers.actual:
            counted[classes.positive] = 1
        else:
            return None
        return _class_ratio(answers, counted / counted.sum(), of_actual, 1 - of_actual)

    return metric


def _class_ratio(
    answers: Answers, weights: Floats, of_actual: float, of_predicted: float
) -> Estimate:
    """The weighted mean over classes of hits / (a blend of actual and predicted counts)."""
    actual, predicted, correct = answers.actual, answers.predicted, answers.correct
    hits = np.bincount(actual[correct], minlength=len(weights))
    base = of_actual * np.bincount(actual, minlength=len(weights))
    base = base + of_predicted * np.bincount(predicted, minlength=len(weights))
    # A class that is never predicted has precision 0, as in scikit-learn.
    divisor = np.where(base > 0, base, 1)
    ratio, scale = hits / divisor, weights / divisor
    influence = scale[actual] * (correct - of_actual * ratio[actual])
    influence -= of_predicted * (scale * ratio)[predicted]
    support = max(1, int(base[weights > 0].sum()))
    # Each further class's ratio costs a degree of freedom, which tells where classes are tiny.
    influence *= math.sqrt(support / max(1, support - np.count_nonzero(weights * base) + 1))
    return Estimate(min(1.0, float(weights @ ratio)), influence, support)


def _auc(answers: Answers, classes: Classes) -> Estimate | None:
    areas, influence, support = [], np.zeros(len(answers)), 0
    for column, number in enumerate(classes.ranked):
        is_class = answers.actual == number
        if is_class.all() or not is_class.any():
            continue
        scores = np.ascontiguousarray(answers.ranked[:, column])
        order = np.argsort(scores)
        inside, outside = order[is_class[order]], order[~is_class[order]]
        wins = _share_below(scores[inside], scores[outside])
        losses = 1 - _share_below(scores[outside], scores[inside])
        areas.append(area := float(wins.mean()))
        influence[inside] += (wins - area) / len(inside)
        influence[outside] += (losses - area) / len(outside)
        support += min(len(inside), len(outside))
    return Estimate(float(np.mean(areas)), influence / len(areas), support) if areas else None


def _share_below(values: npt.NDArray[np.float32], others: npt.NDArray[np.float32]) -> Floats:
    """For each value, the share of `others` that is lower. A tie counts half. Both are sorted."""
    below = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return np.divide(below, 2 * len(others))


METRICS: dict[Metric, Callable[[Answers, Classes], Estimate | None]] = {
    "accuracy": accuracy,
    "top5": _top5,
    "auc": _auc,
    "precision": _about_positive(0),
    "recall": _about_positive(1),
    "f1": _about_positive(1 / 2),
    "mean_class_accuracy": _mean_class_accuracy,
}
