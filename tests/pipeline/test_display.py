"""The one display of progress, as a command and a caller of the API see it."""

import io
import logging
import re

import pytest
from rich.console import Console

from tidegate.pipeline import display
from tidegate.pipeline.progress import Progress, StepStatus
from tidegate.records.training import PROGRESS


def two_steps(progress):
    with progress.step("Trainer", "training") as outcome:
        PROGRESS.info("step %d of %d, loss %.4f", 3, 4, 0.5)
        outcome.cached, outcome.summary = True, "[b]4 steps\ntrees"
    with pytest.raises(KeyboardInterrupt), progress.step("Evaluator", "judging") as outcome:
        outcome.summary = "half done"
        raise KeyboardInterrupt


def test_a_step_is_reported_as_it_starts_advances_and_ends(caplog):
    lines = []
    with caplog.at_level(logging.INFO, PROGRESS.name):
        two_steps(Progress(lines.append))
    assert [(line.step, line.state, line.text, line.share) for line in lines] == [
        ("Trainer", "running", "training", None),
        ("Trainer", "running", "step 3 of 4, loss 0.5000", 0.75),
        ("Trainer", "passed", "[b]4 steps\ntrees", None),
        ("Evaluator", "running", "judging", None),
        ("Evaluator", "failed", "", None),
    ]
    assert not PROGRESS.handlers


def test_a_command_and_a_call_print_the_same_lines(capfd):
    two_steps(display.Terminal())
    with display.in_python(True) as show:
        two_steps(Progress(show))
    expected = r"✓ Trainer           cached  \[b\]4 steps\n    trees\n✗ Evaluator +\d\.\d s\n"
    assert all(re.fullmatch(expected, printed) for printed in capfd.readouterr())


def test_a_terminal_has_a_bar_until_the_step_ends(caplog, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    console = Console(file=(screen := io.StringIO()), force_terminal=True, width=100)
    with caplog.at_level(logging.INFO, PROGRESS.name):
        two_steps(Progress(display._ConsoleSteps(console).show))
    assert "step 3 of 4" in screen.getvalue()
    hidden, shown = (screen.getvalue().count(f"\x1b[?25{code}") for code in "lh")
    assert hidden == shown == 2


def test_a_notebook_shows_the_users_text_as_text():
    assert "<script>" not in display._as_html(StepStatus("Audit", "passed", "<script>"))


def test_text_from_the_data_cannot_drive_the_terminal():
    assert display.plain("[red]Zoë\x1b[2J\r").plain == "[red]Zoë\\x1b[2J\\r"
