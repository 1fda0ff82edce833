"""A run's progress, in a notebook or on a terminal."""

import contextlib
import dataclasses
import html
import sys
from collections.abc import Callable, Iterator
from typing import Literal

from rich import progress as bars
from rich.console import Console
from rich.text import Text

_MARKS = {"running": "", "passed": "✓", "failed": "✗"}


@dataclasses.dataclass(frozen=True)
class Line:
    """The latest news of one step."""

    step: str
    state: Literal["running", "passed", "failed"]
    text: str = ""
    took: str = ""
    share: float | None = None
    """How far a running step has come, if it can tell."""


Show = Callable[[Line], None]


@contextlib.contextmanager
def chosen(wanted: bool | None) -> Iterator[Show]:
    """By default there is a bar only where a person is looking."""
    if wanted is not False and _in_notebook():
        yield _Notebook().show
    elif wanted or (wanted is None and sys.stderr and sys.stderr.isatty()):
        with _on_terminal() as show:
            yield show
    else:
        yield lambda line: None


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


class _Notebook:
    """Plain HTML, which needs no widget and is still there when the notebook is saved."""

    def __init__(self) -> None:
        from IPython.display import display

        self._lines: dict[str, Line] = {}
        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, line: Line) -> None:
        self._lines[line.step] = line
        rows = "".join(map(_row, self._lines.values()))
        text = "\n".join(map(_as_text, self._lines.values()))
        self._handle.update({"text/html": f"<table>{rows}</table>", "text/plain": text}, raw=True)


def _row(line: Line) -> str:
    value = "" if line.share is None else f' value="{line.share:.3f}"'
    bar = f"<progress{value}></progress>" if line.state == "running" else line.took
    cells = (_MARKS[line.state], html.escape(line.step), bar, html.escape(line.text))
    return "<tr>" + "".join(f'<td style="text-align: left">{cell}</td>' for cell in cells) + "</tr>"


def _as_text(line: Line) -> str:
    return f"{_MARKS[line.state]:1} {line.step:<16}{line.took:>8}  {line.text}".rstrip()


@contextlib.contextmanager
def _on_terminal() -> Iterator[Show]:
    console = Console(stderr=True, highlight=False, soft_wrap=True, force_jupyter=False)
    bar = bars.Progress(
        bars.TextColumn("  {task.fields[step]:<16}", markup=False),
        bars.BarColumn(24),
        bars.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    tasks: dict[str, bars.TaskID] = {}

    def show(line: Line) -> None:
        if line.step not in tasks:
            tasks[line.step] = bar.add_task(line.text, total=None, step=line.step)
        if line.state != "running":
            bar.remove_task(tasks.pop(line.step))
            console.print(Text(_as_text(line)))
        elif line.share is not None:
            bar.update(tasks[line.step], completed=line.share, total=1, description=line.text)

    with bar:
        yield show
