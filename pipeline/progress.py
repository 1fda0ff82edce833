"""Whom the runner tells of its progress."""

import contextlib
import dataclasses
from contextlib import AbstractContextManager

from tidegate.pipeline import steps
from tidegate.pipeline.result import Outputs, Remark


@dataclasses.dataclass
class StepLine:
    """Filled in by the runner, before the step's context ends."""

    cached: bool = False
    remark: Remark | None = None
    """What it said, if it is one of the user's own."""
    outputs: Outputs = dataclasses.field(default_factory=Outputs)

    @property
    def passed(self) -> bool:
        return not (self.remark and (self.remark.refuses or self.remark.failed))

    def gist(self, name: str) -> str:
        if self.remark:
            return self.remark.summary
        return steps.named(name).gist(self.outputs) if self.outputs.model_fields_set else ""


class Progress:
    """This one does nothing. The command line has its own."""

    def running(self, name: str, run: int, log: str) -> AbstractContextManager[None]:
        """Around a run that has its number. Whatever is written to `log` stays with the run."""
        return contextlib.nullcontext()

    def loading(self) -> AbstractContextManager[None]:
        """Around the import of TFX."""
        return contextlib.nullcontext()

    def step(self, name: str) -> AbstractContextManager[StepLine]:
        return contextlib.nullcontext(StepLine())
