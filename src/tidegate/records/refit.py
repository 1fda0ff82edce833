"""What came of `train.refit`. It lies in the Trainer's `model` artifact, beside both exports."""

from typing import ClassVar

from tidegate.records.base import Record

REFIT_FOLDER = "Format-Refit"


class Refit(Record):
    FILE: ClassVar[str] = "refit.json"

    examples: int
    measured_examples: int
    """The training split of the model that the gate scores."""
    learnt_eval: bool
    distance: float | None = None
    """How far apart the two models answer on examples that both learnt from, 0 to 1."""
    problem: str | None = None
    """Why the refit is not to be used. If so, `REFIT_FOLDER` does not exist."""

    @property
    def summary(self) -> str:
        if self.problem:
            return f"train.refit: {self.problem}, so the measured model takes its place."
        return (
            f"The scores are those of the model trained on {self.measured_examples:,} examples "
            "and the validation split. "
            f"The one to serve is the same recipe refitted on {self.examples:,}; "
            f"its answers differ from that model's by {self.distance:.3f} on average."
        )
