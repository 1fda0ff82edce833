"""The metrics that a config or a record may name, and what messages need to know of each.

Their formulas take NumPy, so they lie with each target, under the same names.
"""

import dataclasses
import math
from typing import TYPE_CHECKING, Final, Literal

from tidegate.records.dataset import Task


@dataclasses.dataclass(frozen=True)
class Metric:
    title: str
    task: Task
    less_is_better: bool = False
    is_share: bool = True
    has_units: bool = False
    """Whether it is in the label's own units, and so of any size."""
    ranks_models: bool = True
    """Whether a better value means a better model. Wider intervals alone raise coverage."""
    of_decisions: bool = False
    """Whether it is of the label that was picked, and so moves with a threshold or costs."""

    def drop(self, value: float, before: float) -> float:
        """How much worse `value` is than `before`. Below 0 if it is better, and 0 if they differ
        only by rounding."""
        if math.isclose(value, before, rel_tol=1e-12):
            return 0
        return value - before if self.less_is_better else before - value


# In the order of the report. A task's first is the gate's default, and slices are drawn by it.
METRICS: Final = {
    "accuracy": Metric("Accuracy", "classification", of_decisions=True),
    "top5": Metric("Top-5 accuracy", "classification"),
    "mean_class_accuracy": Metric("Mean class accuracy", "classification", of_decisions=True),
    "auc": Metric("AUC", "classification"),
    "precision": Metric("Precision", "classification", of_decisions=True),
    "recall": Metric("Recall", "classification", of_decisions=True),
    "f1": Metric("F1", "classification", of_decisions=True),
    "average_precision": Metric("Average precision", "classification"),
    "log_loss": Metric("Log loss", "classification", less_is_better=True, is_share=False),
    "brier": Metric("Brier score", "classification", less_is_better=True, is_share=False),
    "cost": Metric(
        "Cost",
        "classification",
        less_is_better=True,
        is_share=False,
        has_units=True,
        of_decisions=True,
    ),
    "rmse": Metric("RMSE", "regression", less_is_better=True, is_share=False, has_units=True),
    "mae": Metric("MAE", "regression", less_is_better=True, is_share=False, has_units=True),
    "wape": Metric("WAPE", "regression", less_is_better=True, is_share=False),
    "mase": Metric("MASE", "regression", less_is_better=True, is_share=False),
    "r2": Metric("R²", "regression", is_share=False),
    "coverage": Metric("Coverage", "regression", ranks_models=False),
}

TENDENCIES: Final = {
    "selected": Metric("Selected", "classification", ranks_models=False),
    "bias": Metric("Bias", "regression", is_share=False, has_units=True, ranks_models=False),
}
"""Which way a model leans. Neither way is better, but slices should not differ by much."""

FIGURES: Final = METRICS | TENDENCIES
"""All that is measured of a slice."""

if TYPE_CHECKING:
    MetricName = str
    FigureName = str
else:
    MetricName, FigureName = Literal[tuple(METRICS)], Literal[tuple(FIGURES)]


def metrics_of(task: Task) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.task == task]


def default_metric(task: Task) -> str:
    return metrics_of(task)[0]


def require_metric_of(task: Task, setting: str, name: str | None) -> None:
    """Raises ValueError, for a config's validator, at a metric of another task."""
    if (figure := FIGURES.get(name or "")) and figure.task != task:
        raise ValueError(
            f"{setting}: {name} is a metric of {figure.task}, and data.task is {task}. "
            f"Choose among {', '.join(metrics_of(task))}."
        )
