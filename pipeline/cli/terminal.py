"""What a person sees while a command works: a line per step, and a bar while training."""

import contextlib
import dataclasses
import logging
import os
import re
import sys
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from tidegate.pipeline.result import Outputs
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.records.findings import Findings
from tidegate.records.manifest import Manifest
from tidegate.records.training import PROGRESS, Training

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """Text from the user's data, which must move no cursor and be read as no markup."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text)), style)


@dataclasses.dataclass
class StepLine:
    cached: bool = False
    outputs: Outputs = dataclasses.field(default_factory=Outputs)


class Terminal:
    def __init__(self, *, stderr: bool = False, verbose: bool = False) -> None:
        self.verbose = verbose
        # A descriptor of its own, because `chatter` points the standard ones at the log.
        stream = sys.stderr if stderr else sys.stdout
        file = os.fdopen(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="replace")
        self.console = Console(file=file, highlight=False, soft_wrap=True, emoji=False)

    def say(self, text: object = "", style: str = "") -> None:
        self.console.print(plain(text, style))

    def warn(self, warning: str) -> None:
        here = rf"(?<!\S){re.escape(os.getcwd())}/"
        self.console.print(Text("! ", "bold yellow") + plain(re.sub(here, "", warning)))

    def begin(self, name: str, run: int) -> None:
        self.say(f"{name}, run {run}", "bold")

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[StepLine]:
        line, start = StepLine(), time.monotonic()
        try:
            with self._bar(name):
                yield line
        except BaseException:
            self._line(Text("✗", "red"), name, f"{time.monotonic() - start:.1f} s", "")
            raise
        took = "cached" if line.cached else f"{time.monotonic() - start:.1f} s"
        self._line(Text("✓", "green"), name, took, _gist(name, line.outputs))

    def _line(self, mark: Text, name: str, took: str, gist: str) -> None:
        line = Text.assemble(mark, f" {name:<16}", (f"{took:>8}", "dim"), "  ", plain(gist))
        line.rstrip()
        self.console.print(line)

    @contextlib.contextmanager
    def _bar(self, name: str) -> Iterator[None]:
        if self.verbose or not self.console.is_terminal:
            yield
            return
        columns = (TextColumn(f"  {name:<16}"), BarColumn(24), TextColumn("{task.description}"))
        progress = Progress(
            *columns,
            TimeRemainingColumn(compact=True),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        PROGRESS.addHandler(handler := _BarHandler(progress))
        try:
            with progress:
                yield
        finally:
            PROGRESS.removeHandler(handler)


class _BarHandler(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._task = progress, progress.add_task("", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (int(step), int(steps), _):
                text = record.getMessage()
                self._progress.update(self._task, completed=step, total=steps, description=text)


def _gist(step: str, outputs: Outputs) -> str:
    if step == "Baseline" and outputs.baseline:
        manifest = Manifest.find(outputs.baseline)
        return f"the model of run {manifest.run}" if manifest else "nothing in service"
    if step == "ExampleGen" and outputs.examples:
        dataset = Dataset.load(outputs.examples)
        return ", ".join(f"{dataset.size(split):,} {split}" for split in SPLITS)
    if step == "DataCheck" and outputs.anomalies:
        return "see the warnings" if Findings.load(outputs.anomalies).warnings else "no anomalies"
    if step == "Trainer" and outputs.model_run:
        return _training_gist(Training.load(outputs.model_run))
    return ""


def _training_gist(training: Training) -> str:
    gist = f"{training.last_step:,} steps on {training.devices}"
    if training.first_step:
        gist += f", resumed at {training.first_step:,}"
    if training.last_step < training.planned_steps:
        gist += f", stopped before {training.planned_steps:,}"
    if training.exported_step != training.last_step:
        gist += f", best at {training.exported_step:,}"
    return gist
