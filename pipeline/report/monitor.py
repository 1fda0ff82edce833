"""The page of one `monitor`: its verdict, and the inputs before it over time."""

from collections.abc import Sequence
from typing import NamedTuple

from tidegate.config import Config
from tidegate.config.gate import Gate, limits
from tidegate.pipeline import report
from tidegate.pipeline.report import monitor_charts
from tidegate.pipeline.result import MonitorResult
from tidegate.pipeline.workspace.periods import Period
from tidegate.records.evaluation import Slice, SliceTable
from tidegate.records.findings import ColumnFindings
from tidegate.records.monitoring import Monitoring
from tidegate.targets import TARGETS

_MOST_PERIODS = 104


class _SliceRow(NamedTuple):
    slice: Slice
    at_release: Slice | None
    missed: bool


def render(
    result: MonitorResult, found: Monitoring | None, periods: Sequence[Period], config: Config
) -> str:
    """`found` is None if the input could not be judged."""
    target, periods = TARGETS[found.task if found else config.data.task], periods[-_MOST_PERIODS:]
    gate = config.gate.for_target(target)
    page = report.environment().get_template("monitor.html")
    return page.render(
        result=result,
        found=found,
        config=config,
        gate=gate,
        target=target,
        periods=periods,
        charts=monitor_charts.over_time(periods, gate) if len(periods) > 1 else [],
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
        broken, distance = column.gravity()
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
