"""The kinds of booster, and how each is scaled to a table.

A fixed list of unlike settings does better than a search of the same cost (Salinas and Erickson,
arXiv 2311.02971). This one was chosen on the tuning tables of benchmarks/public_tables.py.
"""

import dataclasses
import math
from typing import Any

from tidegate.config.table_model import Effort, Trees
from tidegate.modules.tables.blend.training_rows import TrainingRows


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
    """A category with more values is seen through its statistics."""
    on_linear: bool = False
    """Starts from the linear member's scores, where there is one, and learns what it missed."""

    @property
    def for_lightgbm(self) -> dict[str, Any]:
        return {
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": self.min_rows,
            "lambda_l2": self.l2,
            "feature_fraction_bynode": self.column_share,
            "bagging_fraction": self.row_share,
            "bagging_freq": 1,
            "extra_trees": self.random_cuts,
            # A leaf of a rare class has next to no curvature, so its step would have no bound.
            "max_delta_step": 3,
        }


_AS_CATEGORIES = 1000
# Those that add most come first. The numbers are in the order of the fields above.
_RECIPES = (
    Recipe("plain trees", l2=1, most_values=_AS_CATEGORIES),
    Recipe("cautious trees", 20, 0.08, 400, 5, 10, 0.3, 0.8, on_linear=True),
    Recipe("small random trees", 8, 0.15, 600, 5, 5, 0.7, random_cuts=True, most_values=2),
    Recipe("deep trees", 48, 0.07, 300, 3, 1, 0.3, 0.7),
    Recipe("random trees", 31, 0.1, 400, 5, 3, 0.7, random_cuts=True),
    Recipe("small trees", 6, 0.12, 600, 20, 10, 0.5, 0.8, most_values=_AS_CATEGORIES),
    Recipe("gentle random trees", 31, 0.1, 400, 5, 3, 0.7, random_cuts=True, on_linear=True),
    Recipe("tiny trees", 3, 0.2, 800, 10, 3, 0.7, 0.8, most_values=2),
)
_KINDS = {"quick": 2, "normal": 5, "best": 8}
_MANY_ROWS, _VERY_MANY_ROWS, _MANY_CLASSES = 20_000, 1_000_000, 16
# A booster's leaves, over all folds, for two classes. They set the export's size and speed.
_LEAVES, _MOST_LEAVES = 50_000, 500_000
_FEWEST_ROUNDS, _HIGHEST_RATE = 100, 0.3


def recipes(data: TrainingRows, effort: Effort) -> list[Recipe]:
    kinds, rows = _RECIPES[: _KINDS[effort]], len(data.rows)
    if rows > _MANY_ROWS:
        # Random cuts guard against chance where rows are few. Elsewhere they only take longer.
        kinds = tuple(kind for kind in kinds if not kind.random_cuts)
    if rows > _VERY_MANY_ROWS or data.objective.outputs > _MANY_CLASSES:
        kinds = kinds[: (len(kinds) + 1) // 2]
    return [_scaled(kind, data, 2 if effort == "best" else 1) for kind in kinds]


def for_ratios(data: TrainingRows, effort: Effort) -> Recipe:
    """The booster that a skewed quantity gets besides."""
    named = dataclasses.replace(_RECIPES[1], name="trees of ratios")
    return _scaled(named, data, 2 if effort == "best" else 1)


def own_recipe(settings: Trees) -> Recipe:
    """Taken at its word, whatever the table."""
    given = settings.model_dump(exclude_none=True)
    return dataclasses.replace(_RECIPES[0], name="your trees", **given)


def _scaled(recipe: Recipe, data: TrainingRows, patience: int) -> Recipe:
    """More rows bear larger trees and more of them. More classes must share the leaves."""
    outputs = data.objective.outputs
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
    )
