"""The members of a blend, and the graph of their weighted sum.

Each is fitted once in every fold, and stands for the mean of those fits. It also says how to fit it
again on all rows, with what the held-out rows chose.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import stats

from tidegate.columns.graph import exactly
from tidegate.modules.fitting import Fitting
from tidegate.modules.learners import kernel, linear, recipes, tabm
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.forest import Forest
from tidegate.modules.learners.kernel import KernelModel
from tidegate.modules.learners.linear import LinearModel
from tidegate.modules.learners.recipes import Recipe
from tidegate.modules.learners.trees import TreeColumns, boost
from tidegate.modules.task import Features
from tidegate.records.training import Training
from tidegate.targets.answers import Floats
from tidegate.targets.graph import to_logits
from tidegate.targets.objectives import Poisson

Network = Callable[[Features, tf.compat.v1.Session], tf.Tensor]
FitMember = Callable[["Material", Progress], "Member"]
"""A function of this module, with its settings. It can be pickled."""

_LEAST_SKEW = 1.0


@dataclasses.dataclass(frozen=True)
class Member:
    """Its scores are the sum of those of the parts that it has."""

    held_out: Floats
    """The scores of `TrainingRows.held_out`, each by the fold that did not learn from it."""
    forest: Forest | None = None
    linear: tuple[LinearModel, ...] = ()
    """One for each fold."""
    kernel: KernelModel | None = None
    network: Network | None = None
    refit: FitMember | None = None
    curve: tuple[tuple[int, float], ...] = ()
    """The held-out loss after so many rounds."""
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    is_of_ratios: bool = False
    """Then only `held_out` is on the scale of the other members. See `Ratios`."""

    @property
    def leaves(self) -> int:
        return self.forest.leaves if self.forest else 0


@dataclasses.dataclass
class Material:
    """What members are fitted from."""

    fitting: Fitting
    columns: TreeColumns
    starts: tuple[LinearModel, ...] = ()
    """The linear member, once there is one."""

    @property
    def data(self) -> TrainingRows:
        return self.columns.data

    @functools.cached_property
    def ratios(self) -> "Ratios":
        return Ratios.of(self)

    def note(self, member: Member) -> None:
        """Takes each member in turn, since trees may start from an earlier one."""
        if member.linear:
            (self.ratios.material if member.is_of_ratios else self).starts = member.linear


def linear_member(
    material: Material, progress: Progress, prior: linear.Prior | None = None
) -> Member:
    models, held_out, prior = linear.fit(material.data, progress, prior)
    refit = functools.partial(linear_member, prior=prior)
    return Member(held_out, linear=tuple(models), refit=refit)


def trees_member(material: Material, progress: Progress, recipe: Recipe) -> Member:
    data, starts = material.data, material.starts if recipe.on_linear else ()
    if data.holds_out:
        recipe = recipes.scaled(recipe, data, material.fitting.task.model.effort)
    boosted = boost(material.columns, recipe, starts, progress)
    refit = functools.partial(
        trees_member, recipe=recipe.for_refit(boosted.rounds, len(data.folds))
    )
    return Member(boosted.held_out, boosted.forest, starts, refit=refit, curve=boosted.curve)


def kernel_member(
    material: Material, progress: Progress, settings: kernel.Settings | None = None
) -> Member:
    model, held_out = kernel.fit(material.data, progress, settings)
    refit = functools.partial(kernel_member, settings=model.settings)
    return Member(held_out, kernel=model, refit=refit)


def network_member(
    material: Material, progress: Progress, measured: Training | None = None
) -> Member:
    data, folder = material.data, os.path.join(material.fitting.folder, "network")
    own = dataclasses.replace(material.fitting, folder=folder, measured=measured)
    found, fitted = tabm.fit_folds(own, data, progress)
    held_out = data.objective.from_logits(found.astype(np.float64))
    refit = functools.partial(network_member, measured=fitted.record)
    warnings = fitted.record.warnings
    return Member(held_out, network=fitted.predictor.logits, refit=refit, warnings=warnings)


def of_ratios(material: Material, progress: Progress, fit: FitMember) -> Member:
    """Puts the held-out scores on the other members' scale, and drops the loss curve."""
    ratios, member = material.ratios, fit(material.ratios.material, progress)
    assert member.refit
    return dataclasses.replace(
        member,
        held_out=ratios.standardised(np.exp(np.minimum(member.held_out, ratios.highest))),
        refit=functools.partial(of_ratios, fit=member.refit),
        curve=(),
        is_of_ratios=True,
    )


def blended_logits(
    material: Material,
    weighted: Sequence[tuple[Member, float]],
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    parts = [
        weight * material.ratios.logits(each, features, session)
        for each, weight in weighted
        if each.is_of_ratios
    ]
    if plain := [(each, weight) for each, weight in weighted if not each.is_of_ratios]:
        parts.append(_summed_logits(material.columns, plain, features, session))
    return tf.add_n(parts)


def _summed_logits(
    columns: TreeColumns,
    weighted: Sequence[tuple[Member, float]],
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    """All trees become one forest, and all linear parts one model."""
    objective, parts = columns.data.objective, []
    if forests := [(each.forest, weight) for each, weight in weighted if each.forest]:
        with tf.name_scope("trees"):
            parts.append(Forest.sum(forests).scores(columns.matrix(features)))
    if models := [(m, weight / len(each.linear)) for each, weight in weighted for m in each.linear]:
        with tf.name_scope("linear"):
            parts.append(LinearModel.sum(models).scores(features))
    for each, weight in weighted:
        if each.kernel:
            with tf.name_scope("kernel"):
                parts.append(weight * each.kernel.scores(features))
        if each.network:
            parts.append(weight * objective.from_logits(each.network(features, session)))
    return to_logits(objective, tf.add_n(parts))


@dataclasses.dataclass(frozen=True)
class Ratios:
    """Members that learn a skewed label as a ratio to its mean, on a scale of logarithms.

    In prices, counts and durations, causes mostly multiply and residuals grow with the value. The
    Poisson loss suits both, allows zeros, and still aims at the mean. A model of the label's
    logarithm would aim at something nearer to the median.
    """

    material: Material
    """The same rows and folds, with the ratios as labels."""
    zero: float
    """The standardised value of a label of 0."""
    highest: float
    """Scores are clipped to this, since a few large effects could multiply to an extreme value."""

    @staticmethod
    def suit(data: TrainingRows) -> bool:
        """Whether this is a regression with a non-negative, right-skewed label."""
        zero, labels = data.objective.zero, data.rows.labels.astype(np.float64)
        if not (zero and np.ptp(labels) and stats.skew(labels) > _LEAST_SKEW):
            return False
        # A fold whose labels are all 0 has no ratios to learn.
        return all((labels[data.inside(fold)] > zero).any() for fold in data.folds)

    @classmethod
    def of(cls, material: Material) -> "Ratios":
        data, zero = material.data, material.data.objective.zero
        assert zero
        ratios = np.maximum(1 - data.rows.labels.astype(np.float64) / zero, 0).astype(np.float32)
        columns = TreeColumns(data.relabelled(ratios, Poisson()))
        # Rounded up to a power of two, or the export would hold the largest label.
        highest = np.log(2) * np.ceil(np.log2(2 * ratios.max()))
        return cls(Material(material.fitting, columns), zero, float(highest))

    def logits(
        self, member: Member, features: Features, session: tf.compat.v1.Session
    ) -> tf.Tensor:
        with tf.name_scope("ratios"):
            scores = _summed_logits(self.material.columns, [(member, 1.0)], features, session)
            return self.standardised(exactly(tf.exp, tf.minimum(scores, self.highest)))

    def standardised(self, ratios: Any) -> Any:
        return (1 - ratios) * self.zero
