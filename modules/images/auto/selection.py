"""The linear probe: compares backbones, depths and penalties on held-out images, and fits one.

Of those that score alike, it prefers the cheapest to serve.
"""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tidegate import files
from tidegate.modules.fitting import Fitting
from tidegate.modules.images.auto.backbone import DEPTHS, Backbone, FeatureFile, Part
from tidegate.modules.images.auto.ridge import Calibration, Ridge, RidgeWeights, calibrate
from tidegate.modules.images.auto.stored import ImageLabels
from tidegate.modules.images.task import AutoTask
from tidegate.modules.task import Features
from tidegate.records.dataset import IMAGE
from tidegate.targets.answers import Floats, Indices
from tidegate.targets.graph import to_logits
from tidegate.targets.objectives import Objective

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

# The feature set is chosen on this many images. Only its own backbones then see the rest.
COMPARED = 2000
_MOST_HELD_OUT_SCORES = 5_000_000
# With more than `_MANY` images, a transformer's input is at most `_SMALLER` pixels wide, which more
# than halves its cost.
_MANY, _SMALLER = 600, 154


class BackboneFeatures(Protocol):
    """A backbone's features of the images."""

    backbone: Backbone

    def read(self, parts: Sequence[Part], rows: Indices) -> Floats: ...


@dataclasses.dataclass(frozen=True)
class FeatureSet:
    """The features that a linear model reads: of each backbone, one of `DEPTHS`."""

    sources: tuple[tuple[BackboneFeatures, str], ...]

    @property
    def name(self) -> str:
        return " + ".join(f"{each.backbone.name}, {depths}" for each, depths in self.sources)

    @property
    def gigaflops(self) -> float:
        return sum(each.backbone.gigaflops for each, _ in self.sources)

    def read(self, rows: Indices) -> Floats:
        return np.hstack([each.read(each.backbone.parts(d), rows) for each, d in self.sources])

    def ridge(self, objective: Objective, images: ImageLabels) -> Ridge:
        """Each backbone gets the same total variance, however many features it gives."""
        widths = [sum(map(each.backbone.width, each.backbone.parts(d))) for each, d in self.sources]
        shares = np.repeat(1 / np.array(widths) / len(widths), widths)
        return Ridge(
            self.read, shares, lambda rows: objective.targets(images.labels[rows]), images.weights
        )


@dataclasses.dataclass(frozen=True)
class ScoredProbe:
    feature_set: FeatureSet
    penalty: float
    calibration: Calibration
    logits: Floats
    """The leave-one-out logits of the held-out images."""
    losses: Floats
    """The weighted loss of each of those images."""

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def trials(
    computed: Sequence[BackboneFeatures], objective: Objective, images: ImageLabels
) -> list[ScoredProbe]:
    """Each backbone at each of `DEPTHS`, then the best two backbones together."""

    def tried(*sources: tuple[BackboneFeatures, str]) -> ScoredProbe:
        feature_set = FeatureSet(sources)
        return trial(feature_set, feature_set.ridge(objective, images), objective, images)

    alone = [[tried((each, depths)) for depths in DEPTHS] for each in computed]
    best = sorted((min(each, key=_loss) for each in alone), key=_loss)
    pair = sorted(
        (each.feature_set for each in best[:2]), key=lambda feature_set: feature_set.gigaflops
    )
    together = [tried(*pair[0].sources, *pair[1].sources)] if len(pair) == 2 else []
    return [*(each for group in alone for each in group), *together]


def trial(
    feature_set: FeatureSet,
    ridge: Ridge,
    objective: Objective,
    held_out: ImageLabels,
    penalties: Sequence[float] = PENALTIES,
) -> ScoredProbe:
    """Scores a feature set with the best of the penalties."""
    labels, weights = held_out.labels, held_out.weights
    prior, found = objective.prior(labels, weights), []
    for penalty, scores in zip(penalties, ridge.held_out(penalties, held_out.groups), strict=True):
        calibration = calibrate(objective, scores, labels, weights, prior)
        logits = calibration(scores).astype(np.float32)
        losses = objective.losses(logits, labels) * weights
        found.append(ScoredProbe(feature_set, penalty, calibration, logits, losses))
    return min(found, key=_loss)


def choose(tried: Sequence[ScoredProbe]) -> ScoredProbe:
    """The cheapest of those that the best does not clearly beat."""
    best = min(tried, key=_loss)
    close = [each for each in tried if not clearly_beats(best.losses, each.losses)]
    return min(close, key=lambda each: (each.feature_set.gigaflops, each.loss))


def clearly_beats(losses: Floats, others: Floats) -> bool:
    """Whether the paired gain exceeds both its standard error and 1% of the loss."""
    gains = others - losses
    return bool(gains.mean() > max(gains.std() / np.sqrt(len(gains)), others.mean() / 100))


def _loss(tried: ScoredProbe) -> float:
    return tried.loss


@dataclasses.dataclass(frozen=True)
class LinearProbe:
    tried: Sequence[ScoredProbe]
    chosen: ScoredProbe
    final: ScoredProbe
    """The chosen feature set, refitted on all images. Its logits may cover only the first ones."""
    weights: RidgeWeights
    objective: Objective
    seconds_a_gigaflop: float

    def logits(self, features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        read = [
            each.backbone.features(features[IMAGE], each.backbone.parts(depths), session)
            for each, depths in self.final.feature_set.sources
        ]
        with tf.name_scope("head"):
            centred = tf.concat(read, axis=1) - self.weights.mean
            scores = tf.matmul(centred, self.weights.kernel)
            return to_logits(self.objective, self.final.calibration(scores))


def backbones_for(task: AutoTask, images: int) -> list[Backbone]:
    size = task.view.size
    shrinks = images > _MANY and task.model.effort != "best" and not task.model.weights
    found = []
    for weights in task.portfolio:
        patch = weights.transformer.patch if weights.transformer else 1
        wanted = min(size, _SMALLER) if weights.transformer and shrinks else size
        found.append(Backbone(weights, max(1, round(wanted / patch)) * patch))
    return found


def fit_linear(fitting: Fitting, task: AutoTask, images: ImageLabels) -> LinearProbe:
    objective, sample = task.head.objective(), images.first(COMPARED)
    with _local_folder(task.scratch) as folder:
        computed = [
            FeatureFile(backbone, os.path.join(folder, f"features-{number}"))
            for number, backbone in enumerate(backbones_for(task, len(images)))
        ]
        prior = np.tile(objective.prior(sample.labels, sample.weights), (len(sample), 1))
        _extend(fitting, task, computed, len(sample), objective.losses(prior, sample.labels).mean())
        # On matrices this small, more threads mostly wait for each other.
        with threadpool_limits(1, "blas"):
            tried = trials(computed, objective, sample)
        final = chosen = choose(tried)
        used = [each for each in computed if each in dict(chosen.feature_set.sources)]
        if len(sample) < len(images):
            _extend(fitting, task, used, len(images), chosen.loss)
        ridge = chosen.feature_set.ridge(objective, images)
        if len(sample) < len(images):
            most = _MOST_HELD_OUT_SCORES // objective.outputs
            held_out = images.first(max(most, COMPARED, task.dataset.size("validation")))
            penalties = [each for each in PENALTIES if 0.2 < each / chosen.penalty < 5]
            final = trial(chosen.feature_set, ridge, objective, held_out, penalties)
    seconds_a_gigaflop = sum(each.seconds_each for each in used) / chosen.feature_set.gigaflops
    weights = ridge.fitted(final.penalty)
    return LinearProbe(tried, chosen, final, weights, objective, seconds_a_gigaflop)


def _extend(
    fitting: Fitting, task: AutoTask, computed: Sequence[FeatureFile], count: int, loss: float
) -> None:
    done = 0

    def progress(more: int) -> None:
        nonlocal done
        done += more
        fitting.progress(done, count * len(computed), loss)

    config = fitting.devices.session_config(training=False)
    # Grappler pays off here, since it fuses each convolution with the following ops.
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
