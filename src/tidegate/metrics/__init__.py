"""The metrics. The config, validation, the gate and the report all know them from this table.

The config imports it, and NumPy would make that a quarter slower. So the formulas call only
the methods of the arrays that they are given.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Final, Literal

from tidegate.metrics import classification as of_classes
from tidegate.metrics import regression as of_quantity
from tidegate.metrics.estimates import Estimate

if TYPE_CHECKING:
    from tidegate.targets import Answers, Labels


@dataclasses.dataclass(frozen=True)
class Metric:
    """Its functions take the `Answers` and the `Labels` of its target."""

    title: str
    estimate: Callable[[Any, Any], Estimate | None]
    """The value and its interval. None if these examples do not define it."""
    blind_guess: Callable[[Any, Any], tuple[float, str]]
    """The best that a model can score without looking at its input, and how, in words."""
    why_undefined: Callable[[Any], str | None] = lambda labels: None
    """Tells from the labels alone, and so before anything is scored."""
    less_is_better: bool = False
    target: str = "classification"
    has_units: bool = False
    """Whether it is in the label's own units, and so of any size."""
    ranks_models: bool = True
    """Whether a better value means a better model. Wider intervals alone raise coverage."""

    def drop(self, value: float, before: float) -> float:
        """How much worse `value` is than `before`. Below 0 if it is better, and 0 if they differ
        only by rounding."""
        if math.isclose(value, before, rel_tol=1e-12):
            return 0
        return value - before if self.less_is_better else before - value


def _of_quantity(title: str, formula: of_quantity.Formula, **facts: Any) -> Metric:
    return Metric(
        title, formula, of_quantity.of_training_mean(formula), target="regression", **facts
    )


# In the order of the report. A target's first is the gate's default, and slices are drawn by it.
METRICS: Final = {
    "accuracy": Metric("Accuracy", of_classes.accuracy, of_classes.guess_majority),
    "top5": Metric(
        "Top-5 accuracy", of_classes.top5, of_classes.guess_top5, of_classes.too_few_for_top5
    ),
    "mean_class_accuracy": Metric(
        "Mean class accuracy", of_classes.mean_class_accuracy, of_classes.guess_one_class
    ),
    "auc": Metric("AUC", of_classes.auc, lambda *_: (0.5, "guessing"), of_classes.cannot_rank),
    "precision": Metric(
        "Precision", of_classes.precision, of_classes.guess_precision, of_classes.no_positive
    ),
    "recall": Metric("Recall", of_classes.recall, of_classes.guess_recall, of_classes.no_positive),
    "f1": Metric("F1", of_classes.f1, of_classes.guess_f1, of_classes.no_positive),
    "average_precision": Metric(
        "Average precision",
        of_classes.average_precision,
        of_classes.guess_average_precision,
        of_classes.cannot_rank,
    ),
    "log_loss": Metric(
        "Log loss", of_classes.log_loss, of_classes.guess_log_loss, less_is_better=True
    ),
    "brier": Metric("Brier score", of_classes.brier, of_classes.guess_brier, less_is_better=True),
    "rmse": _of_quantity("RMSE", of_quantity.rmse, less_is_better=True, has_units=True),
    "mae": _of_quantity("MAE", of_quantity.mae, less_is_better=True, has_units=True),
    "r2": _of_quantity("R²", of_quantity.r2),
    "coverage": _of_quantity("Coverage", of_quantity.coverage, ranks_models=False),
}

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]


def of_target(target: str) -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.target == target}


def estimate_each(answers: Answers, labels: Labels) -> Iterator[tuple[str, Estimate]]:
    """Of the metrics that these examples define. One at a time, as each is 8 bytes an example."""
    for name, metric in of_target(labels.target).items():
        if estimate := metric.estimate(answers, labels):
            yield name, estimate


def measure(answers: Answers, labels: Labels) -> dict[str, float]:
    return {name: estimate.value for name, estimate in estimate_each(answers, labels)}
