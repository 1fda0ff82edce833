"""The columns that trees split on: numbers, categories, and statistics of the categories.

A value's statistics are how often it comes, and how often with each class. If a row's own label
were among them, trees would trust rare values blindly. So a row that a fold learns from gets them
from the other parts that the fold learns from.
"""

import functools

import numpy as np
import tensorflow as tf

from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.modules.tables.encoding import IDS, MISSING, RANKS
from tidegate.modules.task import Features
from tidegate.targets.objectives import Floats, Indices

# A value's shares of the classes start from so many rows' worth of the whole table's.
_PRIOR_ROWS = 10
_MOST_CLASSES, _MOST_STATISTICS = 8, 2_000_000


class Columns:
    """A column for each slot, and then for each category the statistics of each fold."""

    def __init__(self, data: TrainingRows) -> None:
        self.data, encoding = data, data.encoding
        self.numbers = encoding.numbers
        self.sizes = np.array([slot.size for slot in encoding.slots[self.numbers :]], np.int32)
        self.first_ids = np.array(encoding.first_ids[self.numbers :], np.int32)
        self.first_id = encoding.id_count - int(self.sizes.sum())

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


class View:
    """What one booster sees in one fold. A category with many values shows its statistics."""

    def __init__(self, columns: Columns, fold: int, most_values: int) -> None:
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
        """Where each column is in `Columns.matrix`."""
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
