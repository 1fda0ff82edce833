"""What a person sees while a command works: a line per step, and a bar while training."""

import contextlib
import io
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from tidegate.pipeline import process, steps
from tidegate.pipeline.progress import Progress, StepLine
from tidegate.records.training import PROGRESS

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """Text from the user's data, which must move no cursor and be read as no markup."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text)), style)


class _Screen(io.FileIO):
    """A run goes on when its reader has left, as `head` does, or its output's disk is full."""

    def write(self, text: Any) -> int:
        try:
            return super().write(text)
        except OSError:
            return len(text)


class Terminal(Progress):
    def __init__(self, *, stderr: bool = False, verbose: bool = False) -> None:
        self.verbose = verbose
        # A descriptor of its own, because `capture` points the standard ones at the log.
        stream = sys.stderr if stderr else sys.stdout
        screen = io.BufferedWriter(_Screen(os.dup(stream.fileno()), "w"))
        file = io.TextIOWrapper(screen, stream.encoding, errors="replace")
        self.console = Console(file=file, highlight=False, soft_wrap=True, emoji=False)

    def say(self, text: object = "", style: str = "") -> None:
        self.console.print(plain(text, style))

    def warn(self, warning: str) -> None:
        here = rf"(?<!\S){re.escape(os.getcwd())}/"
        self.console.print(Text("! ", "bold yellow") + plain(re.sub(here, "", warning)))

    def begin(self, name: str, run: int) -> None:
        self.say(f"{name}, run {run}", "bold")

    @contextlib.contextmanager
    def running(self, name: str, run: int, log: str) -> Iterator[None]:
        with process.capture_output(log, self.verbose):
            self.begin(name, run)
            yield

    def loading(self) -> contextlib.AbstractContextManager[None]:
        return process.heavy_imports()

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[StepLine]:
        step, line, start = steps.named(name), StepLine(), time.monotonic()
        try:
            with self._bar(step):
                yield line
        except BaseException:
            self._line(Text("✗", "red"), name, f"{time.monotonic() - start:.1f} s", "")
            raise
        took = "cached" if line.cached else f"{time.monotonic() - start:.1f} s"
        gist, *details = line.gist(name).split("\n")
        self._line(Text("✓", "green") if line.passed else Text("✗", "red"), name, took, gist)
        for detail in details:
            self.say(f"    {detail}", "dim")

    def _line(self, mark: Text, name: str, took: str, gist: str) -> None:
        line = Text.assemble(mark, f" {name:<16}", (f"{took:>8}", "dim"), "  ", plain(gist))
        line.rstrip()
        self.console.print(line)

    @contextlib.contextmanager
    def _bar(self, step: steps.Step) -> Iterator[None]:
        if self.verbose or not self.console.is_terminal:
            yield
            return
        progress = bars.Progress(
            f"  {step.id:<16}",
            bars.BarColumn(24),
            "{task.description}",
            bars.TimeRemainingColumn(compact=True),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        PROGRESS.addHandler(handler := _BarHandler(progress, step.title))
        try:
            with progress:
                yield
        finally:
            PROGRESS.removeHandler(handler)


class _BarHandler(logging.Handler):
    def __init__(self, progress: bars.Progress, title: str) -> None:
        super().__init__()
        self._progress, self._task = progress, progress.add_task(title, total=None)

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (int(step), int(steps), _):
                text = record.getMessage()
                self._progress.update(self._task, completed=step, total=steps, description=text)
