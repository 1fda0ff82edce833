"""The plots of a quantity's errors."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.pipeline.report.charts import COLOURS, DASHED, Chart, shorten_ticks, svg
from tidegate.records.evaluation import Residuals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ERROR = "predicted − actual"
_LEGEND = {"in its interval": "accent", "outside": "second"}
# With the largest value this many times the median, most points would share one corner.
_SKEWED = 15


def against_actual(residuals: Residuals) -> Chart:
    values = [value for predicted, actual, _ in residuals.points for value in (predicted, actual)]

    def draw(axes: "Axes") -> None:
        axes.plot(ends := [min(values), max(values)], ends, **DASHED)
        _scatter(axes, residuals, lambda predicted, actual: actual)
        axes.set(xlabel="predicted", ylabel="actual")
        if scale := _scale_for_skew(values):
            axes.set_xscale(**scale)
            axes.set_yscale(**scale)
        shorten_ticks(axes.xaxis, axes.yaxis)

    return Chart("Predicted against actual", svg("against-actual", 3.0, draw), {})


def by_prediction(residuals: Residuals) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.axhline(0, **DASHED)
        _scatter(axes, residuals, lambda predicted, actual: predicted - actual)
        axes.set(xlabel="predicted", ylabel=_ERROR)
        if scale := _scale_for_skew([predicted for predicted, _, _ in residuals.points]):
            axes.set_xscale(**scale)
        if scale := _scale_for_skew([0, *(x - y for x, y, _ in residuals.points)]):
            axes.set_yscale(**scale)
        shorten_ticks(axes.xaxis, axes.yaxis)

    return Chart("Residuals", svg("residuals", 3.0, draw), _LEGEND)


def histogram(residuals: Residuals) -> Chart:
    bars, reach = residuals.bars, residuals.reach

    def draw(axes: "Axes") -> None:
        edges = [reach * (2 * i / len(bars) - 1) for i in range(len(bars) + 1)]
        axes.stairs(bars, edges, fill=True, color=COLOURS["accent"], alpha=0.7, linewidth=0)
        axes.axvline(0, **DASHED)
        axes.set(xlabel=_ERROR, ylabel="examples")
        axes.locator_params(axis="y", integer=True)
        shorten_ticks(axes.xaxis, axes.yaxis)

    return Chart("Distribution of the residuals", svg("residual-bars", 3.0, draw), {})


def _scatter(axes: "Axes", residuals: Residuals, height: Callable[[float, float], float]) -> None:
    for inside, colour in zip((True, False), _LEGEND.values(), strict=True):
        points = [(x, height(x, y)) for x, y, covered in residuals.points if covered == inside]
        xs, ys = [x for x, _ in points], [y for _, y in points]
        axes.plot(xs, ys, "o", color=COLOURS[colour], alpha=0.55, markeredgewidth=0)


def _scale_for_skew(values: Sequence[float]) -> dict[str, Any] | None:
    """Logarithmic for a long tail, with a straight part around zero if the values reach it."""
    sizes = [abs(value) for value in values if value]
    if not sizes or max(sizes) < _SKEWED * (typical := statistics.median(sizes)):
        return None
    if min(values) > 0:
        return {"value": "log"}
    return {"value": "symlog", "linthresh": 10.0 ** round(math.log10(typical))}
