"""The rule that picks a label from the probabilities, as the config states it for one data set."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tidegate.config.decision import Costs
from tidegate.config.train import Goal, Train
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Dataset
from tidegate.targets.answers import Floats, Mask
from tidegate.targets.classification.thresholds import best_f1_threshold, threshold_for_goal
from tidegate.wording import some


@dataclasses.dataclass(frozen=True)
class Rule:
    positive: int | None = None
    class_weights: tuple[float, ...] | None = None
    threshold: Literal["auto"] | float | Goal | None = None
    costs: Costs | None = None

    @classmethod
    def of(
        cls, dataset: Dataset, classes: Sequence[str], train: Train, costs: Costs | None = None
    ) -> "Rule":
        """Costs take the place of `threshold: auto`. The config refuses them beside any other."""
        positive = classes.index(dataset.positive) if dataset.positive in classes else None
        if positive is None and (costs or train.threshold is not None):
            setting = "costs" if costs else "train.threshold"
            raise InputError(
                f"{setting} is set, but no class of the training data is the positive one.\n"
                f"Name it in data.positive, or remove {setting}."
            )
        weights = _class_weights(dataset, classes, train)
        return cls(positive, weights, None if costs else train.threshold, costs)

    @property
    def has_goal(self) -> bool:
        """Whether the threshold is to be chosen on held-out examples."""
        return self.threshold == "auto" or isinstance(self.threshold, Goal)

    def choose_threshold(self, chances: Floats, is_positive: Mask) -> float | None:
        wanted = self.threshold
        if isinstance(wanted, Goal):
            return threshold_for_goal(wanted.metric, wanted.least, chances, is_positive)
        return best_f1_threshold(chances, is_positive) if wanted == "auto" else wanted

    def warnings(self, threshold: float | None, chances: Floats, is_positive: Mask) -> list[str]:
        """For the threshold that was chosen on these examples."""
        wanted = self.threshold
        if threshold is None:
            named = f"min_{wanted.metric}" if isinstance(wanted, Goal) else wanted
            return [
                f"train.threshold: {named} needs validation examples of the positive class and of "
                "another. The likeliest class is predicted instead."
            ]
        if not isinstance(wanted, Goal):
            return []
        selected = chances >= np.float32(threshold)
        among = selected if wanted.metric == "precision" else is_positive
        if (reached := (selected & is_positive).sum() / among.sum()) >= wanted.least:
            return []
        return [
            f"train.threshold: no threshold reliably gives a {wanted.metric} of {wanted.least:g} "
            f"on held-out examples, so the best is used, with {reached:.3f}. "
            f"To refuse such a model, set gate.floors.{wanted.metric}."
        ]


def _class_weights(
    dataset: Dataset, classes: Sequence[str], train: Train
) -> tuple[float, ...] | None:
    weights = train.class_weights
    if weights is None:
        return None
    if weights == "balanced":
        counts = [dataset.counts["train"].get(name, 0) for name in classes]
        even_share = sum(counts) / sum(map(bool, counts))
        return tuple(even_share / count if count else 1.0 for count in counts)
    for name in weights:
        if name not in classes:
            raise InputError(
                f'train.class_weights: "{name}" is not a class.{did_you_mean(name, classes)}\n'
                f"Spell it as the data does: {some(classes, 20, str)}."
            )
    return tuple(weights.get(name, 1.0) for name in classes)
