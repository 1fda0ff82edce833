"""What a person sees when `monitor` ends."""

from tidegate.metrics import METRICS
from tidegate.pipeline import summaries
from tidegate.pipeline.result import MonitorResult
from tidegate.pipeline.terminal import Terminal
from tidegate.wording import figure, first_lines

_MOST_WARNINGS = 5
_HEADLINES = {
    "healthy": ("Healthy. Nothing has moved enough to matter to {}.", "green"),
    "drifted": ("Drifted. The input differs from what {} was made on.", "yellow"),
    "degraded": ("Degraded. Nothing has been changed, and {} stays in service.", "red"),
    "stopped": ("Stopped. On this input {} cannot be judged.", "red"),
    "failed": ("Failed before {} was judged.", "red"),
}


def show(terminal: Terminal, result: MonitorResult) -> None:
    if result.metrics or result.estimated:
        terminal.say()
        _show_quality(terminal, result)
    if result.warnings:
        terminal.say()
    for warning in first_lines(result.warnings, _MOST_WARNINGS, " in the report"):
        terminal.warn(warning)
    terminal.say()
    headline, colour = _HEADLINES[result.status]
    terminal.say(headline.format(f"version {result.version}"), f"bold {colour}")
    for reason in result.reasons:
        terminal.say(reason)
    for name, path in {"report": result.report, "log": result.log}.items():
        if path:
            terminal.say(f"  {name:<9}{summaries.shown_path(path)}")


def _show_quality(terminal: Terminal, result: MonitorResult) -> None:
    measured, estimated = result.metrics or {}, result.estimated or {}
    columns = {"measured>": measured, "estimated>": estimated}
    columns = {header: values for header, values in columns.items() if values}
    intervals = result.intervals if measured else result.estimated_intervals
    first, *others = columns
    rows = [
        [
            metric.title,
            _figure(value := columns[first].get(name)),
            " to ".join(figure(end, like=value) for end in intervals.get(name, ())),
            *(_figure(columns[header].get(name)) for header in others),
            _figure(result.at_release.get(name)),
        ]
        for name, metric in METRICS.items()
        if name in measured or name in estimated
    ]
    summaries.table(terminal, ["", first, "95% interval>", *others, "at release>"], rows)


def _figure(value: float | None) -> str:
    return "" if value is None else figure(value)
