"""The plots of a forecast: actual against forecast over time, and the error by step."""

from typing import TYPE_CHECKING

from tidegate.dataset.splits import to_datetime
from tidegate.pipeline.report.charts import COLOURS, DASHED, Chart, shorten_ticks, svg
from tidegate.records.forecast import Forecasts, Track
from tidegate.records.manifest import COVERAGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES = {"actual": "ink", "forecast": "accent", "naive": "second"}


def over_time(track: Track) -> Chart:
    def draw(axes: "Axes") -> None:
        from matplotlib import dates

        times = dates.date2num(list(map(to_datetime, track.times)))
        marker = "o" if len(times) < 20 else ""
        if track.low:
            axes.fill_between(
                times, track.low, track.high, color=COLOURS["accent"], alpha=0.15, lw=0
            )
        axes.plot(times, track.naive, color=COLOURS["second"], linewidth=1, marker=marker, ms=2)
        axes.plot(times, track.actual, color=COLOURS["ink"], marker=marker)
        axes.plot(times, track.predicted, color=COLOURS["accent"], marker=marker)
        # Whole dates. Of matplotlib's short ones, February 29 and March 1 read as "29 Mar".
        axes.set_xticks(sorted({times[len(times) * sixths // 6] for sixths in (1, 3, 5)}))
        has_hours = any(time % 1 for time in times)
        axes.xaxis.set_major_formatter(
            dates.DateFormatter("%b %d %H:%M" if has_hours else "%Y-%m-%d")
        )
        shorten_ticks(axes.yaxis)

    return Chart(track.name, svg(f"track-{track.name}", 2.4, draw), {} if track.low else _LINES)


def error_by_step(found: Forecasts) -> Chart:
    def draw(axes: "Axes") -> None:
        _by_step(axes, found, {"naive_error": "second", "error": "accent"})
        axes.set(ylabel="MASE", ylim=(0, 1.1 * axes.get_ylim()[1]))

    legend = {"forecast": "accent", "naive": "second"}
    return Chart("Error by step", svg("error-by-step", 2.4, draw), legend)


def coverage_by_step(found: Forecasts) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.axhline(COVERAGE, **DASHED)
        _by_step(axes, found, {"coverage": "accent"})
        axes.set(ylabel="coverage", ylim=(min(0.7, axes.get_ylim()[0]), 1.005))

    return Chart("Coverage by step", svg("coverage-by-step", 2.4, draw), {})


def _by_step(axes: "Axes", found: Forecasts, colours: dict[str, str]) -> None:
    steps = [each.step for each in found.steps]
    for field, colour in colours.items():
        values = [getattr(each, field) for each in found.steps]
        axes.plot(steps, values, color=COLOURS[colour], marker="o" if len(steps) < 30 else "")
    axes.set(xlabel="periods ahead")
    axes.locator_params(axis="x", integer=True)
