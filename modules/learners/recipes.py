"""The settings of a blend's boosters, and how they follow the size of a table.

A fixed portfolio of settings does better than a search of the same cost (Salinas and Erickson,
arXiv 2311.02971). This one was chosen on the tuning tables of benchmarks/public_tables.py.
"""

import dataclasses
import math
from typing import Any

from tidegate.config.model import Effort, Trees
from tidegate.modules.learners.folds import TrainingRows

_AS_CATEGORIES = 1000
_MANY_ROWS, _MANY_CLASSES = 20_000, 16
# A booster's leaves, over all folds, for two classes. They set the export's size and speed.
_LEAVES, _MOST_LEAVES = 50_000, 500_000
_FEWEST_ROUNDS, _HIGHEST_RATE = 100, 0.3
_OWN = "your trees"


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str
    leaves: int = 31
    learning_rate: float = 0.1
    rounds: int = 400
    min_rows: int = 20
    l2: float = 0.0
    column_share: float = 1.0
    row_share: float = 1.0
    random_cuts: bool = False
    most_values: int = 8
    """A category with more values is target-encoded."""
    on_linear: bool = False
    """Starts from the linear member's scores, where there is one, and learns its residuals."""
    interactions: bool = False
    """Also reads the columns of interactions.py."""
    is_lean: bool = False
    """Draws columns for each tree instead of each split, and has half the bins. Both save time."""

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": self.min_rows,
            "lambda_l2": self.l2,
            "feature_fraction" if self.is_lean else "feature_fraction_bynode": self.column_share,
            "max_bin": 127 if self.is_lean else 255,
            "bagging_fraction": self.row_share,
            "bagging_freq": 1,
            "extra_trees": self.random_cuts,
            # A leaf of a rare class has next to no curvature, so its step would have no bound.
            "max_delta_step": 3,
        }

    def for_refit(self, rounds: int, folds: int) -> "Recipe":
        """One booster takes the place of the folds' mean, so it takes smaller steps."""
        if self.name == _OWN or folds == 1:
            return dataclasses.replace(self, rounds=rounds)
        rate = self.learning_rate / 2
        return dataclasses.replace(self, rounds=math.ceil(2.2 * rounds), learning_rate=rate)


# The numbers are in the order of the fields above.
_PLAIN = Recipe("plain trees", l2=1, most_values=_AS_CATEGORIES)
CAUTIOUS = Recipe("cautious trees", 20, 0.08, 400, 5, 10, 0.3, 0.8, on_linear=True)
_OF_INTERACTIONS = Recipe(
    "trees of interactions", 24, 0.1, 250, 10, 3, 0.6, 0.8, interactions=True, is_lean=True
)
_SMALL_RANDOM = Recipe("small random trees", 8, 0.15, 600, 5, 5, 0.7, 1, True, most_values=2)
DEEP = Recipe("deep trees", 128, 0.1, 200, 16, 20, 0.4, is_lean=True)
_PORTFOLIOS = {
    "quick": (_PLAIN, CAUTIOUS),
    "normal": (CAUTIOUS, _OF_INTERACTIONS, _SMALL_RANDOM, DEEP),
    "best": (
        *(CAUTIOUS, _OF_INTERACTIONS, _SMALL_RANDOM, DEEP, _PLAIN),
        Recipe("random trees", 31, 0.1, 400, 5, 3, 0.7, random_cuts=True),
        Recipe("small trees", 6, 0.12, 600, 20, 10, 0.5, 0.8, most_values=_AS_CATEGORIES),
    ),
}
OF_RATIOS = dataclasses.replace(CAUTIOUS, name="trees of ratios")
"""The booster that a skewed regression label gets besides."""


def portfolio(data: TrainingRows, effort: Effort) -> list[Recipe]:
    kinds = list(_PORTFOLIOS[effort])
    if len(data.rows) > _MANY_ROWS:
        # Random cuts guard against chance where rows are few. Elsewhere they only take longer.
        kinds = [kind for kind in kinds if not kind.random_cuts]
    elif effort == "normal":
        kinds.remove(DEEP)
    return kinds[: (len(kinds) + 1) // 2] if data.objective.outputs > _MANY_CLASSES else kinds


def own_recipe(settings: Trees) -> Recipe:
    return dataclasses.replace(_PLAIN, name=_OWN, **settings.model_dump(exclude_none=True))


def scaled(recipe: Recipe, data: TrainingRows, effort: Effort) -> Recipe:
    """More rows allow more and larger trees. More classes share the same budget of leaves."""
    if recipe.name == _OWN:
        return recipe
    outputs, patience = data.objective.outputs, 2 if effort == "best" else 1
    growth = min(4.0, max(1.0, len(data.rows) / 50_000) ** 0.4)
    trees_a_round = outputs * len(data.folds)
    room = min(patience * _LEAVES * math.sqrt(outputs), _MOST_LEAVES) / trees_a_round
    leaves = int(min(recipe.leaves * growth, max(3, room / _FEWEST_ROUNDS)))
    wanted = recipe.rounds * patience * math.sqrt(growth)
    rounds = int(max(1, min(wanted, room / leaves)))
    rate = recipe.learning_rate / patience * max(1, wanted / rounds / 2) ** 0.7
    return dataclasses.replace(
        recipe,
        leaves=leaves,
        rounds=rounds,
        learning_rate=min(rate, _HIGHEST_RATE),
        min_rows=round(recipe.min_rows * growth),
        is_lean=recipe.is_lean or data.is_large,
    )
