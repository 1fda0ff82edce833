"""The linear member: a curve for each number, and a weight for each value of each column.

One penalty is chosen on the held-out rows. Each column then gets its own, by MacKay's evidence
updates (Neural Computation, 1992), which shrink noise columns to near 0 and strong ones less.
"""

import copy
import dataclasses
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

from tidegate.columns.graph import exactly
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.solver import DesignMatrix, LinearProblem
from tidegate.modules.rows import Rows
from tidegate.modules.task import Features
from tidegate.records.encoding import IDS, MISSING, NUMBERS, RANKS
from tidegate.targets.answers import Floats, Indices
from tidegate.threads import CORES

_CONSTANT, _SCALED, _MISSING_FLAG, _RAMP, _NUMBER_ID, _CATEGORY_ID = range(6)
# The initial factor on the penalty, for each kind of input.
_PENALTY_FACTORS = np.array([1e-6, 1, 1, 2, 4, 0.25])
_PENALTIES, _UPDATES = 300 / 4.0 ** np.arange(8), 3
_TOLERANCE, _PIN = 1e-5, 1e12
_MOST_RAMPS, _RAMPS_IN_ALL = 8, 400
_MOST_ID_WEIGHTS, _MOST_CELLS = 400_000, 12_000_000


class LinearInputs:
    """The inputs: a constant; each number scaled, as a missing flag and as ramps; and the ids."""

    def __init__(self, data: TrainingRows) -> None:
        encoding = data.encoding
        self._numbers = encoding.numbers
        self._ramps = int(np.clip(_RAMPS_IN_ALL // max(1, encoding.numbers), 2, _MOST_RAMPS))
        kinds = np.repeat([_SCALED, _MISSING_FLAG, *[_RAMP] * self._ramps], encoding.numbers)
        cells = len(kinds) + len(encoding.slots) + data.objective.outputs
        self.sample = data.sample(np.arange(len(data.rows)), _MOST_CELLS // cells)
        """A sample of the rows, which is enough for so few weights."""
        rows = data.rows.take(self.sample)

        plain = self._plain(rows)
        # The ramps of a column with two values would be so many copies of it.
        ranks = rows.features[RANKS]
        has_between = ((ranks > ranks.min(axis=0)) & (ranks < ranks.max(axis=0))).any(axis=0)
        is_copy = (kinds == _RAMP) & ~np.tile(has_between, 2 + self._ramps)
        self._used = np.flatnonzero((np.ptp(plain, axis=0) > 0) & ~is_copy)
        self._centre = plain.mean(axis=0)[self._used]

        sizes = np.array([slot.size for slot in encoding.slots])
        # A weight for each of a number's values would not keep their order.
        self._slots = np.flatnonzero((sizes > 1) & (data.monotone == 0))
        slot_of_id = np.repeat(np.arange(len(sizes)), sizes)
        ids, self._place_of_id = _common_ids(data, rows, slot_of_id)
        id_kinds = np.where(slot_of_id[ids] < encoding.numbers, _NUMBER_ID, _CATEGORY_ID)
        self._dense = 1 + len(self._used)
        self.kinds: Indices = np.r_[_CONSTANT, kinds[self._used], id_kinds]
        slots = np.r_[0, self._used % max(1, encoding.numbers), slot_of_id[ids]]
        self.groups: Indices = np.unique(self.kinds * len(sizes) + slots, return_inverse=True)[1]
        """Inputs of one kind and one column share a penalty."""
        self.signs: Indices = data.monotone[slots] * np.isin(self.kinds, (_SCALED, _RAMP))
        """The sign that each input's weight must have, or 0 if it is free."""

    def matrix(self, rows: Rows) -> DesignMatrix:
        dense = np.insert(self._plain(rows)[:, self._used] - self._centre, 0, 1, axis=1)
        places = self._place_of_id[rows.features[IDS][:, self._slots]]
        starts = np.arange(len(rows) + 1) * len(self._slots)
        shape = len(rows), len(self.kinds) - self._dense
        ones = np.ones(places.size, np.float32)
        return DesignMatrix(dense, sparse.csr_matrix((ones, places.ravel(), starts), shape))

    def times(self, features: Features, weights: Floats) -> tf.Tensor:
        """The product of `matrix` and the weights, in the serving graph."""
        starts = np.arange(self._ramps, dtype=np.float32)[:, np.newaxis]
        ramps = tf.clip_by_value(features[RANKS][:, tf.newaxis] * self._ramps - starts, 0, 1)
        ramps = tf.reshape(ramps, [tf.shape(ramps)[0], self._ramps * self._numbers])
        plain = tf.concat([features[NUMBERS], features[MISSING], ramps], axis=1)
        dense = tf.gather(plain, self._used, axis=1) - self._centre
        places = tf.gather(self._place_of_id, tf.gather(features[IDS], self._slots, axis=1))
        of_ids = tf.reduce_sum(tf.gather(weights[self._dense :], places), axis=1)
        operands = dense, weights[1 : self._dense]
        of_dense = exactly(tf.matmul, *operands) if self.signs.any() else tf.matmul(*operands)
        return of_dense + of_ids + weights[0]

    def _plain(self, rows: Rows) -> Floats:
        ranks = rows.features[RANKS] * self._ramps
        ramps = (np.clip(ranks - start, 0, 1) for start in range(self._ramps))
        return np.hstack([rows.features[NUMBERS], rows.features[MISSING], *ramps])


@dataclasses.dataclass(frozen=True)
class LinearModel:
    inputs: LinearInputs
    weights: Floats
    fold: int = 0

    @classmethod
    def sum(cls, weighted: Sequence[tuple["LinearModel", float]]) -> "LinearModel":
        weights = np.sum([model.weights * weight for model, weight in weighted], axis=0)
        return cls(weighted[0][0].inputs, weights.astype(np.float32))

    def of_rows(self, data: TrainingRows, index: Indices) -> Floats:
        rows = data.seen_by(self.fold)
        matrices = (self.inputs.matrix(rows.take(batch)) for batch in data.batches(index))
        return np.concatenate([self.weights[:0], *(matrix @ self.weights for matrix in matrices)])

    def scores(self, features: Features) -> tf.Tensor:
        return self.inputs.times(features, self.weights)


class Prior(NamedTuple):
    """What the held-out rows choose."""

    penalty: float
    noise: float


def fit(
    data: TrainingRows, progress: Progress, prior: Prior | None = None
) -> tuple[list[LinearModel], Floats, Prior]:
    """A model for each fold, the held-out rows' scores, and the prior if none was given."""
    inputs = LinearInputs(data)
    folds = [_Fold(data, inputs, fold) for fold in data.folds]
    with ThreadPoolExecutor(CORES) as pool:

        def solved(penalty: float) -> list[_Fold]:
            penalties = penalty * _PENALTY_FACTORS[inputs.kinds]
            return list(pool.map(_Fold.solved, folds, repeat(penalties)))

        if prior:
            folds = solved(prior.penalty)
        else:
            best_loss = math.inf
            for done, penalty in enumerate(_PENALTIES, 1):
                tried = solved(penalty)
                loss = sum(fold.held_out_loss() for fold in tried) / len(folds)
                if prior and loss >= best_loss:
                    break
                folds, best_loss, prior = tried, loss, Prior(penalty, data.objective.noise(loss))
                progress(done / (len(_PENALTIES) + _UPDATES), loss)
        assert prior
        for _ in range(_UPDATES):
            own = (fold.group_penalties(prior.noise) for fold in folds)
            folds = list(pool.map(_Fold.solved, folds, own))
    models = [LinearModel(inputs, fold.weights, n) for n, fold in enumerate(folds)]
    scores = (models[fold].of_rows(data, data.outside(fold)) for fold in data.folds)
    return models, np.concatenate(list(scores)), prior


class _Fold:
    def __init__(self, data: TrainingRows, inputs: LinearInputs, fold: int) -> None:
        def problem(index: Indices) -> LinearProblem:
            rows = data.seen_by(fold).take(index)
            prior = data.prior.astype(np.float32)
            return LinearProblem(inputs.matrix(rows), rows, data.objective, prior)

        is_inside = np.isin(inputs.sample, data.inside(fold))
        self._inputs, self._penalties = inputs, _PENALTY_FACTORS[inputs.kinds]
        self._problem = problem(inputs.sample[is_inside])
        self._held_out = problem(inputs.sample[~is_inside])
        self._weights = np.zeros((len(inputs.kinds), data.objective.outputs), np.float32)

    @property
    def weights(self) -> Floats:
        """The constant's weight includes the prior."""
        return np.vstack([self._weights[0] + self._problem.prior, self._weights[1:]])

    def solved(self, penalties: Floats) -> "_Fold":
        """A copy with the best weights under these penalties, found from the present ones."""
        fold = copy.copy(self)
        signs, pinned = self._inputs.signs, np.zeros(len(penalties), bool)
        weights = self._problem.solve(penalties, self._weights, _TOLERANCE)
        # An active set: weights of the wrong sign are held at 0 while the others are fitted again.
        while (wrong := signs * weights[:, 0] < 0).any():
            pinned |= wrong
            weights[pinned] = 0
            weights = self._problem.solve(np.where(pinned, _PIN, penalties), weights, _TOLERANCE)
            weights[pinned] = 0
        fold._weights = weights
        fold._penalties = penalties
        return fold

    def group_penalties(self, noise: float) -> Floats:
        """MacKay's update: a group's effective number of weights over their sum of squares."""
        kinds, groups = self._inputs.kinds, self._inputs.groups
        hessians = self._problem.hessians(self._problem.scores(self._weights))
        determined = (hessians / (hessians + self._penalties[:, np.newaxis])).sum(axis=1)
        squares = (self._weights**2).sum(axis=1) / noise
        # Each group gets one more weight, of the size that is usual for its kind.
        usual = (np.bincount(kinds, squares)[kinds] + 2 / self._penalties) / (
            np.bincount(kinds, determined)[kinds] + 2
        )
        own = (np.bincount(groups, determined)[groups] + 1) / (
            np.bincount(groups, squares)[groups] + usual
        )
        return np.where(kinds == _CONSTANT, self._penalties, own)

    def held_out_loss(self) -> float:
        loss = self._held_out.loss(self._held_out.scores(self._weights))
        return loss / float(self._held_out.rows.weights.sum() or 1)


def _common_ids(data: TrainingRows, rows: Rows, slot_of_id: Indices) -> tuple[Indices, Indices]:
    """The ids that get weights, and each id's place among them. The rest count as unknown."""
    counts = np.bincount(rows.features[IDS].ravel(), minlength=len(slot_of_id))
    common = np.argsort(-counts, kind="stable")[: _MOST_ID_WEIGHTS // data.objective.outputs]
    substitute = np.array(data.encoding.first_ids)[slot_of_id]
    substitute[common] = common
    ids, places = np.unique(substitute, return_inverse=True)
    return ids, places.astype(np.int32)
