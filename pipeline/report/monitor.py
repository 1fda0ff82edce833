"""The page of one `monitor`: its verdict, and charts of quality, drift and volume over time.

In a chart the inputs stand at equal steps, since a backlog may all be judged within an hour.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegate.config import Config
from tidegate.config.gate import Gate, limits
from tidegate.pipeline import report
from tidegate.pipeline.report.charts import COLOURS, Chart, svg
from tidegate.pipeline.result import MonitorResult
from tidegate.pipeline.root.history import Period
from tidegate.records.evaluation import Interval, Slice, SliceTable
from tidegate.records.findings import ColumnFindings
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import Monitoring
from tidegate.targets import TARGETS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MAX_PERIODS = 104
_INCHES_WIDE, _INCHES_HIGH = 5.2, 2.3
_MAX_TICKS, _MAX_NAMED_RELEASES = 6, 14
_DASHED = (0, (3, 3))
_Scores = tuple[Mapping[str, float], Mapping[str, Interval]]


class _SliceRow(NamedTuple):
    slice: Slice
    at_release: Slice | None
    missed: bool


def render(
    result: MonitorResult, found: Monitoring | None, periods: Sequence[Period], config: Config
) -> str:
    """`found` is None if the input could not be judged."""
    target, periods = TARGETS[found.task if found else config.data.task], periods[-_MAX_PERIODS:]
    gate = config.gate.for_task(target.task)
    page = report.environment().get_template("monitor.html")
    return page.render(
        result=result,
        found=found,
        config=config,
        gate=gate,
        target=target,
        periods=periods,
        charts=over_time(periods, gate) if len(periods) > 1 else [],
        columns=_ranked(found) if found else [],
        slices=[
            (table, _slice_rows(found, table), _also_shown(gate, table, target.default_metric))
            for table in (found.slices if found else ())
            if found and table.slices
        ],
    )


def _ranked(found: Monitoring) -> list[ColumnFindings]:
    """Those that moved first, and among equals those that matter most to the model."""

    def rank(column: ColumnFindings) -> tuple[bool, float, float]:
        broken, distance = column.severity()
        return broken or distance > 0, max(found.importance.get(column.name, 0), 0), distance

    return sorted(found.columns, key=rank, reverse=True)


def _slice_rows(found: Monitoring, table: SliceTable) -> list[_SliceRow]:
    released = {old.key(part): part for old in found.reference.slices for part in old.slices}
    rows = (
        _SliceRow(part, released.get(table.key(part)), table.key(part) in found.missed_slices)
        for part in table.slices
    )
    return sorted(rows, key=lambda row: not row.missed)


def _also_shown(gate: Gate, table: SliceTable, first: str) -> list[str]:
    """The gate's metric, and any with a limit on these slices."""
    limited = (m for each in gate.slices if each.by == table.columns for _, m, _ in limits(each))
    return [metric for metric in dict.fromkeys([gate.metric, *limited]) if metric != first]


def over_time(periods: Sequence[Period], gate: Gate) -> list[Chart]:
    known = {name for p in periods for name in (*p.metrics, *(p.figures.estimated or ()))}
    shown = [name for name in dict.fromkeys([gate.metric, "auc", *METRICS]) if name in known][:2]
    return [*(_quality(periods, name, gate) for name in shown), _drift(periods), _volume(periods)]


def _quality(periods: Sequence[Period], name: str, gate: Gate) -> Chart:
    measured = [(p.metrics, p.figures.intervals) for p in periods]
    estimated = [(p.figures.estimated or {}, p.figures.estimated_intervals) for p in periods]
    series = {"measured": (measured, "accent"), "estimated": (estimated, "teal")}
    series = {key: each for key, each in series.items() if any(name in v for v, _ in each[0])}
    bounds = [limit for _, metric, limit in limits(gate) if metric == name]

    def draw(axes: "Axes") -> None:
        released = [p.figures.at_release.get(name, math.nan) for p in periods]
        edges = [place - 0.5 for place in range(len(periods) + 1)]
        axes.stairs(released, edges, baseline=None, color=COLOURS["second"], linewidth=1.2)
        for limit in bounds:
            axes.axhline(limit, color=COLOURS["bad"], linewidth=1, linestyle=_DASHED)
        for scores, colour in series.values():
            _scores(axes, scores, name, COLOURS[colour])
        axes.use_sticky_edges = False

    legend = {key: colour for key, (_, colour) in series.items()} | {"at release": "second"}
    return _chart(METRICS[name].title, periods, draw, legend | ({"limit": "bad"} if bounds else {}))


def _scores(axes: "Axes", scores: Sequence[_Scores], name: str, colour: str) -> None:
    axes.plot([values.get(name, math.nan) for values, _ in scores], color=colour, marker="o")
    for place, (_, intervals) in enumerate(scores):
        if name in intervals:
            axes.vlines(place, *intervals[name], color=colour, alpha=0.3, linewidth=2.5)


def _drift(periods: Sequence[Period]) -> Chart:
    distances = [max((each.distance for each in p.figures.drift), default=0) for p in periods]
    predictions = [p.figures.prediction_distance for p in periods]
    broken = [n for n, p in enumerate(periods) if any(each.broken for each in p.figures.drift)]

    def draw(axes: "Axes") -> None:
        line: dict[str, Any] = {"marker": "o", "clip_on": False}
        axes.plot(distances, color=COLOURS["accent"], **line)
        axes.plot(
            [math.nan if d is None else d for d in predictions], color=COLOURS["violet"], **line
        )
        for place in broken:
            axes.plot(place, distances[place], color=COLOURS["bad"], markersize=6, **line)
        axes.set_ylim(0, min(1, max(0.2, axes.get_ylim()[1])))

    legend = {"furthest moved column": "accent", "answers": "violet"}
    return _chart("Drift", periods, draw, legend | ({"broken": "bad"} if broken else {}))


def _volume(periods: Sequence[Period]) -> Chart:
    def draw(axes: "Axes") -> None:
        places, rows = range(len(periods)), [p.figures.rows for p in periods]
        labelled = [p.figures.labelled for p in periods]
        axes.bar(places, rows, 0.7, color=COLOURS["muted"], alpha=0.45)
        axes.bar(places, labelled, 0.7, color=COLOURS["accent"])
        axes.yaxis.set_major_formatter("{x:,.0f}")

    return _chart("Volume", periods, draw, {"with a label": "accent", "without": "muted"})


def _chart(
    title: str, periods: Sequence[Period], draw: Callable[["Axes"], None], legend: dict[str, str]
) -> Chart:
    def framed(axes: "Axes") -> None:
        axes.figure.set_size_inches(_INCHES_WIDE, _INCHES_HIGH)  # type: ignore[union-attr]
        axes.set_position((0.11, 0.17, 0.87, 0.73))
        draw(axes)
        _releases(axes, periods)
        ticks = range(len(periods))[:: -math.ceil(len(periods) / _MAX_TICKS)]
        axes.set_xticks(ticks, [f"{periods[n].started:%b %d}\nrun {periods[n].run}" for n in ticks])
        axes.set_xlim(-0.5, len(periods) - 0.5)
        axes.grid(visible=False, axis="x")

    return Chart(title, svg(f"over-time-{title}", _INCHES_HIGH, framed), legend)


def _releases(axes: "Axes", periods: Sequence[Period]) -> None:
    """A line before the first input of each version, with its number."""
    by_version = itertools.groupby(enumerate(periods), lambda pair: pair[1].version)
    starts = [(next(pairs)[0] - 0.5, version) for version, pairs in by_version]
    for start, _ in starts[1:]:
        axes.axvline(start, color=COLOURS["muted"], linewidth=0.8, linestyle=_DASHED)
    for start, version in starts[:: -math.ceil(len(starts) / _MAX_NAMED_RELEASES)]:
        above = axes.get_xaxis_transform()
        axes.text(start, 1.03, f"v{version}", transform=above, color=COLOURS["muted"])
