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
    is_share: bool = True

    def drop(self, value: float, before: float) -> float:
        """How much worse `value` is than `before`. Below 0 if it is better, and 0 if they differ
        only by rounding."""
        if math.isclose(value, before, rel_tol=1e-12):
            return 0
        return value - before if self.less_is_better else before - value


@dataclasses.dataclass(frozen=True)
class Tendency:
    """Which way a model leans. Neither way is better, but slices should not differ by much."""

    title: str
    value: Callable[[Any, Any], float | None]
    why_undefined: Callable[[Any], str | None] = lambda labels: None
    target: str = "classification"
    has_units: bool = False
    is_share: bool = True


_LOSS: Final[dict[str, Any]] = {"less_is_better": True, "is_share": False}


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
    "log_loss": Metric("Log loss", of_classes.log_loss, of_classes.guess_log_loss, **_LOSS),
    "brier": Metric("Brier score", of_classes.brier, of_classes.guess_brier, **_LOSS),
    "rmse": _of_quantity("RMSE", of_quantity.rmse, has_units=True, **_LOSS),
    "mae": _of_quantity("MAE", of_quantity.mae, has_units=True, **_LOSS),
    "r2": _of_quantity("R²", of_quantity.r2, is_share=False),
    "coverage": _of_quantity("Coverage", of_quantity.coverage, ranks_models=False),
}

TENDENCIES: Final = {
    "selected": Tendency("Selected", of_classes.selected, of_classes.nothing_to_select),
    "bias": Tendency("Bias", of_quantity.bias, target="regression", has_units=True, is_share=False),
}
FIGURES: Final[dict[str, Metric | Tendency]] = {**METRICS, **TENDENCIES}
"""All that is measured of a slice."""

if TYPE_CHECKING:
    MetricName = str
    FigureName = str
else:
    MetricName, FigureName = Literal[tuple(METRICS)], Literal[tuple(FIGURES)]


def of_target(target: str) -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.target == target}


def estimate_each(answers: Answers, labels: Labels) -> Iterator[tuple[str, Estimate]]:
    """Of the metrics that these examples define. One at a time, as each is 8 bytes an example."""
    for name, metric in of_target(labels.target).items():
        if estimate := metric.estimate(answers, labels):
            yield name, estimate


def measure(answers: Answers, labels: Labels) -> dict[str, float]:
    return {name: estimate.value for name, estimate in estimate_each(answers, labels)}


def tendencies(answers: Answers, labels: Labels) -> dict[str, float]:
    own = ((name, each) for name, each in TENDENCIES.items() if each.target == labels.target)
    values = {name: each.value(answers, labels) for name, each in own}
    return {name: value for name, value in values.items() if value is not None}
