"""What the Trainer tells of its work: live while it runs, and in a record afterwards."""

import logging
from typing import ClassVar

from tidegate.records.base import Record, Value
from tidegate.records.probing import Probe

PROGRESS = logging.getLogger("tidegate.progress")


def report_progress(step: int, steps: int, loss: float) -> None:
    """Writes a line to the log; the terminal draws its bar from the same call."""
    PROGRESS.info("step %d of %d, loss %.4f", step, steps, loss)


class Member(Value):
    """One model of a blend."""

    name: str
    loss: float
    """On the held-out rows."""
    weight: float
    """Its share of the blend. At 0 it is left out of the export."""
    seconds: float


class Blend(Value):
    members: tuple[Member, ...]
    loss: float
    """Of the weighted members, on the rows that chose the weights."""
    measure: str = "loss"
    """What the losses here are: the log loss, or for a regression "rmse"."""
    held_out: str
    """In words: "5 folds of 4,096 rows", "the 512 validation rows"."""
    temperature: float = 1.0
    """What the logits are divided by, where that made the answers truer."""


class Training(Record):
    """Saved in the `model_run` artifact, beside TensorBoard's event files."""

    FILE: ClassVar[str] = "training.json"

    devices: str
    """In words: "CPU", "2 GPUs, mixed precision, XLA"."""
    first_step: int = 0
    """Above 0 if the run resumed from a checkpoint."""
    last_step: int
    planned_steps: int
    exported_step: int
    curves: dict[str, list[tuple[int, float]]] = {}
    """(step, value) under names such as "train/loss" and "validation/accuracy"."""
    warnings: tuple[str, ...] = ()
    """Settings that the model ignored, and whatever else the user should hear."""
    blend: Blend | None = None
    """For `trees` and `auto`. Their steps are rounds of boosting, and each booster has a curve."""
    probe: Probe | None = None
    """For `auto` on images. If it fine-tuned, there are steps too."""
