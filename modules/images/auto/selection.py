"""Weighs backbones, depths and penalties on held-out images, and prefers what is cheap to serve."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tidegate.modules.images.auto.backbone import DEPTHS, Backbone, Part
from tidegate.modules.images.auto.calibration import Calibration, calibrate
from tidegate.modules.images.auto.ridge import Floats, Indices, Ridge
from tidegate.modules.images.auto.stored import Labelled
from tidegate.targets.objectives import Objective

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class Computed(Protocol):
    """A backbone's features of the images."""

    backbone: Backbone

    def read(self, parts: Sequence[Part], rows: Indices) -> Floats: ...


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The features that a linear model reads: of each backbone, one of `DEPTHS`."""

    sources: tuple[tuple[Computed, str], ...]

    @property
    def name(self) -> str:
        return " + ".join(f"{each.backbone.name}, {depths}" for each, depths in self.sources)

    @property
    def gigaflops(self) -> float:
        return sum(each.backbone.gigaflops for each, _ in self.sources)

    def read(self, rows: Indices) -> Floats:
        return np.hstack([each.read(each.backbone.parts(d), rows) for each, d in self.sources])

    def ridge(self, objective: Objective, images: Labelled) -> Ridge:
        """Each backbone has the same say, however many features it gives."""
        widths = [sum(map(each.backbone.width, each.backbone.parts(d))) for each, d in self.sources]
        shares = np.repeat(1 / np.array(widths) / len(widths), widths)
        return Ridge(
            self.read, shares, lambda rows: objective.targets(images.labels[rows]), images.weights
        )


@dataclasses.dataclass(frozen=True)
class Trial:
    recipe: Recipe
    penalty: float
    calibration: Calibration
    logits: Floats
    """For each image that was held out, from a model that had not learnt from it."""
    losses: Floats
    """Of the same images, times their weights."""

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def trials(computed: Sequence[Computed], objective: Objective, images: Labelled) -> list[Trial]:
    """Each backbone at each of `DEPTHS`, then the best two backbones together."""

    def tried(*sources: tuple[Computed, str]) -> Trial:
        recipe = Recipe(sources)
        return trial(recipe, recipe.ridge(objective, images), objective, images)

    alone = [[tried((each, depths)) for depths in DEPTHS] for each in computed]
    best = sorted((min(each, key=_loss) for each in alone), key=_loss)
    pair = sorted((each.recipe for each in best[:2]), key=lambda recipe: recipe.gigaflops)
    together = [tried(*pair[0].sources, *pair[1].sources)] if len(pair) == 2 else []
    return [*(each for group in alone for each in group), *together]


def trial(
    recipe: Recipe,
    ridge: Ridge,
    objective: Objective,
    held_out: Labelled,
    penalties: Sequence[float] = PENALTIES,
) -> Trial:
    """With the best of the penalties."""
    labels, weights = held_out.labels, held_out.weights
    prior, found = objective.prior(labels, weights), []
    for penalty, scores in zip(penalties, ridge.held_out(penalties, held_out.groups), strict=True):
        calibration = calibrate(objective, scores, labels, weights, prior)
        logits = calibration(scores).astype(np.float32)
        losses = objective.losses(logits, labels) * weights
        found.append(Trial(recipe, penalty, calibration, logits, losses))
    return min(found, key=_loss)


def choose(tried: Sequence[Trial]) -> Trial:
    """The cheapest of those that the best does not clearly beat."""
    best = min(tried, key=_loss)
    close = [each for each in tried if not clearly_beats(best.losses, each.losses)]
    return min(close, key=lambda each: (each.recipe.gigaflops, each.loss))


def clearly_beats(losses: Floats, others: Floats) -> bool:
    """By over a standard error of their difference on the same images, and by a hundredth."""
    gains = others - losses
    return bool(gains.mean() > max(gains.std() / np.sqrt(len(gains)), others.mean() / 100))


def _loss(tried: Trial) -> float:
    return tried.loss
