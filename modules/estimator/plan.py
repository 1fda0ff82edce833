"""The `train` section with all defaults filled in, and epochs converted to steps."""

import dataclasses
import math
from typing import Any, Literal

from tidegate.config import Train
from tidegate.config.train import Schedule
from tidegate.modules.task import Task
from tidegate.records.metrics import MetricName

_FALLBACKS: dict[str, Any] = {
    "batch_size": 128,
    "optimizer": "adam",
    "momentum": 0.9,
    "learning_rate": 0.001,
    "schedule": "constant",
    "warmup_epochs": 0,
    "decay": 0.1,
    "l2": 0.0,
    "keep_checkpoints": 2,
    "patience": 0,
    "export": "best",
}
_EPOCHS = 10

# Settings that apply only when another setting has one of these values.
_APPLIES_WHEN = {
    "momentum": ("optimizer", ("sgd",)),
    "decay": ("schedule", ("piecewise", "exponential")),
    "decay_at": ("schedule", ("piecewise",)),
    "period": ("schedule", ("exponential", "cosine")),
}


@dataclasses.dataclass(frozen=True)
class RateSchedule:
    """A learning-rate schedule. Every length is in steps."""

    schedule: Schedule
    peak: float
    warmup: int
    decay: float
    drops: tuple[int, ...]
    period: int


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    settings: Train
    """The user's settings, then the model's defaults, then the Trainer's."""
    steps: int
    batch_size: int
    rates: RateSchedule
    checkpoint_steps: int
    monitor: Literal["loss"] | MetricName
    warnings: tuple[str, ...]


def for_task(task: Task, replicas: int = 1) -> TrainingPlan:
    head = task.head
    chosen = task.train.model_dump(exclude_unset=True, exclude_none=True)
    defaults = task.defaults().model_dump(exclude_unset=True, exclude_none=True)
    if chosen.keys() & {"epochs", "max_steps"}:
        # A default number of epochs must not cut short the steps that the user asked for.
        defaults |= {"epochs": None, "max_steps": None}
    values = _FALLBACKS | defaults | chosen
    warnings = [
        f"train.{key} is ignored, since train.{other} is {values[other]}."
        for key, (other, needed) in _APPLIES_WHEN.items()
        if key in chosen and values[other] not in needed
    ]

    batch_size = math.ceil(values["batch_size"] / replicas) * replicas
    if batch_size != chosen.get("batch_size", batch_size):
        warnings.append(f"train.batch_size is {batch_size}, to divide among {replicas} devices.")
    settings = Train.model_validate(values | {"batch_size": batch_size})
    epoch = task.dataset.size("train") / batch_size
    steps = _steps(settings, epoch)
    return TrainingPlan(
        settings=settings,
        steps=steps,
        batch_size=batch_size,
        rates=_rates(values, steps, epoch),
        checkpoint_steps=settings.checkpoint_steps
        or _checkpoint_steps(steps, epoch, task.dataset.size("validation") / batch_size),
        # A table's validation split may be a few dozen rows, where only the loss moves smoothly.
        monitor=settings.monitor or (head.steady_metric if task.is_heavy else "loss"),
        warnings=tuple(warnings),
    )


def _steps(settings: Train, epoch: float) -> int:
    if settings.epochs is None:
        return settings.max_steps or math.ceil(_EPOCHS * epoch)
    steps = math.ceil(settings.epochs * epoch)
    return min(steps, settings.max_steps or steps)


def _rates(values: dict[str, Any], steps: int, epoch: float) -> RateSchedule:
    warmup = math.ceil(values["warmup_epochs"] * epoch)
    drops = [epochs * epoch for epochs in values.get("decay_at", ())]
    period = values["period"] * epoch if "period" in values else steps - warmup
    return RateSchedule(
        schedule=values["schedule"],
        peak=values["learning_rate"],
        warmup=warmup,
        decay=values["decay"],
        drops=tuple(map(math.ceil, drops if "decay_at" in values else (steps / 2, steps * 3 / 4))),
        period=max(1, math.ceil(period)),
    )


def _checkpoint_steps(steps: int, epoch: float, validation_batches: float) -> int:
    """Ten checkpoints, or one an epoch in a long run; fewer if they would slow training down."""
    wanted = min(steps / 10, max(epoch, 500))
    # Evaluating a batch costs a third of training on it, so this keeps validation to a ninth of the
    # training time.
    return math.ceil(max(wanted, 3 * validation_batches, 20))
