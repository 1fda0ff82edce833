"""The members of a blend, their weights, and the graph of their weighted sum.

Each is fitted once in every fold, and stands for the mean of those fits.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize, stats

from tidegate.columns.graph import exactly
from tidegate.modules.fitting import Fitting
from tidegate.modules.learners import linear, tabm
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.forest import Forest
from tidegate.modules.learners.linear import LinearModel
from tidegate.modules.learners.trees import Recipe, TreeColumns, boost
from tidegate.modules.task import Features
from tidegate.targets.answers import Floats
from tidegate.targets.graph import to_logits
from tidegate.targets.objectives import Poisson

Network = Callable[[Features, tf.compat.v1.Session], tf.Tensor]

_LEAST_SKEW = 1.0

_ROUNDS = 25
# A member is dropped unless it lowers the loss by this share.
_LEAST_GAIN = 0.0005
# Some 40 MB of export.
_MOST_LEAVES = 800_000
_TEMPERATURES = (0.5, 2.0)
# The 5% critical value of a likelihood-ratio test, as a gain in log likelihood.
_SIGNIFICANT_GAIN = 1.92


@dataclasses.dataclass(frozen=True)
class Member:
    """Its scores are the sum of those of the parts that it has."""

    held_out: Floats
    """The scores of `TrainingRows.held_out`, each by the fold that did not learn from it."""
    forest: Forest | None = None
    linear: tuple[LinearModel, ...] = ()
    """One for each fold."""
    network: Network | None = None
    curve: tuple[tuple[int, float], ...] = ()
    """The held-out loss after so many rounds."""
    seconds: float = 0.0
    is_of_ratios: bool = False
    """Then only `held_out` is on the scale of the other members. See `Ratios`."""

    @property
    def leaves(self) -> int:
        return self.forest.leaves if self.forest else 0


def linear_member(data: TrainingRows, progress: Progress) -> Member:
    models, held_out = linear.fit(data, progress)
    return Member(held_out, linear=tuple(models))


def trees_member(
    columns: TreeColumns, recipe: Recipe, base: Member | None, progress: Progress
) -> Member:
    starts = base.linear if base and recipe.on_linear else ()
    boosted = boost(columns, recipe, starts, progress)
    return Member(boosted.held_out, boosted.forest, starts, curve=boosted.curve)


def network_member(
    fitting: Fitting, data: TrainingRows, earlier: Iterable[Member], progress: Progress
) -> Member:
    """Its L2 penalty is proportional to the noise that the earlier members leave."""
    noise = data.objective.noise(min(data.loss(member.held_out) for member in earlier))
    own = dataclasses.replace(fitting, folder=os.path.join(fitting.folder, "network"))
    fold_of_row = np.where(data.parts < len(data.folds), data.parts, -1)
    found, predictor = tabm.fit_folds(own, data.rows, fold_of_row, data.encoding, progress, noise)
    held_out = data.objective.from_logits(found[data.held_out].astype(np.float64))
    return Member(held_out, network=predictor.logits)


def summed_logits(
    columns: TreeColumns,
    weighted: Sequence[tuple[Member, float]],
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    """The weighted sum. All trees become one forest, and all linear parts one model."""
    objective, parts = columns.data.objective, []
    if forests := [(each.forest, weight) for each, weight in weighted if each.forest]:
        with tf.name_scope("trees"):
            forest = Forest.sum(forests)
            forest = forest.rounded() if columns.data.monotone.any() else forest
            parts.append(forest.scores(columns.matrix(features)))
    if models := [(m, weight / len(each.linear)) for each, weight in weighted for m in each.linear]:
        with tf.name_scope("linear"):
            parts.append(LinearModel.sum(models).scores(features))
    for each, weight in weighted:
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

    columns: TreeColumns
    """The same rows and folds, with the ratios as labels."""
    zero: float
    """The standardised value of a label of 0."""
    highest: float
    """Scores are clipped to this, since a few large effects could multiply to an extreme value."""

    @classmethod
    def of(cls, data: TrainingRows) -> "Ratios | None":
        """None unless this is a regression with a non-negative, right-skewed label."""
        zero, labels = data.objective.zero, data.rows.labels.astype(np.float64)
        if not (zero and np.ptp(labels) and stats.skew(labels) > _LEAST_SKEW):
            return None
        ratios = np.maximum(1 - labels / zero, 0).astype(np.float32)
        relabelled = data.relabelled(ratios, Poisson())
        # LightGBM refuses a fold whose labels are all 0.
        if not all(ratios[data.inside(fold)].any() for fold in data.folds):
            return None
        # Rounded up to a power of two, or the export would hold the largest label.
        highest = np.log(2) * np.ceil(np.log2(2 * ratios.max()))
        return cls(TreeColumns(relabelled), zero, float(highest))

    def rescaled(self, member: Member) -> Member:
        """Puts the held-out scores on the other members' scale, and drops the loss curve."""
        ratios = np.exp(np.minimum(member.held_out, self.highest))
        return dataclasses.replace(
            member, held_out=self._standardised(ratios), curve=(), is_of_ratios=True
        )

    def logits(
        self, member: Member, features: Features, session: tf.compat.v1.Session
    ) -> tf.Tensor:
        with tf.name_scope("ratios"):
            scores = summed_logits(self.columns, [(member, 1.0)], features, session)
            return self._standardised(exactly(tf.exp, tf.minimum(scores, self.highest)))

    def _standardised(self, ratios: Any) -> Any:
        return (1 - ratios) * self.zero


def choose_weights(data: TrainingRows, members: Sequence[Member]) -> Floats:
    """Weights that sum to 1. Members that add next to nothing get 0, the largest first."""
    scores, leaves = [each.held_out for each in members], [each.leaves for each in members]
    weights, loss = _greedy(data, scores, range(len(scores)))
    tolerated = loss * (1 + _LEAST_GAIN)
    for member in np.argsort(leaves, kind="stable")[::-1]:
        others = [other for other in np.flatnonzero(weights) if other != member]
        if weights[member] and others:
            without, loss = _greedy(data, scores, others)
            if loss <= tolerated or np.dot(weights > 0, leaves) > _MOST_LEAVES:
                weights = without
    return weights


def choose_temperature(data: TrainingRows, scores: Floats) -> float:
    """The divisor that calibrates the scores (temperature scaling; Guo and others, 2017).

    It is 1 unless another value is significantly better on the held-out rows.
    """
    found = optimize.minimize_scalar(
        lambda divisor: data.loss(scores / divisor), bounds=_TEMPERATURES, method="bounded"
    )
    gain = (data.loss(scores) - found.fun) * len(scores) / data.objective.noise(found.fun)
    return float(found.x) if gain > _SIGNIFICANT_GAIN else 1.0


def _greedy(
    data: TrainingRows, scores: Sequence[Floats], members: Sequence[int]
) -> tuple[Floats, float]:
    """Greedy ensemble selection with replacement (Caruana and others, 2004)."""
    counts, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    best = counts, np.inf
    for size in range(1, _ROUNDS + 1):
        loss, member = min((data.loss((total + scores[n]) / size), n) for n in members)
        counts[member] += 1
        total = total + scores[member]
        if loss < best[1]:
            best = counts / size, loss
    return best
