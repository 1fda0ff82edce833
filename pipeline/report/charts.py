"""The report's plots, as SVG that takes its colours and its font from the page.

Titles and legends are left to the HTML, so no name from the data ever reaches matplotlib,
which would read `$x$` as mathematics and lacks most scripts.
"""

import dataclasses
import io
import itertools
import math
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from tidegate.records.evaluation import Curves, Evaluation, Residuals
from tidegate.records.metrics import METRICS
from tidegate.records.training import Training, Tuning

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


# Stand-ins that matplotlib accepts, each replaced by the CSS variable of that name.
_LINES = ("accent", "second", "good", "bad", "violet", "teal", "rose", "ink")
COLOURS = {name: f"#{i:06d}" for i, name in enumerate(("muted", "rule", *_LINES), 1)}
_MUTED, _RULE, _ACCENT, _SECOND, *_ = COLOURS.values()
DASHED: dict[str, Any] = {"color": _MUTED, "linewidth": 0.8, "linestyle": (0, (3, 3))}
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 8.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _MUTED,
    "axes.formatter.useoffset": False,
    "grid.color": _RULE,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.color": _MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_SPLIT_COLOURS = {"train": "second", "validation": "accent"}
_THOUSANDS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_MAX_TRAINING_CHARTS, _MAX_POINTS = 3, 400
_ERROR = "predicted − actual"
_LEGEND = {"in its interval": "accent", "outside": "second"}
# With the largest value this many times the median, most points would share one corner.
_SKEWED = 15


@dataclasses.dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup
    legend: dict[str, str]
    """Each line's name and colour."""


def training(record: Training, gate_metric: str) -> list[Chart]:
    by_measure: dict[str, dict[str, Sequence[tuple[int, float]]]] = {}
    for name, points in record.curves.items():
        split, _, measure = name.rpartition("/")
        if points:
            by_measure.setdefault(measure, {})[split or "train"] = points
    if "loss" in by_measure and gate_metric != "log_loss":
        by_measure.pop("log_loss", None)  # The same curve, or nearly.
    known = ["loss", "accuracy", gate_metric, "top5", "auc", *METRICS]
    measures = sorted(by_measure, key=lambda m: known.index(m) if m in known else len(known))
    return [
        _training(measure, by_measure[measure], record)
        for measure in measures[:_MAX_TRAINING_CHARTS]
    ]


def _training(
    measure: str, lines: dict[str, Sequence[tuple[int, float]]], record: Training
) -> Chart:
    legend = {split: _SPLIT_COLOURS.get(split, "muted") for split in lines}
    if record.blend:
        legend = dict(zip(lines, itertools.cycle(_LINES)))

    def draw(axes: "Axes") -> None:
        if not record.blend:
            axes.axvline(record.exported_step, **DASHED)
        for split, points in lines.items():
            # From the end, so that the last point is among those kept.
            kept = points[:: -(len(points) // _MAX_POINTS + 1)]
            marker = "o" if len(kept) < 15 else ""
            (line,) = axes.plot(*zip(*kept, strict=True), color=COLOURS[legend[split]])
            line.set(marker=marker, linewidth=1 if split == "train" else 1.6)
        if limits := _range_after_warmup(lines.values()):
            axes.set_ylim(limits)
        if measure in METRICS and not METRICS[measure].less_is_better:
            axes.set_ylim(top=min(1.005, axes.get_ylim()[1]))
        ends = [points[-1][0] for points in lines.values()] if record.blend else [record.last_step]
        axes.set(xlabel="round" if record.blend else "step", xlim=(0, 1.03 * max(1, *ends)))
        axes.locator_params(axis="x", integer=True)
        shorten_ticks(axes.yaxis)

    title = METRICS[measure].title if measure in METRICS else measure.replace("_", " ").capitalize()
    return Chart(title, svg(f"training-{measure}", 2.2, draw), legend)


def _range_after_warmup(lines: Iterable[Sequence[tuple[int, float]]]) -> tuple[float, float] | None:
    """Leaves out the first steps of a long curve, whose plunge would flatten all the rest."""
    values = [value for points in lines for _, value in points[len(points) // 25 :]]
    margin = (max(values) - min(values)) / 8
    return (min(values) - margin, max(values) + margin) if 0 < margin < math.inf else None


def trials(record: Tuning) -> Chart | None:
    scored = [(n, each.score) for n, each in enumerate(record.trials, 1) if each.score is not None]
    if len(scored) < 2:
        return None
    numbers, scores = zip(*scored, strict=True)

    def draw(axes: "Axes") -> None:
        best = list(itertools.accumulate(scores, min if record.less_is_better else max))
        axes.step(numbers, best, where="post", color=_ACCENT)
        axes.plot(numbers, scores, "o", color=_SECOND)
        axes.set(xlabel="trial")
        axes.locator_params(axis="x", integer=True)
        shorten_ticks(axes.yaxis)

    legend = {"trial": "second", "best so far": "accent"}
    return Chart(record.title, svg("trials", 2.2, draw), legend)


def roc(evaluation: Evaluation) -> Chart | None:
    if not evaluation.curves.roc:
        return None
    labels = "false positive rate", "true positive rate"
    return _unit_square("ROC", evaluation, lambda curves: curves.roc, labels, marker="")


def precision_recall(evaluation: Evaluation) -> Chart | None:
    if not evaluation.operating_points:
        return None
    own = next(point for point in evaluation.operating_points if point.threshold is None)
    positives = next(each.size for each in evaluation.classes if each.name == evaluation.positive)

    def underlay(axes: "Axes") -> None:
        axes.axhline(positives / evaluation.size, **DASHED)
        if own.precision is not None:
            axes.plot(own.recall, own.precision, "o", color=_ACCENT, ms=6, zorder=3, clip_on=False)

    labels = "recall", "precision"
    return _unit_square(
        "The trade-off", evaluation, lambda curves: curves.precision_recall, labels, "", underlay
    )


def calibration(evaluation: Evaluation) -> Chart | None:
    if not evaluation.curves.calibration:
        return None

    def points(curves: Curves) -> list[tuple[float, float]]:
        return [(predicted, observed) for predicted, observed, _ in curves.calibration]

    two_classes = evaluation.curves_class is not None
    labels = ("probability given", "share observed") if two_classes else ("confidence", "accuracy")
    return _unit_square("Calibration", evaluation, points, labels, marker="o")


def _diagonal(axes: "Axes") -> None:
    axes.plot([0, 1], [0, 1], **DASHED)


def _unit_square(
    title: str,
    evaluation: Evaluation,
    points: Callable[[Curves], Sequence[tuple[float, float]]],
    labels: tuple[str, str],
    marker: str,
    underlay: Callable[["Axes"], None] = _diagonal,
) -> Chart:
    old = evaluation.served_curves

    def draw(axes: "Axes") -> None:
        underlay(axes)
        for curves, colour in ((old, _SECOND), (evaluation.curves, _ACCENT)):
            if curves and points(curves):
                xs, ys = zip(*points(curves), strict=True)
                axes.plot(xs, ys, color=colour, marker=marker, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=labels[0], ylabel=labels[1])

    legend = {"candidate": "accent", "in service": "second"} if old else {}
    return Chart(title, svg(title, 3.0, draw), legend)


def shorten_ticks(*axes: "Axis") -> None:
    """For values of any size, such as 250k and 1.5M. Call it once they are drawn."""
    from matplotlib import ticker

    for axis in axes:
        low, high = axis.get_view_interval()
        size = max(abs(low), abs(high))
        if axis.get_scale() != "linear":
            axis.get_major_locator().set_params(numticks=6)  # type: ignore[call-arg]
            axis.set_minor_locator(ticker.NullLocator())
        if high - low < size / 1000:
            # Too close together for a few digits each, so they are counted from a common start.
            axis.set_major_formatter(ticker.ScalarFormatter(useOffset=True))
        elif axis.get_scale() != "linear" or not 0.01 < size < 10_000:
            axis.set_major_formatter(lambda value, _: _short(value))


def _short(value: float) -> str:
    fitting = (pair for pair in _THOUSANDS if 1 <= abs(value) / pair[0] < 1000)
    unit, suffix = next(fitting, (1, ""))
    return f"{value / unit:.5g}{suffix}".replace("-", "−")


def svg(name: str, inches_high: float, draw: Callable[["Axes"], None]) -> Markup:
    # A run that stopped early has nothing to plot, and need not wait for this import.
    import matplotlib.style
    from matplotlib.figure import Figure

    # The salt keeps ids the same from run to run, and different from plot to plot.
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": name}]):
        figure = Figure(figsize=(3.6, inches_high))
        bottom, top = 0.42 / inches_high, 0.1 / inches_high
        axes = figure.add_axes((0.14, bottom, 0.82, 1 - bottom - top))
        axes.locator_params(nbins=5)
        draw(axes)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text := io.StringIO(), format="svg", transparent=True, metadata=metadata)
    markup = "<svg" + text.getvalue().partition("<svg")[2]
    markup = re.sub(r'<g id="[^"]*"', "<g", markup)
    for variable, stand_in in COLOURS.items():
        markup = markup.replace(stand_in, f"var(--{variable})")
    return Markup(markup)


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
