"""Members that learn a skewed quantity as a ratio to its mean, on a scale of logarithms.

In prices, counts and durations, causes mostly multiply and the misses grow with the value. The
Poisson loss suits both, allows zeros, and still aims at the mean. A model of the label's logarithm
would aim at something nearer to the median.
"""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import stats

from tidegate.modules.tables.blend import members
from tidegate.modules.tables.blend.members import Member
from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.modules.tables.trees.columns import Columns
from tidegate.modules.task import Features
from tidegate.targets.objectives import Poisson

_LEAST_SKEW = 1.0


@dataclasses.dataclass(frozen=True)
class Ratios:
    columns: Columns
    """Of the same rows and folds, with the ratios for labels."""
    zero: float
    """As a standardised label."""
    highest: float
    """No score counts for more, or a few large effects would multiply to a wild answer."""

    @classmethod
    def of(cls, data: TrainingRows) -> "Ratios | None":
        """None unless the label is a quantity that is never below 0, and has a long tail."""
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
        return cls(Columns(relabelled), zero, float(highest))

    def adopted(self, member: Member) -> Member:
        """With held-out scores that compare with the other members'. Its curve would not."""
        ratios = np.exp(np.minimum(member.held_out, self.highest))
        return dataclasses.replace(
            member, held_out=self._standardised(ratios), curve=(), is_of_ratios=True
        )

    def logits(
        self, member: Member, features: Features, session: tf.compat.v1.Session
    ) -> tf.Tensor:
        with tf.name_scope("ratios"):
            scores = members.logits(self.columns, [(member, 1.0)], features, session)
            return self._standardised(tf.exp(tf.minimum(scores, self.highest)))

    def _standardised(self, ratios: Any) -> Any:
        return (1 - ratios) * self.zero
