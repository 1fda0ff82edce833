"""Gradient-boosted trees: the recipes, the columns that they split on, and their fitting in folds.

A fixed portfolio of settings does better than a search of the same cost (Salinas and Erickson,
arXiv 2311.02971). This one was chosen on the tuning tables of benchmarks/public_tables.py.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np
import tensorflow as tf

from tidegate.config.model import Effort, Trees
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.forest import Forest
from tidegate.modules.learners.linear import LinearModel
from tidegate.modules.task import Features
from tidegate.records.encoding import IDS, MISSING, RANKS
from tidegate.targets.answers import Floats, Indices
from tidegate.threads import CORES

_AS_CATEGORIES = 1000

_RECIPES_BY_EFFORT = {"quick": 2, "normal": 5, "best": 8}
_MANY_ROWS, _VERY_MANY_ROWS, _MANY_CLASSES = 20_000, 1_000_000, 16
# A booster's leaves, over all folds, for two classes. They set the export's size and speed.
_LEAVES, _MOST_LEAVES = 50_000, 500_000
_FEWEST_ROUNDS, _HIGHEST_RATE = 100, 0.3

# Smooths a value's class shares towards the table's, with the weight of this many rows.
_PRIOR_ROWS = 10
_MOST_CLASSES, _MOST_STATISTICS = 8, 2_000_000

_ROUNDS_BETWEEN_CHECKS, _PATIENCE = 5, 20
_CELLS_FOR_BINS = 5_000_000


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


def recipes(data: TrainingRows, effort: Effort) -> list[Recipe]:
    kinds, rows = _RECIPES[: _RECIPES_BY_EFFORT[effort]], len(data.rows)
    if rows > _MANY_ROWS:
        # Random cuts guard against chance where rows are few. Elsewhere they only take longer.
        kinds = tuple(kind for kind in kinds if not kind.random_cuts)
    if rows > _VERY_MANY_ROWS or data.objective.outputs > _MANY_CLASSES:
        kinds = kinds[: (len(kinds) + 1) // 2]
    return [_scaled(kind, data, 2 if effort == "best" else 1) for kind in kinds]


def for_ratios(data: TrainingRows, effort: Effort) -> Recipe:
    """The booster that a skewed regression label gets besides."""
    named = dataclasses.replace(_RECIPES[1], name="trees of ratios")
    return _scaled(named, data, 2 if effort == "best" else 1)


def own_recipe(settings: Trees) -> Recipe:
    """The user's settings, which are not scaled to the table."""
    given = settings.model_dump(exclude_none=True)
    return dataclasses.replace(_RECIPES[0], name="your trees", **given)


def _scaled(recipe: Recipe, data: TrainingRows, patience: int) -> Recipe:
    """More rows allow more and larger trees. More classes share the same budget of leaves."""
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


class TreeColumns:
    """A column for each slot, then each fold's target encoding of each category.

    A value's statistics are its frequency and its share of each class. If they included a row's own
    label, trees would overfit rare values. So a training row of a fold gets them from that fold's
    other training parts.
    """

    def __init__(self, data: TrainingRows) -> None:
        self.data, encoding = data, data.encoding
        self.numbers = encoding.numbers
        self.sizes = np.array([slot.size for slot in encoding.slots[self.numbers :]], np.int32)
        self.first_ids = np.array(encoding.first_ids[self.numbers :], np.int32)
        self.first_id = encoding.first_category_id

    def matrix(self, features: Features) -> tf.Tensor:
        """All the columns, in the serving graph."""
        ids = features[IDS][:, self.numbers :]
        table = np.hstack([self.statistics(fold, fold) for fold in self.data.folds])
        statistics = tf.gather(table, ids - self.first_id)
        parts = [
            tf.where(features[MISSING] > 0, np.nan, features[RANKS]),
            tf.cast(ids - self.first_ids, tf.float32),
            tf.reshape(statistics, [tf.shape(ids)[0], len(self.sizes) * table.shape[1]]),
        ]
        width = self.numbers + len(self.sizes) * (1 + table.shape[1])
        return tf.ensure_shape(tf.concat(parts, axis=1), [None, width])

    def statistics(self, fold: int, part: int) -> Floats:
        """A row for each id of a category, from the labels that are in neither of two parts."""
        sums = np.delete(self._sums, [fold, part], axis=0).sum(axis=0)
        totals = self._sums.sum(axis=0)
        prior = totals.sum(axis=0) / (totals[:, 0].sum() or 1)
        shares = (sums + _PRIOR_ROWS * prior) / (sums[:, :1] + _PRIOR_ROWS)
        return np.hstack([totals[:, :1], shares[:, 1:]]).astype(np.float32)

    @functools.cached_property
    def _sums(self) -> Floats:
        """`[parts, ids, 1 + classes]`: the weight of all rows, then of each common class's."""
        data, ids = self.data, int(self.sizes.sum())
        parts, room = int(data.parts.max()) + 1, _MOST_STATISTICS // (ids * len(data.folds) + 1)
        common = np.argsort(-data.prior, kind="stable")[: np.clip(room, 1, _MOST_CLASSES)]
        sums = np.zeros((parts * ids, 1 + len(common)), np.float32)
        for index in data.batches(np.arange(len(data.rows))):
            rows = data.rows.take(index)
            cells = rows.features[IDS][:, self.numbers :] - self.first_id
            cells += ids * data.parts[index, np.newaxis].astype(np.int32)
            for place, share in enumerate([1, *data.objective.targets(rows.labels).T[common]]):
                weights = np.repeat(rows.weights * share, len(self.sizes))
                sums[:, place] += np.bincount(cells.ravel(), weights, len(sums))
        return sums.reshape(parts, ids, 1 + len(common))


class FoldView:
    """The columns of one booster in one fold. A category with many values is target-encoded."""

    def __init__(self, columns: TreeColumns, fold: int, most_values: int) -> None:
        data, numbers = columns.data, columns.numbers
        self._columns, self._features = columns, data.seen_by(fold).features
        # One id of each slot stands for all the values that are not in its vocabulary.
        self._small = np.flatnonzero(columns.sizes - 1 <= most_values)
        self._large = np.flatnonzero(columns.sizes - 1 > most_values)
        parts = range(int(data.parts.max()) + 1)
        self._tables = np.stack([columns.statistics(fold, part) for part in parts])

        width, plain = self._tables.shape[2], np.r_[:numbers, numbers + self._small]
        starts = len(data.encoding.slots) + (self._large * len(data.folds) + fold) * width
        self.places: Indices = np.r_[plain, np.add.outer(starts, np.arange(width)).ravel()]
        """Where each column is in `TreeColumns.matrix`."""
        self.slots: Indices = np.r_[plain, np.repeat(numbers + self._large, width)]
        self.categorical = list(range(numbers, len(plain)))

    def matrix(self, index: Indices) -> Floats:
        columns, data, features = self._columns, self._columns.data, self._features
        ids = features[IDS][index, columns.numbers :]
        statistics = self._tables[
            data.parts[index, np.newaxis], ids[:, self._large] - columns.first_id
        ]
        parts = [
            np.where(features[MISSING][index] > 0, np.nan, features[RANKS][index]),
            (ids - columns.first_ids)[:, self._small],
            statistics.reshape(len(index), len(self._large) * self._tables.shape[2]),
        ]
        return np.hstack(parts, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Boosted:
    forest: Forest
    """The mean of the folds' trees, to be added to the mean of their `starts`."""
    held_out: Floats
    curve: tuple[tuple[int, float], ...]
    gains: Floats
    """For each slot, what its splits took off the training loss."""


def boost(
    columns: TreeColumns, recipe: Recipe, starts: Sequence[LinearModel], progress: Progress
) -> Boosted:
    """Fits a booster in every fold, and stops them all at the round that is best overall.

    One fold's held-out rows are too few to say when to stop, and would bias its score if they
    did. With `starts`, each fold's trees learn the residuals of its linear model.
    """
    data = columns.data

    def begin(fold: int) -> _Fold:
        return _Fold(columns, fold, recipe, starts[fold] if starts else None)

    curve: list[tuple[int, float]] = []
    done, best_round, best_loss = 0, 0, math.inf
    # A core for each fold: LightGBM's own threads gain little on a small table.
    with ThreadPoolExecutor(min(CORES, len(data.folds)), initializer=_silence_lightgbm) as pool:
        folds = list(pool.map(begin, data.folds))
        while done < recipe.rounds and done - best_round < _PATIENCE + done // 10:
            turn = min(_ROUNDS_BETWEEN_CHECKS, recipe.rounds - done)
            scores = np.concatenate(list(pool.map(_Fold.advance, folds, [turn] * len(folds))))
            done, loss = done + turn, data.loss(scores)
            curve.append((done, loss))
            progress(done / recipe.rounds, loss)
            if loss < best_loss:
                best_round, best_loss, best_scores = done, loss, scores
                for fold in folds:
                    fold.mark_best()
    forest = Forest.sum([(fold.forest(), 1 / len(folds)) for fold in folds])
    if not starts:
        forest = dataclasses.replace(forest, bias=forest.bias + data.prior)
    gains = np.sum([fold.gains() for fold in folds], axis=0)
    return Boosted(forest, best_scores, tuple(curve), gains)


def _silence_lightgbm() -> None:
    """LightGBM keeps its verbosity for each thread, and sets it only in making something."""
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()


class _Fold:
    def __init__(
        self, columns: TreeColumns, fold: int, recipe: Recipe, start: LinearModel | None
    ) -> None:
        data, view = columns.data, FoldView(columns, fold, recipe.most_values)
        self._data, self._view, self._best_round = data, view, 0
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
        if data.monotone.any():
            settings |= data.objective.for_monotone_lightgbm
            settings["monotone_constraints"] = data.monotone[view.slots].tolist()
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

    def mark_best(self) -> None:
        # A round in which no split was found is not counted.
        self._best_round = self._booster.current_iteration()

    def forest(self) -> Forest:
        return Forest.of(self._booster, self._best_round, self._view.places.tolist())

    def gains(self) -> Floats:
        gains = self._booster.feature_importance("gain", self._best_round)
        return np.bincount(self._view.slots, gains, len(self._data.encoding.slots)).astype(float)


class _Batches(lightgbm.Sequence):
    """LightGBM keeps a byte for each cell, so the matrix of floats need never exist whole."""

    def __init__(self, view: FoldView, index: Indices, batch_size: int) -> None:
        self._view, self._index, self.batch_size = view, index, batch_size

    def __getitem__(self, rows: Any) -> Floats:
        return self._view.matrix(self._index[rows])

    def __len__(self) -> int:
        return len(self._index)
