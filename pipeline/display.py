"""The display of a running command: a line for each step, and a bar for the current one."""

import contextlib
import html
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import rich.progress
from rich.console import Console
from rich.text import Text

from tidegate.pipeline.progress import CommandProgress, Show, StepStatus

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKS = {"running": Text(" "), "passed": Text("✓", "green"), "failed": Text("✗", "red")}


def plain(text: object, style: str = "") -> Text:
    """Escapes control characters in text from the user's data, and takes none of it as markup."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text)), style)


class Terminal(CommandProgress):
    """The output of a command or a pod."""

    def __init__(self, *, stderr: bool = False, verbose: bool = False) -> None:
        # A descriptor of its own, because a run points the standard ones at its log.
        stream = sys.stderr if stderr else sys.stdout
        screen = io.BufferedWriter(_TolerantFile(os.dup(stream.fileno()), "w"))
        file = io.TextIOWrapper(screen, stream.encoding, errors="replace")
        self.console = Console(file=file, highlight=False, soft_wrap=True, emoji=False)
        self.verbose = verbose
        super().__init__(_ConsoleSteps(self.console, with_bar=not verbose).show)

    def say(self, text: object = "", style: str = "") -> None:
        self.console.print(plain(text, style))

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            here = rf"(?<!\S){re.escape(os.getcwd())}/"
            self.console.print(Text("! ", "bold yellow") + plain(re.sub(here, "", warning)))

    @contextlib.contextmanager
    def running(self, name: str, run: int, log: str) -> Iterator[None]:
        with super().running(name, run, log):
            self.say(f"{name}, run {run}", "bold")
            yield


@contextlib.contextmanager
def in_python(wanted: bool | None) -> Iterator[Show]:
    """For a caller of the API. By default steps are shown only in a notebook or on a terminal."""
    ipython = sys.modules.get("IPython")
    if wanted is not False and ipython and hasattr(ipython.get_ipython(), "kernel"):
        yield _NotebookSteps().show
    elif wanted or (wanted is None and sys.stderr and sys.stderr.isatty()):
        console = Console(stderr=True, highlight=False, soft_wrap=True, force_jupyter=False)
        with contextlib.closing(_ConsoleSteps(console)) as steps:
            yield steps.show
    else:
        yield lambda status: None


class _TolerantFile(io.FileIO):
    """Ignores write errors, so that a run survives a closed pipe or a full disk."""

    def write(self, text: Any) -> int:
        try:
            return super().write(text)
        except OSError:
            return len(text)


class _ConsoleSteps:
    def __init__(self, console: Console, with_bar: bool = True) -> None:
        self._console, self._with_bar = console, with_bar and console.is_terminal
        self._bar: rich.progress.Progress | None = None

    def show(self, status: StepStatus) -> None:
        if status.state != "running":
            self.close()
            self._console.print(_as_text(status))
            for detail in status.text.split("\n")[1:]:
                self._console.print(plain(f"    {detail}", "dim"))
        elif self._bar:
            (task,) = self._bar.task_ids
            self._bar.update(task, completed=status.share, total=1, description=status.text)
        elif self._with_bar:
            self._bar = rich.progress.Progress(
                f"  {status.step:<16}",
                rich.progress.BarColumn(24),
                rich.progress.TextColumn("{task.description}", markup=False),
                rich.progress.TimeRemainingColumn(compact=True),
                console=self._console,
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(status.text, total=None)
            self._bar.start()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


class _NotebookSteps:
    """Plain HTML, which needs no widget and is still there when the notebook is saved."""

    def __init__(self) -> None:
        from IPython.display import display

        self._statuses: dict[str, StepStatus] = {}
        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, status: StepStatus) -> None:
        self._statuses[status.step] = status
        rows = "".join(map(_as_html, self._statuses.values()))
        text = "\n".join(_as_text(each).plain for each in self._statuses.values())
        self._handle.update({"text/html": f"<table>{rows}</table>", "text/plain": text}, raw=True)


def _as_text(status: StepStatus) -> Text:
    name, took = f" {status.step:<16}", (f"{status.took:>8}", "dim")
    text = Text.assemble(_MARKS[status.state], name, took, "  ", _headline(status))
    text.rstrip()
    return text


def _as_html(status: StepStatus) -> str:
    value = "" if status.share is None else f' value="{status.share:.3f}"'
    bar = f"<progress{value}></progress>" if status.state == "running" else status.took
    step, headline = html.escape(status.step), html.escape(_headline(status).plain)
    cells = (_MARKS[status.state], step, bar, headline)
    return "<tr>" + "".join(f'<td style="text-align: left">{cell}</td>' for cell in cells) + "</tr>"


def _headline(status: StepStatus) -> Text:
    return plain(status.text.partition("\n")[0])
