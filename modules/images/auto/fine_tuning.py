"""Trains every layer of one backbone, for `auto` to hold against its linear model."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tidegate.modules.images import pixels
from tidegate.modules.images.auto import stored
from tidegate.modules.images.auto.backbone import Backbone
from tidegate.modules.images.auto.calibration import calibrate
from tidegate.modules.images.auto.linear import LinearModel
from tidegate.modules.images.auto.ridge import Floats
from tidegate.modules.images.auto.stored import Labelled
from tidegate.modules.images.task import AUGMENTED_SHARE, ImageTask
from tidegate.modules.learners import Fitting, Predictor, estimator
from tidegate.modules.task import Features
from tidegate.records.dataset import IMAGE
from tidegate.records.training import Training

# Fewer cannot show a gain.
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
    """Of the validation images, as the objective takes them."""
    losses: Floats
    rival_losses: Floats
    """The linear model's, on the same images."""


class _WholeNetwork(ImageTask):
    """Is served the square that `auto` cuts out, and trains on random crops of it."""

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


def attempt(
    fitting: Fitting, task: ImageTask, model: LinearModel, images: Labelled
) -> FineTuned | None:
    """On a GPU, of the backbone whose features did best. On a CPU, of the cheapest."""
    if not is_worth_trying(task, fitting.devices.gpus):
        return None
    alone = [each for each in model.tried if len(each.recipe.sources) == 1]
    best = min(alone, key=lambda each: each.loss if fitting.devices.gpus else each.recipe.gigaflops)
    backbone = dataclasses.replace(best.recipe.sources[0][0].backbone, size=task.view.size)
    held_out = images.first(task.dataset.size("validation"))
    settings = {
        "name": backbone.weights.network,
        "weights": backbone.weights.path,
        "image_size": backbone.size,
        "freeze": False,
    }
    model_settings = task.model.model_copy(update=settings)
    whole = _WholeNetwork(
        task.examples, task.dataset, task.transform, model_settings, task.train, task.scratch
    )
    devices = dataclasses.replace(fitting.devices, workers=1)
    folder = os.path.join(fitting.folder, "fine-tuning")
    fitted = estimator.fit(
        Fitting(whole, devices, folder, fitting.run_dir, progress=fitting.progress)
    )

    objective = task.head.objective()
    scores = objective.from_logits(_on_validation(whole, fitted.predictor))
    start = np.zeros(objective.outputs)
    calibration = calibrate(objective, scores, held_out.labels, held_out.weights, start)

    def calibrated(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        logits = objective.from_logits(fitted.predictor.logits(features, session))
        with tf.name_scope("calibration"):
            return objective.to_logits(calibration(logits))

    losses = objective.losses(calibration(scores), held_out.labels) * held_out.weights
    rival = model.final.losses[: len(losses)]
    return FineTuned(backbone, calibrated, fitted.record, calibration(scores), losses, rival)


def _on_validation(task: ImageTask, predictor: Predictor) -> Floats:
    """In the order in which the images are stored."""
    v1, found = tf.compat.v1, []
    with (
        tf.Graph().as_default(),
        v1.Session(config=v1.ConfigProto(device_count={"GPU": 0})) as session,
    ):
        v1.train.create_global_step()
        squares = stored.squares(task.view, stored.records(task, ["validation"]), _BATCH)
        logits = predictor.logits({IMAGE: squares}, session)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                found.append(session.run(logits))
    return np.concatenate(found)
