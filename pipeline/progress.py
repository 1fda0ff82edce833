"""How the runner reports its progress: a `StepStatus` whenever a step starts, advances or ends."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Literal

from tidegate.pipeline import process
from tidegate.records.training import PROGRESS

_SECONDS_BETWEEN_UPDATES = 0.25

State = Literal["running", "passed", "failed"]


@dataclasses.dataclass(frozen=True)
class StepStatus:
    """The latest state of one step."""

    step: str
    state: State
    text: str = ""
    """What it is doing, or what it has made. Further lines are details."""
    took: str = ""
    share: float | None = None
    """The fraction of a running step that is done, if it is known."""


Show = Callable[[StepStatus], None]


@dataclasses.dataclass
class Outcome:
    """Filled in by the runner, before the step's context ends."""

    passed: bool = True
    cached: bool = False
    summary: str = ""


class Progress:
    """By default it shows nothing. It leaves the process as it is."""

    def __init__(self, show: Show = lambda status: None) -> None:
        self._show = show

    def running(self, name: str, run: int, log: str) -> AbstractContextManager[None]:
        """Around a run that has its number. Whatever is written to `log` stays with the run."""
        return contextlib.nullcontext()

    def loading(self) -> AbstractContextManager[None]:
        """Around the import of TFX."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def step(self, name: str, title: str) -> Iterator[Outcome]:
        outcome, start = Outcome(), time.monotonic()
        PROGRESS.addHandler(handler := _TrainingSteps(name, self._show))
        try:
            self._show(StepStatus(name, "running", title))
            yield outcome
        except BaseException:
            outcome = Outcome(passed=False)
            raise
        finally:
            PROGRESS.removeHandler(handler)
            took = "cached" if outcome.cached else f"{time.monotonic() - start:.1f} s"
            state: State = "passed" if outcome.passed else "failed"
            self._show(StepStatus(name, state, outcome.summary, took))


class CommandProgress(Progress):
    """For a command, which has its process to itself. All other output goes to the run's log."""

    verbose = False

    def running(self, name: str, run: int, log: str) -> AbstractContextManager[None]:
        return process.capture_output(log, self.verbose)

    def loading(self) -> AbstractContextManager[None]:
        return process.heavy_imports()


class _TrainingSteps(logging.Handler):
    """A learner logs its steps, since it is called through TFX and can be handed no callback."""

    def __init__(self, step: str, show: Show) -> None:
        super().__init__()
        self._step, self._show, self._due = step, show, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (int(done), int(total), _) if total and record.created > self._due:
                self._due = record.created + _SECONDS_BETWEEN_UPDATES
                message = record.getMessage()
                self._show(StepStatus(self._step, "running", message, share=done / total))
