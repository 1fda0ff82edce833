"""What a person sees when a command ends: a run's verdict, the data's survey, the history."""

import os
import shlex
from collections.abc import Iterable, Sequence

from rich.table import Table

from tidegate import files
from tidegate.metrics import METRICS
from tidegate.pipeline.result import Outputs, Result
from tidegate.pipeline.root.history import Entry
from tidegate.pipeline.terminal import Terminal, plain
from tidegate.records.evaluation import Evaluation
from tidegate.records.refit import Refit
from tidegate.records.survey import Survey
from tidegate.wording import figure, first_lines

_MOST_WARNINGS = 8
_MOST_CLASSES = 12
_COLOURS = {"pushed": "green", "held": "yellow", "unchanged": "green"}


def shown_path(path: str) -> str:
    """Relative, if it lies below the working directory."""
    relative = path if files.is_remote(path) else os.path.relpath(path)
    return path if relative.startswith("..") else relative


def show_result(terminal: Terminal, result: Result, outputs: Outputs, promote: str) -> None:
    if result.metrics:
        terminal.say()
        _show_metrics(terminal, result, outputs)
    if outputs.model and (refit := Refit.find(outputs.model)) and not refit.problem:
        terminal.say(refit.summary)
    if result.warnings:
        terminal.say()
        for warning in first_lines(result.warnings, _MOST_WARNINGS, " in the report"):
            terminal.warn(warning)
    terminal.say()
    terminal.say(_headline(result), f"bold {_COLOURS.get(result.status, 'red')}")
    for reason in result.reasons:
        terminal.say(reason)
    paths = {"serving": result.export, "report": result.report, "log": result.log}
    lines = {name: shown_path(path) for name, path in paths.items() if path}
    if outputs.model_run and any(".tfevents." in path for path in files.walk(outputs.model_run)):
        lines["curves"] = shlex.join(["tensorboard", "--logdir", shown_path(outputs.model_run)])
    if result.status == "held":
        lines["next"] = promote
    for name, line in lines.items():
        terminal.say(f"  {name:<9}{line}")


def show_survey(terminal: Terminal, survey: Survey) -> None:
    terminal.say(", ".join(f"{n:,} {split}" for split, n in survey.rows.items() if n), "bold")
    total = sum(survey.labels.values())
    classes = sorted(survey.labels.items(), key=lambda item: -item[1])
    rows = [(name, f"{n:,}", f"{n / total:.1%}") for name, n in classes[:_MOST_CLASSES]]
    rows += [(more, "", "") for more in first_lines(survey.labels, _MOST_CLASSES)[_MOST_CLASSES:]]
    terminal.say()
    table(terminal, ("class", "examples>", "share>"), rows)
    terminal.say()
    table(
        terminal,
        ("column", "type", "missing>", "distinct>", "mean>"),
        (
            (c.name, c.type, f"{c.missing:,}", f"{c.distinct:,}", _number(c.mean, ",.6g"))
            for c in survey.columns
        ),
    )
    if survey.warnings:
        terminal.say()
    for warning in survey.warnings:
        terminal.warn(warning)


def show_history(
    terminal: Terminal, entries: Sequence[Entry], metric: str, first: str = "accuracy"
) -> None:
    metrics = list(dict.fromkeys((first, metric)))

    def row(entry: Entry) -> tuple[str, ...]:
        result = entry.result
        verdict = {"rollback": "rollback"}.get(entry.command, result.status)
        return (
            str(entry.number),
            f"{entry.started:%Y-%m-%d %H:%M}",
            (entry.data_digest or "")[:8],
            *(_figure((result.metrics or {}).get(name)) for name in metrics),
            verdict + (f" (run {entry.source})" if entry.source else ""),
            _number(result.version, "d"),
        )

    headers = ("run>", "started", "data", *(f"{name}>" for name in metrics), "verdict", "version>")
    table(terminal, headers, map(row, entries))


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
    served = evaluation.served if evaluation else None
    headers = [f"{result.examples['eval']:,} eval examples", "model>", "95% interval>"]
    rows = [
        [
            metric.title,
            figure(value := result.metrics[name]),
            " to ".join(figure(end, like=value) for end in intervals.get(name, ())),
            *([_figure(served.get(name), value)] if served else []),
        ]
        for name, metric in METRICS.items()
        if name in result.metrics
    ]
    if served:
        fewer = 0 < result.compared < result.examples["eval"]
        headers.append(f"served, on {result.compared:,}>" if fewer else "served>")
    table(terminal, headers, rows)


def table(terminal: Terminal, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that ends in ">" aligns its column to the right."""
    drawn = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        side = header.endswith(">")
        drawn.add_column(header.rstrip(">"), justify="right" if side else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*map(plain, row))
    terminal.console.print(drawn, soft_wrap=False)


def _figure(value: float | None, like: float | None = None) -> str:
    return "" if value is None else figure(value, like=like)


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
