"""Fits `auto` for images: a linear probe, or a fine-tuned network if that is clearly better."""

import dataclasses
import functools
import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tidegate.modules import sessions
from tidegate.modules.estimator import loop
from tidegate.modules.fitting import Fitted, Fitting, HeldOut, Predictor
from tidegate.modules.images import pixels
from tidegate.modules.images.auto import review, selection, stored
from tidegate.modules.images.auto.backbone import Backbone
from tidegate.modules.images.auto.ridge import calibrate
from tidegate.modules.images.auto.selection import LinearProbe
from tidegate.modules.images.auto.stored import ImageLabels
from tidegate.modules.images.task import AUGMENTED_SHARE, AutoTask, ImageTask
from tidegate.modules.task import Features, Task
from tidegate.records.dataset import IMAGE
from tidegate.records.training import Candidate, Probe, Training
from tidegate.targets import target_of
from tidegate.targets.answers import Floats, Measured
from tidegate.targets.graph import to_logits

# Fewer validation images cannot show that fine-tuning is better.
_LEAST_VALIDATION = 20
# Ten epochs cost each image some thirty forward passes.
_MOST_ON_A_CPU = 2000
_BATCH = 8


@dataclasses.dataclass(frozen=True)
class FineTuned:
    backbone: Backbone
    calibrated: Callable[[Features, tf.compat.v1.Session], tf.Tensor]
    """As a predictor's `logits`."""
    record: Training
    logits: Floats
    """The validation images' scores, in the objective's form."""
    losses: Floats
    probe_losses: Floats
    """The linear model's, on the same images."""


class _FineTuningTask(ImageTask):
    """Serves the same centre square as the linear probe, and trains on random crops of it."""

    @functools.cached_property
    def view(self) -> pixels.View:
        return dataclasses.replace(super().view, crop_share=1.0, interpolation="bicubic")

    @property
    def training_view(self) -> pixels.View:
        return dataclasses.replace(self.view, crop_share=AUGMENTED_SHARE if self.augments else 1.0)


def is_worth_trying(task: ImageTask, gpus: int) -> bool:
    model, size = task.model, task.dataset.size
    if model.freeze is not None:
        return not model.freeze
    if model.effort == "quick" or size("validation") < _LEAST_VALIDATION:
        return False
    return gpus > 0 or (model.effort == "best" and size("train") <= _MOST_ON_A_CPU)


def _fine_tune(
    fitting: Fitting, task: ImageTask, model: LinearProbe, images: ImageLabels
) -> FineTuned | None:
    """Fine-tunes the backbone with the best probe on a GPU, and the cheapest one on a CPU."""
    if not is_worth_trying(task, fitting.devices.gpus):
        return None
    alone = [each for each in model.tried if len(each.feature_set.sources) == 1]
    best = min(
        alone, key=lambda each: each.loss if fitting.devices.gpus else each.feature_set.gigaflops
    )
    backbone = dataclasses.replace(best.feature_set.sources[0][0].backbone, size=task.view.size)
    held_out = images.first(task.dataset.size("validation"))
    settings = {
        "name": backbone.weights.network,
        "weights": backbone.weights.path,
        "image_size": backbone.size,
        "freeze": False,
    }
    model_settings = task.model.model_copy(update=settings)
    network = _FineTuningTask(
        task.examples, task.dataset, task.transform, model_settings, task.train, task.scratch
    )
    devices = dataclasses.replace(fitting.devices, workers=1)
    folder = os.path.join(fitting.folder, "fine-tuning")
    fitted = loop.fit(Fitting(network, devices, folder, fitting.run_dir, progress=fitting.progress))

    objective = task.head.objective()
    scores = objective.from_logits(_on_validation(network, fitted.predictor))
    start = np.zeros(objective.outputs)
    calibration = calibrate(objective, scores, held_out.labels, held_out.weights, start)

    def calibrated(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        logits = objective.from_logits(fitted.predictor.logits(features, session))
        with tf.name_scope("calibration"):
            return to_logits(objective, calibration(logits))

    losses = objective.losses(calibration(scores), held_out.labels) * held_out.weights
    probe_losses = model.final.losses[: len(losses)]
    return FineTuned(backbone, calibrated, fitted.record, calibration(scores), losses, probe_losses)


def _on_validation(task: ImageTask, predictor: Predictor) -> Floats:
    """In the order in which the images are stored."""
    with sessions.on_cpu(optimise=True) as session:
        tf.compat.v1.train.create_global_step()
        squares = stored.squares(task.view, task.records("validation"), _BATCH)
        logits = predictor.logits({IMAGE: squares}, session)
        return np.concatenate(list(sessions.batches(session, logits)))


def fit(fitting: Fitting) -> Fitted:
    """Reuses the features that a killed run left in the folder."""
    task = fitting.task
    assert isinstance(task, AutoTask)
    images = ImageLabels.of(task)
    model = selection.fit_linear(fitting, task, images)
    tuned = _fine_tune(fitting, task, model, images)
    winner = tuned if tuned and selection.clearly_beats(tuned.losses, tuned.probe_losses) else None

    predictions = model.objective.predictions(model.final.logits)
    suspects = task.head.suspect_labels(predictions, images.labels[: len(predictions)])
    reviewed = review.Reviewer(task).review(suspects)
    reviewed.save(fitting.run_dir)

    untrained = Training(
        devices=str(fitting.devices), last_step=0, planned_steps=0, exported_step=0
    )
    record = tuned.record if tuned else untrained
    update = {
        "probe": _probe(task, images, model, tuned, winner),
        "warnings": (*record.warnings, *task.ignored(bool(tuned)), *review.warnings(reviewed)),
    }
    answers = winner or model.final
    measured, labels = _measure(task, answers.logits, images), images.labels[: len(answers.logits)]
    predictor = Predictor(
        winner.calibrated if winner else model.logits,
        measured.ranking,
        held_out=HeldOut.of(answers.logits[:, 0], labels),
    )
    metrics = {**measured.values, "loss": float(answers.losses.mean())}
    return Fitted(predictor, metrics, record.model_copy(update=update))


def _measure(task: Task, logits: Floats, images: ImageLabels) -> Measured:
    """`logits` may cover only the first images."""
    predictions = task.head.objective().predictions(logits)
    return task.head.measure(predictions, images.labels[: len(logits)])


def _probe(
    task: Task,
    images: ImageLabels,
    model: LinearProbe,
    tuned: FineTuned | None,
    winner: FineTuned | None,
) -> Probe:
    metric = target_of(task.dataset).default_metric
    candidates = [
        Candidate(
            name=each.feature_set.name,
            loss=each.loss,
            score=_measure(task, each.logits, images).values[metric],
            gigaflops=each.feature_set.gigaflops,
            penalty=model.final.penalty if each is model.chosen else each.penalty,
            chosen=each is model.chosen and not winner,
        )
        for each in model.tried
    ]
    if tuned:
        candidates.append(
            Candidate(
                name=f"{tuned.backbone.name}, fine-tuned",
                loss=tuned.losses.mean(),
                score=_measure(task, tuned.logits, images).values[metric],
                gigaflops=tuned.backbone.gigaflops,
                chosen=bool(winner),
            )
        )
    served = (
        [winner.backbone] if winner else [e.backbone for e, _ in model.chosen.feature_set.sources]
    )
    left_out = "each group" if task.dataset.grouped else "each"
    return Probe(
        candidates=tuple(candidates),
        metric=metric,
        held_out=f"{len(model.chosen.logits):,} images, {left_out} left out in turn",
        milliseconds=1000 * model.seconds_a_gigaflop * sum(each.gigaflops for each in served),
        megabytes=sum(each.megabytes for each in served),
    )
