"""What is printed when a command ends: a verdict, the data's survey, or the history."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence

from rich.table import Table

from tidegate import files
from tidegate.pipeline.display import Terminal, plain
from tidegate.pipeline.result import MonitorResult, Outputs, Result
from tidegate.pipeline.root.history import Entry
from tidegate.records.dataset import Survey
from tidegate.records.evaluation import Evaluation
from tidegate.records.metrics import METRICS
from tidegate.records.training import Refit
from tidegate.wording import figure, first_lines

_MAX_WARNINGS, _MAX_MONITOR_WARNINGS = 8, 5
_MAX_CLASSES = 12
_COLOURS = {
    **dict.fromkeys(("pushed", "unchanged", "healthy"), "green"),
    **dict.fromkeys(("held", "drifted"), "yellow"),
}
_MONITOR_HEADLINES = {
    "healthy": "Healthy. Nothing has moved enough to matter to {}.",
    "drifted": "Drifted. The input differs from what {} was made on.",
    "degraded": "Degraded. On this input {} does worse than it should. Nothing has been changed.",
    "stopped": "Stopped. On this input {} cannot be judged.",
    "failed": "Failed before {} was judged.",
}


def show_result(terminal: Terminal, result: Result, outputs: Outputs, promote: str) -> None:
    if result.metrics:
        terminal.say()
        _show_metrics(terminal, result, outputs)
    if outputs.model and (refit := Refit.find(outputs.model)) and not refit.problem:
        terminal.say(refit.summary)
    _show_verdict(terminal, result, _headline(result), _MAX_WARNINGS)
    paths = {"serving": result.export, "report": result.report, "log": result.log}
    lines = {name: _shown_path(path) for name, path in paths.items() if path}
    if outputs.model_run and any(".tfevents." in path for path in files.walk(outputs.model_run)):
        lines["curves"] = shlex.join(["tensorboard", "--logdir", _shown_path(outputs.model_run)])
    if result.status == "held":
        lines["next"] = promote
    show_fields(terminal, lines)


def show_monitor_result(terminal: Terminal, result: MonitorResult) -> None:
    if result.metrics or result.estimated:
        terminal.say()
        _show_quality(terminal, result)
    headline = _MONITOR_HEADLINES[result.status].format(f"version {result.version}")
    _show_verdict(terminal, result, headline, _MAX_MONITOR_WARNINGS)
    paths = {"report": result.report, "log": result.log}
    show_fields(terminal, {name: _shown_path(path) for name, path in paths.items() if path})


def show_fields(terminal: Terminal, fields: Mapping[str, str]) -> None:
    for name, value in fields.items():
        terminal.say(f"  {name:<9}{value}")


def show_survey(terminal: Terminal, survey: Survey) -> None:
    terminal.say(", ".join(f"{n:,} {split}" for split, n in survey.rows.items() if n), "bold")
    total = sum(survey.labels.values())
    classes = sorted(survey.labels.items(), key=lambda item: -item[1])
    rows = [(name, f"{n:,}", f"{n / total:.1%}") for name, n in classes[:_MAX_CLASSES]]
    rows += [(more, "", "") for more in first_lines(survey.labels, _MAX_CLASSES)[_MAX_CLASSES:]]
    terminal.say()
    if spread := survey.spread:
        figures = (spread.minimum, spread.maximum, spread.mean, spread.deviation)
        headings = ("", "least>", "greatest>", "mean>", "deviation>")
        _table(terminal, headings, [("label", *(f"{each:,.7g}" for each in figures))])
    else:
        _table(terminal, ("class", "examples>", "share>"), rows)
    terminal.say()
    _table(
        terminal,
        ("column", "type", "missing>", "distinct>", "mean>"),
        (
            (c.name, c.type, f"{c.missing:,}", f"{c.distinct:,}", _number(c.mean, ",.6g"))
            for c in survey.columns
        ),
    )
    if survey.warnings:
        terminal.say()
    terminal.warn(*survey.warnings)


def show_history(terminal: Terminal, entries: Sequence[Entry], metric: str, first: str) -> None:
    metrics = list(dict.fromkeys((first, metric)))

    def row(entry: Entry) -> tuple[str, ...]:
        result = entry.result
        verdict = "rollback" if entry.command == "rollback" else result.status
        return (
            str(entry.number),
            f"{entry.started:%Y-%m-%d %H:%M}",
            (entry.data_digest or "")[:8],
            *(_figure((result.metrics or {}).get(name)) for name in metrics),
            verdict + (f" (run {entry.source})" if entry.source else ""),
            _number(result.version, "d"),
        )

    headers = ("run>", "started", "data", *(f"{name}>" for name in metrics), "verdict", "version>")
    _table(terminal, headers, map(row, entries))


def _show_verdict(terminal: Terminal, result: Result, headline: str, max_warnings: int) -> None:
    if result.warnings:
        terminal.say()
    terminal.warn(*first_lines(result.warnings, max_warnings, " in the report"))
    terminal.say()
    terminal.say(headline, f"bold {_COLOURS.get(result.status, 'red')}")
    for reason in result.reasons:
        terminal.say(reason)


def _headline(result: Result) -> str:
    serving = f"Version {result.version} stays" if result.version else "Nothing is"
    if result.status == "pushed":
        return f"Pushed as version {result.version}, in {result.seconds['total']:.0f} s."
    if result.status == "unchanged":
        return f"Version {result.version} stays in service, unchanged."
    refused = "Refused" if result.refusals else "Refused by the gate"
    verdicts = {"held": "Held", "refused": refused, "stopped": "Stopped"}
    return f"{verdicts.get(result.status, 'Failed')}. {serving} in service."


def _show_metrics(terminal: Terminal, result: Result, outputs: Outputs) -> None:
    evaluation = Evaluation.find(outputs.evaluation) if outputs.evaluation else None
    intervals = evaluation.intervals if evaluation else {}
    compared = _compared_scores(evaluation) if evaluation else {}
    headers = [f"{result.examples['eval']:,} eval examples", "model>", "95% interval>", *compared]
    rows = [
        [
            metric.title,
            figure(value := result.metrics[name]),
            " to ".join(figure(end, like=value) for end in intervals.get(name, ())),
            *(_figure(each.get(name), result.metrics[name]) for each in compared.values()),
        ]
        for name, metric in METRICS.items()
        if name in result.metrics
    ]
    _table(terminal, headers, rows)


def _compared_scores(evaluation: Evaluation) -> dict[str, Mapping[str, float]]:
    """By header. Scores on a part of the eval examples compare only with those on the same part."""
    if not (served := evaluation.served):
        return {}
    if not 0 < evaluation.compared < evaluation.size:
        return {"served>": served}
    own = {name: served[name] + change.value for name, change in evaluation.differences.items()}
    part = f"on {evaluation.compared:,}>"
    return {f"model {part}": own, f"served {part}": served}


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
    _table(terminal, ["", first, "95% interval>", *others, "at release>"], rows)


def _table(terminal: Terminal, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that ends in ">" aligns its column to the right."""
    drawn = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        is_right = header.endswith(">")
        drawn.add_column(
            header.rstrip(">"), justify="right" if is_right else "left", overflow="fold"
        )
    for row in rows:
        drawn.add_row(*map(plain, row))
    terminal.console.print(drawn, soft_wrap=False)


def _figure(value: float | None, like: float | None = None) -> str:
    return "" if value is None else figure(value, like=like)


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _shown_path(path: str) -> str:
    """Relative, if it lies below the working directory."""
    relative = path if files.is_remote(path) else os.path.relpath(path)
    return path if relative.startswith("..") else relative
