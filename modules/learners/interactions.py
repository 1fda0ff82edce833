"""Columns that would take a tree many splits: arithmetic on numbers, and pairs of categories."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.task import Features
from tidegate.records.encoding import IDS, LEAST_ROWS, MISSING, NUMBERS, RANKS, SCALED_LIMIT
from tidegate.targets.answers import Floats, Indices

_NUMBERS, _CATEGORIES, _MOST_PAIRS = 5, 4, 50_000
_OPERATIONS = 4
# In standard deviations. A scaled number's last bit depends on its place in the batch.
_ROUNDING = 2.0**-12
_NEARLY_ONE, _LARGEST = 0.9999, 1e30
_SENTINEL_KEY = np.iinfo(np.int64).max


class Interactions:
    """Of the strongest slots. `strengths` has a number for each slot, and 0 leaves it out."""

    def __init__(self, data: TrainingRows, strengths: Floats) -> None:
        slots, features = data.encoding.slots, data.rows.features
        order = [n for n in np.argsort(-strengths, kind="stable") if strengths[n] > 0]
        numbers = (
            n
            for n in order
            if slots[n].is_number
            and not (slots[n].monotone or slots[n].is_code)
            and len(np.unique(features[RANKS][:, n])) > 2
        )
        # The rows that have a pair could be those of one entity.
        categories = (n for n in order if not (slots[n].is_number or slots[n].by_entity))
        self._operands, self._pairs = _pairs(numbers, _NUMBERS), _pairs(categories, _CATEGORIES)
        moments = np.array([(slot.centre, slot.spread) for slot in slots])
        self._centres, self._spreads = moments.T[:, self._operands]
        self.number_slots: Indices = np.tile(self._operands[0], _OPERATIONS)
        self.pair_slots: Indices = self._pairs[0]
        """These two give each column's first slot."""

        self._id_count = data.encoding.id_count
        keys, counts = np.unique(self._keys(features[IDS][:, self._pairs]), return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_PAIRS]
        self._known = np.r_[np.sort(keys[common[counts[common] >= LEAST_ROWS]]), _SENTINEL_KEY]
        column = self._known[:-1] // self._id_count**2
        self.sizes: Indices = 1 + np.bincount(column, minlength=len(self.pair_slots))
        """Each pair's number of ids. The first stands for all the rare combinations."""
        self._first_ids = (np.cumsum(self.sizes) - self.sizes).astype(np.int32)

    def numbers(self, features: Any) -> Floats:
        """Sums, differences, products and ratios of the raw values, with NaN where missing."""
        scaled = features[NUMBERS][:, self._operands].astype(np.float64) / SCALED_LIMIT
        scores = SCALED_LIMIT * np.arctanh(scaled.clip(-_NEARLY_ONE, _NEARLY_ONE))
        scores = np.where(features[MISSING][:, self._operands] > 0, np.nan, scores)
        with np.errstate(all="ignore"):
            values = np.hstack(self._arithmetic(np.round(scores / _ROUNDING)))
        return np.asarray(values.clip(-_LARGEST, _LARGEST), np.float32)

    def number_tensor(self, features: Features) -> tf.Tensor:
        scaled, missing = (
            tf.gather(features[n], self._operands, axis=1) for n in (NUMBERS, MISSING)
        )
        scaled = tf.cast(scaled, tf.float64) / SCALED_LIMIT
        scores = SCALED_LIMIT * tf.atanh(tf.clip_by_value(scaled, -_NEARLY_ONE, _NEARLY_ONE))
        scores = tf.where(missing > 0, np.float64(np.nan), scores)
        values = tf.concat(self._arithmetic(tf.round(scores / _ROUNDING)), axis=1)
        return tf.cast(tf.clip_by_value(values, -_LARGEST, _LARGEST), tf.float32)

    def ids(self, features: Any) -> Indices:
        """An id for each pair, from one range that starts at 0."""
        keys = self._keys(features[IDS][:, self._pairs])
        places = np.searchsorted(self._known, keys)
        known = places + np.arange(1, len(self.sizes) + 1)
        return np.where(self._known[places] == keys, known, self._first_ids).astype(np.int32)

    def id_tensor(self, features: Features) -> tf.Tensor:
        keys = self._keys(tf.cast(tf.gather(features[IDS], self._pairs, axis=1), tf.int64))
        known = tf.constant(self._known)
        places = tf.searchsorted(known[tf.newaxis], tf.reshape(keys, [1, -1]))
        places = tf.reshape(places, tf.shape(keys))
        ids = places + np.arange(1, len(self.sizes) + 1, dtype=np.int32)
        return tf.where(tf.equal(tf.gather(known, places), keys), ids, self._first_ids)

    def _arithmetic(self, rounded_scores: Any) -> list[Any]:
        raw = rounded_scores * (_ROUNDING * self._spreads) + self._centres
        left, right = raw[:, 0], raw[:, 1]
        return [left + right, left - right, left * right, left / right]

    def _keys(self, ids: Any) -> Any:
        """From `[rows, 2, pairs]` ids."""
        columns = np.arange(len(self.pair_slots), dtype=np.int64) * self._id_count
        return (ids[:, 0] + columns) * self._id_count + ids[:, 1]


def _pairs(slots: Any, most: int) -> Indices:
    """`[2, pairs]`."""
    pairs = itertools.combinations(itertools.islice(slots, most), 2)
    return np.array(list(pairs), np.int32).reshape(-1, 2).T
