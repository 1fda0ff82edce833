"""A run's checkpoints and their validation metrics: all the state that a resumed run needs."""

import os
from typing import ClassVar

import tensorflow as tf

from tidegate.modules.estimator.plan import TrainingPlan
from tidegate.records.base import Record, Value
from tidegate.records.metrics import METRICS
from tidegate.targets.answers import Measured

BASENAME = "model.ckpt"


class Checkpoint(Value):
    step: int
    metrics: dict[str, float] = {}


class CheckpointHistory(Record):
    FILE: ClassVar[str] = "ledger.json"

    checkpoints: tuple[Checkpoint, ...] = ()
    curves: dict[str, list[tuple[int, float]]] = {}


class Checkpoints:
    def __init__(self, folder: str, plan: TrainingPlan) -> None:
        self.folder, self._plan = folder, plan
        self.history = CheckpointHistory.find(folder) or CheckpointHistory()

    def path(self, step: int) -> str:
        return os.path.join(self.folder, f"{BASENAME}-{step}")

    def saved_step(self) -> int:
        """The step of the newest complete checkpoint, evaluated or not. 0 if there is none."""
        newest = tf.train.latest_checkpoint(self.folder)
        return step_of(newest) if newest else 0

    def evaluated_step(self) -> int:
        return self.history.checkpoints[-1].step if self.history.checkpoints else 0

    def add(
        self, step: int, measured: Measured, curves: dict[str, list[tuple[int, float]]]
    ) -> None:
        new = Checkpoint(step=step, metrics=measured.values)
        on_disk = self._steps_to_keep() if self.history.checkpoints else set()
        evaluated = (*self.history.checkpoints, new)
        self.history = CheckpointHistory(checkpoints=evaluated, curves=curves)
        self.history.save(self.folder)
        for old in on_disk - self._steps_to_keep():
            tf.compat.v1.train.remove_checkpoint(self.path(old))

    def latest(self, count: int) -> tuple[Checkpoint, ...]:
        return self.history.checkpoints[-count:] if count else ()

    def monitor(self) -> str | None:
        """The metric that ranks checkpoints: the plan's, if validation defines it."""
        defined = self.history.checkpoints[-1].metrics
        return next((name for name in (self._plan.monitor, "loss") if name in defined), None)

    def best(self) -> Checkpoint:
        """Ties go to the later checkpoint, since a small split may not show its progress."""
        return max(reversed(self.history.checkpoints), key=self._score)

    def is_stalled(self) -> bool:
        """Whether `patience` evaluations in a row have failed to beat the best before them."""
        patience, checkpoints = self._plan.settings.patience, self.history.checkpoints
        if not (patience and checkpoints and self.monitor()):
            return False
        first_best = checkpoints.index(max(checkpoints, key=self._score))
        return len(checkpoints) - 1 - first_best >= patience

    def warnings(self) -> list[str]:
        if self.monitor() is None:
            return ["The validation split is empty, so the final checkpoint was exported."]
        if self.monitor() != self._plan.monitor:
            return [
                f"train.monitor: the validation split does not define {self._plan.monitor}, "
                "so the loss took its place."
            ]
        return []

    def _steps_to_keep(self) -> set[int]:
        settings = self._plan.settings
        recent = self.latest(max(settings.keep_checkpoints or 1, settings.export_latest))
        return {checkpoint.step for checkpoint in (self.best(), *recent)}

    def _score(self, checkpoint: Checkpoint) -> float:
        monitor = self.monitor()
        if monitor is None:
            return 0.0
        less_is_better = monitor == "loss" or METRICS[monitor].less_is_better
        return checkpoint.metrics[monitor] * (-1 if less_is_better else 1)


def step_of(checkpoint: str) -> int:
    return int(checkpoint.rpartition("-")[2])
