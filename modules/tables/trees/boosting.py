"""Fits one kind of booster in every fold, and stops them all at the round that is best overall.

One fold's held-out rows are too few to say when to stop, and would flatter its score if they did.
"""

import dataclasses
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np

from tidegate.modules.tables.blend.linear import Linear
from tidegate.modules.tables.blend.training_rows import Progress
from tidegate.modules.tables.trees.columns import Columns, View
from tidegate.modules.tables.trees.forest import Forest
from tidegate.modules.tables.trees.recipes import Recipe
from tidegate.targets.objectives import Floats, Indices
from tidegate.threads import CORES

_ROUNDS_A_TURN, _PATIENCE = 5, 20
_CELLS_FOR_BINS = 5_000_000


@dataclasses.dataclass(frozen=True)
class Boosted:
    forest: Forest
    """The mean of the folds: what is to be added to the mean of their starts."""
    held_out: Floats
    curve: tuple[tuple[int, float], ...]
    gains: Floats
    """For each slot, what its splits took off the training loss."""


def boost(
    columns: Columns, recipe: Recipe, starts: Sequence[Linear], progress: Progress
) -> Boosted:
    """With `starts`, each fold's trees learn what its linear model leaves unexplained."""
    data = columns.data

    def begin(fold: int) -> _Fold:
        return _Fold(columns, fold, recipe, starts[fold] if starts else None)

    curve: list[tuple[int, float]] = []
    done, best_round, best_loss = 0, 0, math.inf
    # A core for each fold: LightGBM's own threads gain little on a small table.
    with ThreadPoolExecutor(min(CORES, len(data.folds)), initializer=_silence) as pool:
        folds = list(pool.map(begin, data.folds))
        while done < recipe.rounds and done - best_round < _PATIENCE + done // 10:
            turn = min(_ROUNDS_A_TURN, recipe.rounds - done)
            scores = np.concatenate(list(pool.map(_Fold.advance, folds, [turn] * len(folds))))
            done, loss = done + turn, data.loss(scores)
            curve.append((done, loss))
            progress(done / recipe.rounds, loss)
            if loss < best_loss:
                best_round, best_loss, best_scores = done, loss, scores
                for fold in folds:
                    fold.keep()
    forest = Forest.sum([(fold.forest(), 1 / len(folds)) for fold in folds])
    if not starts:
        forest = dataclasses.replace(forest, bias=forest.bias + data.prior)
    gains = np.sum([fold.gains() for fold in folds], axis=0)
    return Boosted(forest, best_scores, tuple(curve), gains)


def _silence() -> None:
    """LightGBM keeps its verbosity for each thread, and sets it only in making something."""
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()


class _Fold:
    def __init__(self, columns: Columns, fold: int, recipe: Recipe, start: Linear | None) -> None:
        data, view = columns.data, View(columns, fold, recipe.most_values)
        self._data, self._view, self._kept = data, view, 0
        inside = data.inside(fold)
        settings = {
            **data.objective.for_lightgbm,
            **recipe.for_lightgbm,
            "seed": (data.seed * len(data.folds) + fold) % 2**31,
            "num_threads": CORES if data.is_large else 1,
            "deterministic": True,
            # Row by row is quicker, but with threads its sums depend on their number.
            "force_col_wise" if data.is_large else "force_row_wise": True,
            "max_cat_to_onehot": 9,
            "metric": "None",
            "verbosity": -1,
        }
        if recipe.row_share * len(inside) < 2:
            settings["bagging_fraction"] = 1
        # From a sequence, LightGBM would fetch the rows that choose its bins one by one.
        sample = view.matrix(data.sample(inside, _CELLS_FOR_BINS // len(view.places)))
        bins = lightgbm.Dataset(sample, categorical_feature=view.categorical, params=settings)
        bins.construct()

        def dataset(index: Indices) -> lightgbm.Dataset:
            first = start.of_rows(data, index) if start else np.tile(data.prior, (len(index), 1))
            return lightgbm.Dataset(
                _Batches(view, index, data.batch_rows),
                data.rows.labels[index],
                reference=bins,
                weight=data.rows.weights[index],
                init_score=first.ravel(order="F"),
                categorical_feature=view.categorical,
                params=settings,
            )

        self._booster = lightgbm.Booster(settings, dataset(inside))
        self._booster.add_valid(dataset(data.outside(fold)), "held out")

    def advance(self, rounds: int) -> Floats:
        """Gives the held-out rows' scores."""
        for _ in range(rounds):
            self._booster.update()
        # A metric of our own is handed the predictions that LightGBM keeps up as it goes.
        [(_, _, means, *_)] = self._booster.eval_valid(lambda means, _: ("means", means, False))
        objective = self._data.objective
        return objective.scores(np.reshape(means, (-1, objective.outputs)))

    def keep(self) -> None:
        # A round in which no split was found is not counted.
        self._kept = self._booster.current_iteration()

    def forest(self) -> Forest:
        return Forest.of(self._booster, self._kept, self._view.places.tolist())

    def gains(self) -> Floats:
        gains = self._booster.feature_importance("gain", self._kept)
        return np.bincount(self._view.slots, gains, len(self._data.encoding.slots)).astype(float)


class _Batches(lightgbm.Sequence):
    """LightGBM keeps a byte for each cell, so the matrix of floats need never exist whole."""

    def __init__(self, view: View, index: Indices, batch_size: int) -> None:
        self._view, self._index, self.batch_size = view, index, batch_size

    def __getitem__(self, rows: Any) -> Floats:
        return self._view.matrix(self._index[rows])

    def __len__(self) -> int:
        return len(self._index)
