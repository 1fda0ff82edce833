"""The page of one `monitor`: its verdict, and charts of quality, drift and volume over time.

Inputs stand at their own dates, or else at equal steps: a backlog may be judged within an hour.
"""

import datetime
import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegate.config import Config
from tidegate.config.gate import Gate, limits
from tidegate.pipeline import report
from tidegate.pipeline.report import advice, backtest, formats
from tidegate.pipeline.report.charts import COLOURS, Chart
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
_MAX_TICKS, _MAX_NAMED_RELEASES = 6, 14
_DASHED = (0, (3, 3))
_Scores = tuple[Mapping[str, float], Mapping[str, Interval]]


class _SliceRow(NamedTuple):
    slice: Slice
    at_release: Slice | None
    missed: bool


def render(
    result: MonitorResult,
    found: Monitoring | None,
    periods: Sequence[Period],
    config: Config,
    previous: int | None = None,
) -> str:
    """`found` is None if the input could not be judged. A rollback would restore `previous`."""
    target = TARGETS[found.task if found else config.data.task]
    periods, by_date = _in_order(periods)
    gate = config.gate.for_task(target.task)
    series = _Series(periods, by_date)
    page = report.environment().get_template("monitor.html")
    return page.render(
        result=result,
        found=found,
        config=config,
        gate=gate,
        label=config.data.label,
        advice=advice.after_monitor(result, found, previous),
        target=target,
        periods=periods,
        by_date=by_date,
        charts=list(series.charts(gate, config.data.label)) if len(periods) > 1 else [],
        columns=_ranked(found) if found else [],
        slices=[
            (table, _slice_rows(found, table), _also_shown(gate, table, target.default_metric))
            for table in (found.slices if found else ())
            if found and table.slices
        ],
    )


def _ranked(found: Monitoring) -> list[ColumnFindings]:
    """Those that moved first, and among equals those that matter most to the model.

    Those that are not tested come last.
    """

    def rank(column: ColumnFindings) -> tuple[bool, bool, float, float]:
        broken, distance = column.severity()
        importance = max(found.importance.get(column.name, 0), 0)
        return broken or distance > 0, bool(column.shifts), importance, distance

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


def _in_order(periods: Sequence[Period]) -> tuple[Sequence[Period], bool]:
    """By the data's dates if the newest input has some, leaving out any that have none."""
    if not (periods and periods[-1].figures.dates):
        return periods[-_MAX_PERIODS:], False
    dated = [period for period in periods if period.figures.dates][-_MAX_PERIODS:]
    return sorted(dated, key=lambda period: (_middle(period), period.version or 0)), True


def _middle(period: Period) -> float:
    span = period.figures.dates
    assert span
    return backtest.middle(*map(datetime.datetime.fromisoformat, (span.first, span.last)))


class _Series:
    """The charts of some inputs, on one horizontal axis."""

    def __init__(self, periods: Sequence[Period], by_date: bool) -> None:
        self.periods, self.by_date = periods, by_date
        self.places = [_middle(p) if by_date else n for n, p in enumerate(periods)]
        gaps = [later - each for each, later in itertools.pairwise(self.places) if later > each]
        self.step = statistics.median_low(gaps or [1])

    def charts(self, gate: Gate, label: str | None) -> Iterator[Chart]:
        periods = self.periods
        known = {name for p in periods for name in (*p.metrics, *(p.figures.estimated or ()))}
        shown = [name for name in dict.fromkeys([gate.metric, "auc", *METRICS]) if name in known]
        yield from (self._quality(name, gate, label) for name in shown[:2])
        for name in [name for p in reversed(periods) for name in p.figures.calibration][:1]:
            each = (p.figures.calibration.get(name) for p in periods)
            pairs = [(level.actual, level.expected) if level else None for level in each]
            yield backtest.calibration(name, self.places, pairs, self._frame)
        yield from (self._drift(), self._volume())

    def _quality(self, name: str, gate: Gate, label: str | None) -> Chart:
        periods = self.periods
        measured = [(p.metrics, p.figures.intervals) for p in periods]
        estimated = [(p.figures.estimated or {}, p.figures.estimated_intervals) for p in periods]
        series = {"measured": (measured, "accent"), "estimated": (estimated, "teal")}
        series = {key: each for key, each in series.items() if any(name in v for v, _ in each[0])}
        bounds = [limit for _, metric, limit in limits(gate) if metric == name]
        has_limit = bounds or any(name in p.figures.limits for p in periods)

        def draw(axes: "Axes") -> None:
            released = [p.figures.at_release.get(name, math.nan) for p in periods]
            usual = [p.figures.limits.get(name, math.nan) for p in periods]
            limit: dict[str, Any] = {"color": COLOURS["bad"], "linewidth": 1, "linestyle": _DASHED}
            edges = self._edges()
            axes.stairs(released, edges, baseline=None, color=COLOURS["second"], linewidth=1.2)
            if not all(map(math.isnan, usual)):
                axes.stairs(usual, edges, baseline=None, **limit)
            for bound in bounds:
                axes.axhline(bound, **limit)
            for scores, colour in series.values():
                self._scores(axes, scores, name, COLOURS[colour])
            axes.use_sticky_edges = False

        legend = {key: colour for key, (_, colour) in series.items()} | {"at release": "second"}
        legend |= {"limit": "bad"} if has_limit else {}
        title = f"{METRICS[name].title} {formats.unit(name, label)}".strip()
        return backtest.wide(title, draw, self._frame, legend)

    def _scores(self, axes: "Axes", scores: Sequence[_Scores], name: str, colour: str) -> None:
        values = [values.get(name, math.nan) for values, _ in scores]
        axes.plot(self.places, values, color=colour, marker="o")
        for place, (_, intervals) in zip(self.places, scores, strict=True):
            if name in intervals:
                axes.vlines(place, *intervals[name], color=colour, alpha=0.3, linewidth=2.5)

    def _drift(self) -> Chart:
        figures = [period.figures for period in self.periods]
        distances = [max((column.distance for column in f.drift), default=0) for f in figures]
        answers = [math.nan if (d := f.prediction_distance) is None else d for f in figures]
        broken = [n for n, f in enumerate(figures) if any(column.broken for column in f.drift)]

        def draw(axes: "Axes") -> None:
            line: dict[str, Any] = {"marker": "o", "clip_on": False}
            axes.plot(self.places, distances, color=COLOURS["accent"], **line)
            axes.plot(self.places, answers, color=COLOURS["violet"], **line)
            for n in broken:
                axes.plot(self.places[n], distances[n], color=COLOURS["bad"], markersize=6, **line)
            axes.set_ylim(0, min(1, max(0.2, axes.get_ylim()[1])))

        legend = {"furthest drifted column": "accent", "answers": "violet"}
        legend |= {"broken": "bad"} if broken else {}
        return backtest.wide("Drift, from 0 to 1", draw, self._frame, legend)

    def _volume(self) -> Chart:
        def draw(axes: "Axes") -> None:
            rows = [p.figures.rows for p in self.periods]
            labelled = [p.figures.labelled for p in self.periods]
            axes.bar(self.places, rows, 0.7 * self.step, color=COLOURS["muted"], alpha=0.45)
            axes.bar(self.places, labelled, 0.7 * self.step, color=COLOURS["accent"])
            axes.yaxis.set_major_formatter("{x:,.0f}")

        legend = {"with a label": "accent", "without": "muted"}
        return backtest.wide("Rows", draw, self._frame, legend)

    def _edges(self) -> list[float]:
        between = [(each + later) / 2 for each, later in itertools.pairwise(self.places)]
        return [self.places[0] - self.step / 2, *between, self.places[-1] + self.step / 2]

    def _frame(self, axes: "Axes") -> None:
        """The horizontal axis, and a line before the first input of each version."""
        periods, edges = self.periods, self._edges()
        by_version = itertools.groupby(enumerate(periods), lambda pair: pair[1].version)
        starts = [(edges[next(pairs)[0]], version) for version, pairs in by_version]
        for start, _ in starts[1:]:
            axes.axvline(start, color=COLOURS["muted"], linewidth=0.8, linestyle=_DASHED)
        for start, version in starts[:: -math.ceil(len(starts) / _MAX_NAMED_RELEASES)]:
            above = axes.get_xaxis_transform()
            axes.text(start, 1.03, f"v{version}", transform=above, color=COLOURS["muted"])
        axes.set_xlim(edges[0], edges[-1])
        if self.by_date:
            backtest.by_date(axes)
            return
        ticks = range(len(periods))[:: -math.ceil(len(periods) / _MAX_TICKS)]
        axes.set_xticks(ticks, [f"{periods[n].started:%b %d}\nrun {periods[n].run}" for n in ticks])
