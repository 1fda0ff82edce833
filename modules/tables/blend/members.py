"""The members of a blend. Each is fitted once in every fold, and stands for the mean of those."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import tensorflow as tf

from tidegate.modules.learners import Fitting
from tidegate.modules.tables.blend import linear
from tidegate.modules.tables.blend.linear import Linear
from tidegate.modules.tables.blend.training_rows import Progress, TrainingRows
from tidegate.modules.tables.tabm import folds
from tidegate.modules.tables.trees.boosting import boost
from tidegate.modules.tables.trees.columns import Columns
from tidegate.modules.tables.trees.forest import Forest
from tidegate.modules.tables.trees.recipes import Recipe
from tidegate.modules.task import Features
from tidegate.targets.objectives import Floats

Network = Callable[[Features, tf.compat.v1.Session], tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Member:
    """Its scores are the sum of those of the parts that it has."""

    held_out: Floats
    """The scores of `TrainingRows.held_out`, each by the fold that did not learn from it."""
    forest: Forest | None = None
    linear: tuple[Linear, ...] = ()
    """One for each fold."""
    network: Network | None = None
    curve: tuple[tuple[int, float], ...] = ()
    """The held-out loss after so many rounds."""
    seconds: float = 0.0
    is_of_ratios: bool = False
    """Then only `held_out` is on the scale of the other members. See ratios.py."""

    @property
    def leaves(self) -> int:
        return self.forest.leaves if self.forest else 0


def linear_member(data: TrainingRows, progress: Progress) -> Member:
    models, held_out = linear.fit(data, progress)
    return Member(held_out, linear=tuple(models))


def trees_member(
    columns: Columns, recipe: Recipe, base: Member | None, progress: Progress
) -> Member:
    starts = base.linear if base and recipe.on_linear else ()
    boosted = boost(columns, recipe, starts, progress)
    return Member(boosted.held_out, boosted.forest, starts, curve=boosted.curve)


def network_member(
    fitting: Fitting, data: TrainingRows, earlier: Iterable[Member], progress: Progress
) -> Member:
    """The less noise the earlier members found, the less its weights are held back."""
    noise = data.objective.noise(min(data.loss(member.held_out) for member in earlier))
    own = dataclasses.replace(fitting, folder=os.path.join(fitting.folder, "network"))
    fold_of_row = np.where(data.parts < len(data.folds), data.parts, -1)
    effort = fitting.task.model.effort
    found, predictor = folds.fit(
        own, data.rows, fold_of_row, data.encoding, effort, progress, noise
    )
    held_out = data.objective.from_logits(found[data.held_out].astype(np.float64))
    return Member(held_out, network=predictor.logits)


def logits(
    columns: Columns,
    weighted: Sequence[tuple[Member, float]],
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    """The weighted sum. All trees become one forest, and all linear parts one model."""
    objective, parts = columns.data.objective, []
    if forests := [(each.forest, weight) for each, weight in weighted if each.forest]:
        with tf.name_scope("trees"):
            parts.append(Forest.sum(forests).scores(columns.matrix(features)))
    if models := [(m, weight / len(each.linear)) for each, weight in weighted for m in each.linear]:
        with tf.name_scope("linear"):
            parts.append(Linear.sum(models).scores(features))
    for each, weight in weighted:
        if each.network:
            parts.append(weight * objective.from_logits(each.network(features, session)))
    return objective.to_logits(tf.add_n(parts))
