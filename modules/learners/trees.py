"""Gradient-boosted trees: the columns that they split on, and their fitting in folds."""

import dataclasses
import functools
import math
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np
import tensorflow as tf

from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.forest import Forest
from tidegate.modules.learners.interactions import Interactions
from tidegate.modules.learners.linear import LinearModel
from tidegate.modules.learners.recipes import Recipe
from tidegate.modules.task import Features
from tidegate.records.encoding import IDS, MISSING, RANKS
from tidegate.targets.answers import Floats, Indices
from tidegate.threads import CORES

# Smooths a value's class shares towards the table's, with the weight of this many rows.
_PRIOR_ROWS = 10
_MOST_CLASSES, _MOST_STATISTICS = 8, 2_000_000

_ROUNDS_BETWEEN_CHECKS, _PATIENCE = 5, 20
# So many held-out rows show even a negligible gain. There, a smaller share does not count.
_MANY_HELD_OUT, _LEAST_GAIN = 10_000, 0.002
_CELLS_FOR_BINS = 5_000_000


class TreeColumns:
    """Each slot, each pair of categories, each fold's target encoding of both, and arithmetic.

    A value's statistics are its frequency and its share of each class. If they included a row's own
    label, trees would overfit rare values. So a training row of a fold gets them from that fold's
    other training parts.
    """

    def __init__(self, data: TrainingRows, interactions: Interactions | None = None) -> None:
        self.data, self.numbers = data, data.encoding.numbers
        self.interactions = interactions or Interactions(data, np.zeros(len(data.encoding.slots)))
        own = [slot.size for slot in data.encoding.slots[self.numbers :]]
        self.sizes = np.array([*own, *self.interactions.sizes], np.int32)
        self.first_ids = np.cumsum(self.sizes, dtype=np.int32) - self.sizes
        self._first_id, self._first_pair_id = data.encoding.first_category_id, sum(own)

    def ids(self, features: Any) -> Indices:
        """Of the categories and the pairs, from one range that starts at 0."""
        own = features[IDS][:, self.numbers :] - self._first_id
        return np.hstack([own, self.interactions.ids(features) + self._first_pair_id])

    def matrix(self, features: Features) -> tf.Tensor:
        """All the columns, in the serving graph."""
        ids = features[IDS][:, self.numbers :] - self._first_id
        if len(self.interactions.pair_slots):
            ids = tf.concat([ids, self.interactions.id_tensor(features) + self._first_pair_id], 1)
        table = np.hstack([self.statistics(self.data.left_out(n)) for n in self.data.folds])
        parts = [
            tf.where(features[MISSING] > 0, np.nan, features[RANKS]),
            tf.cast(ids - self.first_ids, tf.float32),
            tf.reshape(tf.gather(table, ids), [tf.shape(ids)[0], len(self.sizes) * table.shape[1]]),
        ]
        if arithmetic := len(self.interactions.number_slots):
            parts.append(self.interactions.number_tensor(features))
        width = self.numbers + len(self.sizes) * (1 + table.shape[1]) + arithmetic
        return tf.ensure_shape(tf.concat(parts, axis=1), [None, width])

    def statistics(self, left_out: Collection[int]) -> Floats:
        """A row for each of `ids`, from the labels that are in none of these parts."""
        sums = np.delete(self._sums, list(left_out), axis=0).sum(axis=0)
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
            cells = self.ids(rows.features) + ids * data.parts[index, np.newaxis].astype(np.int32)
            for place, share in enumerate([1, *data.objective.targets(rows.labels).T[common]]):
                weights = np.repeat(rows.weights * share, len(self.sizes))
                sums[:, place] += np.bincount(cells.ravel(), weights, len(sums))
        return sums.reshape(parts, ids, 1 + len(common))


class FoldView:
    """The columns of one booster in one fold. A category with many values is target-encoded."""

    def __init__(self, columns: TreeColumns, fold: int, recipe: Recipe) -> None:
        data, numbers, slots = columns.data, columns.numbers, len(columns.data.encoding.slots)
        self._columns, self._rows, self._recipe = columns, data.seen_by(fold), recipe
        is_pair = np.arange(len(columns.sizes)) >= slots - numbers
        # One id of each slot stands for all the values that are not in its vocabulary.
        is_small = (columns.sizes - 1 <= recipe.most_values) & ~is_pair
        self._small = np.flatnonzero(is_small)
        self._large = np.flatnonzero(~is_small & (recipe.interactions | ~is_pair))
        parts = range(int(data.parts.max()) + 1)
        self._tables = np.stack([columns.statistics(data.left_out(fold) | {n}) for n in parts])

        width, plain = self._tables.shape[2], np.r_[:numbers, numbers + self._small]
        first = numbers + len(columns.sizes)
        starts = first + (self._large * len(data.folds) + fold) * width
        arithmetic = columns.interactions.number_slots[: None if recipe.interactions else 0]
        last = first + len(columns.sizes) * len(data.folds) * width + np.arange(len(arithmetic))
        self.places: Indices = np.r_[plain, np.add.outer(starts, np.arange(width)).ravel(), last]
        """Where each column is in `TreeColumns.matrix`."""
        owners = np.r_[numbers:slots, columns.interactions.pair_slots]
        self.slots: Indices = np.r_[plain, np.repeat(owners[self._large], width), arithmetic]
        self.categorical = list(range(numbers, len(plain)))

    def matrix(self, index: Indices) -> Floats:
        columns, features = self._columns, self._rows.take(index).features
        ids = columns.ids(features)
        statistics = self._tables[columns.data.parts[index, np.newaxis], ids[:, self._large]]
        parts = [
            np.where(features[MISSING] > 0, np.nan, features[RANKS]),
            (ids - columns.first_ids)[:, self._small],
            statistics.reshape(len(index), len(self._large) * self._tables.shape[2]),
        ]
        if self._recipe.interactions:
            parts.append(columns.interactions.numbers(features))
        return np.hstack(parts, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Boosted:
    forest: Forest
    """The mean of the folds' trees, to be added to the mean of their `starts`."""
    held_out: Floats
    curve: tuple[tuple[int, float], ...]
    rounds: int
    gains: Floats
    """For each slot, what its splits took off the training loss."""


def boost(
    columns: TreeColumns, recipe: Recipe, starts: Sequence[LinearModel], progress: Progress
) -> Boosted:
    """Fits a booster in every fold, and stops them all at the round that is best overall.

    One fold's held-out rows are too few to say when to stop, and would bias its score if they
    did. With `starts`, each fold's trees learn the residuals of its linear model.
    A refit holds nothing out, and takes all the recipe's rounds.
    """
    data = columns.data

    def begin(fold: int) -> _Fold:
        return _Fold(columns, fold, recipe, starts[fold] if starts else None)

    curve: list[tuple[int, float]] = []
    done, best_round, best_loss = 0, 0, math.inf
    gained_at, to_beat = 0, math.inf
    least_gain = _LEAST_GAIN if len(data.folds) == 1 and len(data.held_out) > _MANY_HELD_OUT else 0
    # A core for each fold: LightGBM's own threads gain little on a small table.
    with ThreadPoolExecutor(min(CORES, len(data.folds)), initializer=_silence_lightgbm) as pool:
        folds = list(pool.map(begin, data.folds))
        while done < recipe.rounds and done - gained_at < _PATIENCE + done // 10:
            turn = min(_ROUNDS_BETWEEN_CHECKS, recipe.rounds - done)
            scores = np.concatenate(list(pool.map(_Fold.advance, folds, [turn] * len(folds))))
            done, loss = done + turn, data.loss(scores)
            curve.append((done, loss))
            progress(done / recipe.rounds, loss)
            if loss < to_beat or not data.holds_out:
                gained_at, to_beat = done, loss - least_gain * abs(loss)
            if loss < best_loss or not data.holds_out:
                best_round, best_loss, best_scores = done, loss, scores
                for fold in folds:
                    fold.mark_best()
    forest = Forest.sum([(fold.forest(), 1 / len(folds)) for fold in folds])
    if not starts:
        forest = dataclasses.replace(forest, bias=forest.bias + data.prior)
    gains = np.sum([fold.gains() for fold in folds], axis=0)
    return Boosted(forest, best_scores, tuple(curve), best_round, gains)


def _silence_lightgbm() -> None:
    """LightGBM keeps its verbosity for each thread, and sets it only in making something."""
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()


class _Fold:
    def __init__(
        self, columns: TreeColumns, fold: int, recipe: Recipe, start: LinearModel | None
    ) -> None:
        data, view = columns.data, FoldView(columns, fold, recipe)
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
                data.objective.labels_for_lightgbm(data.rows.labels[index]),
                reference=bins,
                weight=data.rows.weights[index],
                init_score=first.ravel(order="F"),
                categorical_feature=view.categorical,
                params=settings,
            )

        self._booster = lightgbm.Booster(settings, dataset(inside))
        if data.holds_out:
            self._booster.add_valid(dataset(data.outside(fold)), "held out")

    def advance(self, rounds: int) -> Floats:
        """Gives the held-out rows' scores."""
        for _ in range(rounds):
            self._booster.update()
        objective = self._data.objective
        if not self._data.holds_out:
            return np.zeros((0, objective.outputs))
        # A metric of our own is handed the predictions that LightGBM keeps up as it goes.
        [(_, _, means, *_)] = self._booster.eval_valid(lambda means, _: ("means", means, False))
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
