"""Charts of the backtest's periods over the data's dates, with the limits that they give."""

import datetime
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.checks.usual import usual_range
from tidegate.pipeline.report.charts import COLOURS, Chart, shorten_ticks, svg
from tidegate.records.backtest import Backtest, Period, Reading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES_WIDE, _INCHES_HIGH = 5.2, 2.3
_KINDS = {"backtest": "muted", "run": "accent", "kept back": "bad"}


def dated_periods(backtest: Backtest | None) -> list[Period]:
    return [period for period in backtest.periods if period.last] if backtest else []


def over_dates(periods: Sequence[Period], loss: str) -> Iterator[Chart]:
    """`loss` is the title of the periods' loss."""
    yield _readings(loss, periods, [period.loss for period in periods], worse=1)
    if any(period.ranking for period in periods):
        yield _readings("AUC", periods, [period.ranking for period in periods], worse=-1)
    for name in list(periods[-1].levels)[:1]:
        levels = [period.levels.get(name) for period in periods]
        pairs = [(each.actual.value, each.expected) if each else None for each in levels]
        yield calibration(name, _places(periods), pairs, by_date)


def middle(first: datetime.datetime, last: datetime.datetime) -> float:
    """A span's place on an axis of dates: matplotlib counts days from 1970."""
    return (first + (last - first) / 2 - datetime.datetime(1970, 1, 1)).total_seconds() / 86_400


def by_date(axes: "Axes") -> None:
    from matplotlib import dates

    locator: Any = dates.AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    ticks = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%M:%S"]
    firsts, corner = (
        ["", "%Y", "%b %d", "%b %d", "%H:%M", "%M:%S"],
        ["", "%Y", "%Y", *["%Y-%m-%d"] * 3],
    )
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, None, ticks, corner, firsts))


def wide(
    title: str,
    draw: Callable[["Axes"], None],
    frame: Callable[["Axes"], None],
    legend: dict[str, str],
) -> Chart:
    """`frame` draws the horizontal axis."""

    def framed(axes: "Axes") -> None:
        axes.figure.set_size_inches(_INCHES_WIDE, _INCHES_HIGH)  # type: ignore[union-attr]
        axes.set_position((0.11, 0.17, 0.87, 0.73))
        draw(axes)
        frame(axes)
        axes.grid(visible=False, axis="x")

    return Chart(title, svg(f"over-time-{title}", _INCHES_HIGH, framed), legend)


def calibration(
    name: str,
    places: Sequence[float],
    pairs: Sequence[tuple[float, float] | None],
    frame: Callable[["Axes"], None],
) -> Chart:
    """Each pair is what the label was and what the model expected. A regression has no `name`."""

    def draw(axes: "Axes") -> None:
        actual, expected = zip(*(pair or (math.nan, math.nan) for pair in pairs), strict=True)
        axes.plot(places, expected, color=COLOURS["second"], marker="o")
        axes.plot(places, actual, color=COLOURS["accent"], marker="o")
        shorten_ticks(axes.yaxis)

    title = f"Share of “{name}”" if name else "Mean label"
    return wide(title, draw, frame, {"actual": "accent", "expected": "second"})


def _places(periods: Sequence[Period]) -> list[float]:
    return [middle(p.first, p.last) for p in periods if p.first and p.last]


def _readings(
    title: str, periods: Sequence[Period], readings: Sequence[Reading | None], worse: int
) -> Chart:
    """`worse` is the sign of a change for the worse."""
    kinds = ["kept back" if period.kept_back else period.source for period in periods]
    points = [p for p in zip(_places(periods), readings, kinds, strict=True) if p[1]]
    earlier = [reading for _, reading, kind in points if reading and kind != "kept back"]
    usual = usual_range(earlier, earlier[-1].noise) if earlier else None

    def draw(axes: "Axes") -> None:
        for place, reading, kind in points:
            assert reading
            colour, reach = COLOURS[_KINDS[kind]], 1.96 * reading.noise
            ends = reading.value - reach, reading.value + reach
            axes.vlines(place, *ends, color=colour, alpha=0.3, linewidth=2.5)
            axes.plot(place, reading.value, "o", color=colour)
        if usual:
            limit = usual.centre + worse * usual.reach
            axes.axhline(limit, color=COLOURS["second"], linewidth=1, linestyle=(0, (3, 3)))
        shorten_ticks(axes.yaxis)

    legend = {kind: colour for kind, colour in _KINDS.items() if kind in kinds}
    return wide(title, draw, by_date, legend | ({"next limit": "second"} if usual else {}))
