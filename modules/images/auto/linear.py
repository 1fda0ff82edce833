"""The linear model of `auto`: from the features, through the choice of a recipe, to its fit."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tidegate import files
from tidegate.modules.images.auto import selection
from tidegate.modules.images.auto.backbone import Backbone
from tidegate.modules.images.auto.feature_file import FeatureFile
from tidegate.modules.images.auto.ridge import Linear
from tidegate.modules.images.auto.selection import Trial
from tidegate.modules.images.auto.stored import Labelled
from tidegate.modules.images.task import AutoTask
from tidegate.modules.learners import Fitting
from tidegate.modules.task import Features
from tidegate.records.dataset import IMAGE
from tidegate.targets.objectives import Objective

# The recipe is chosen on this many images. Only its own backbones then see the rest.
COMPARED = 2000
_MOST_HELD_OUT_SCORES = 5_000_000
# Past so many images, a transformer sees them at this size at most, for under half the cost.
_MANY, _SMALLER = 600, 154


@dataclasses.dataclass(frozen=True)
class LinearModel:
    tried: Sequence[Trial]
    chosen: Trial
    final: Trial
    """The chosen recipe on all images, of which the first have held-out answers."""
    weights: Linear
    objective: Objective
    seconds_a_gigaflop: float

    def logits(self, features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        read = [
            each.backbone.features(features[IMAGE], each.backbone.parts(depths), session)
            for each, depths in self.final.recipe.sources
        ]
        with tf.name_scope("head"):
            centred = tf.concat(read, axis=1) - self.weights.mean
            scores = tf.matmul(centred, self.weights.kernel)
            return self.objective.to_logits(self.final.calibration(scores))


def backbones_for(task: AutoTask, images: int) -> list[Backbone]:
    size = task.view.size
    is_spared = images > _MANY and task.model.effort != "best" and not task.model.weights
    found = []
    for weights in task.portfolio:
        patch = weights.transformer.patch if weights.transformer else 1
        wanted = min(size, _SMALLER) if weights.transformer and is_spared else size
        found.append(Backbone(weights, max(1, round(wanted / patch)) * patch))
    return found


def fit(fitting: Fitting, task: AutoTask, images: Labelled) -> LinearModel:
    objective, sample = task.head.objective(), images.first(COMPARED)
    with _local_folder(task.scratch) as folder:
        computed = [
            FeatureFile(backbone, os.path.join(folder, f"features-{number}"))
            for number, backbone in enumerate(backbones_for(task, len(images)))
        ]
        blind = np.tile(objective.prior(sample.labels, sample.weights), (len(sample), 1))
        _extend(fitting, task, computed, len(sample), objective.losses(blind, sample.labels).mean())
        # On matrices this small, more threads mostly wait for each other.
        with threadpool_limits(1, "blas"):
            tried = selection.trials(computed, objective, sample)
        final = chosen = selection.choose(tried)
        used = [each for each in computed if each in dict(chosen.recipe.sources)]
        if len(sample) < len(images):
            _extend(fitting, task, used, len(images), chosen.loss)
        ridge = chosen.recipe.ridge(objective, images)
        if len(sample) < len(images):
            most = _MOST_HELD_OUT_SCORES // objective.outputs
            held_out = images.first(max(most, COMPARED, task.dataset.size("validation")))
            penalties = [each for each in selection.PENALTIES if 0.2 < each / chosen.penalty < 5]
            final = selection.trial(chosen.recipe, ridge, objective, held_out, penalties)
    pace = sum(each.seconds_each for each in used) / chosen.recipe.gigaflops
    return LinearModel(tried, chosen, final, ridge.fitted(final.penalty), objective, pace)


def _extend(
    fitting: Fitting, task: AutoTask, computed: Sequence[FeatureFile], count: int, loss: float
) -> None:
    done = 0

    def progress(more: int) -> None:
        nonlocal done
        done += more
        fitting.progress(done, count * len(computed), loss)

    config = fitting.devices.session_config(training=False)
    # Here the rewrites pay, as they fuse each convolution with what follows it.
    config.graph_options.rewrite_options.disable_meta_optimizer = False
    for each in computed:
        each.extend(task, count, config, progress)


@contextlib.contextmanager
def _local_folder(scratch: str) -> Iterator[str]:
    """An object store can neither append to a file nor map it."""
    if files.is_remote(scratch):
        with tempfile.TemporaryDirectory() as folder:
            yield folder
    else:
        os.makedirs(scratch, exist_ok=True)
        yield scratch
