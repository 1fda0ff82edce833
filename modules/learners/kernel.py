"""The kernel member: ridge regression on a row's similarity to some hundreds of centres.

It suits what trees do badly: smooth effects, and columns that matter only in combination. Distance
is measured after a linear map, which each fold learns by the marginal likelihood of a Gaussian
process on small batches. The ridge is that process's approximation by a subset of regressors.

No row is stored. A centre is the rounded mean of `LEAST_ROWS` similar rows (microaggregation).
"""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import linalg, optimize

from tidegate.modules.learners.distance import Distance, learn_distance, matern, squared_distances
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.rows import Rows
from tidegate.modules.task import Features
from tidegate.records.encoding import IDS, LEAST_ROWS, MISSING, NUMBERS, RANKS
from tidegate.targets.answers import Floats, Indices
from tidegate.targets.objectives import CrossEntropy, SquaredError
from tidegate.threads import CORES

_FEWEST_ROWS, _MOST_ROWS, _MOST_NUMBERS, _MOST_CLASSES = 100, 15_000, 300, 50
_MOST_WITH_RANKS, _MOST_VALUES, _LEAST_SHARE = 60, 100, 0.005
# Gives ranks about the spread of a scaled number.
_RANK_GAIN = 3.5
_CENTRES, _CENTRES_IN_A_REFIT, _FITS_IN_A_REFIT = 800, 1200, 2
# In standard deviations. Otherwise one value among four zeros could be read from their mean.
_ROUNDING = 1 / 8
_JITTER = 1e-4
_PENALTY_STEP, _MOST_MOVES, _LEAST_GAIN = 4.0, 4, 0.002
# Each fit that runs holds its rows, and a batch of them by centres.
_MOST_AT_ONCE = 4


def suits(data: TrainingRows) -> bool:
    """It cannot keep a feature monotone, and the rows of a centre could be one entity's."""
    slots = data.encoding.slots
    return (
        isinstance(data.objective, SquaredError | CrossEntropy)
        and data.objective.outputs <= _MOST_CLASSES
        and data.encoding.numbers <= _MOST_NUMBERS
        and min(np.count_nonzero(data.rows.weights[data.inside(n)]) for n in data.folds)
        >= _FEWEST_ROWS
        and not any(slot.monotone or slot.by_entity for slot in slots)
        and bool(len(KernelInputs(data).groups))
    )


class KernelInputs:
    """Each number scaled, as a rank and as a missing flag; and a flag for each common category."""

    def __init__(self, data: TrainingRows) -> None:
        encoding, rows = data.encoding, data.rows.take(data.sample(data.inside(0), _MOST_ROWS))
        numbers, ranks = encoding.numbers, rows.features[RANKS]
        is_used = np.ptp(self._plain(rows.features, np.concatenate), axis=0) > 0
        has_between = ((ranks > ranks.min(axis=0)) & (ranks < ranks.max(axis=0))).any(axis=0)
        is_used[numbers : 2 * numbers] &= has_between & (numbers <= _MOST_WITH_RANKS)
        self._used = np.flatnonzero(is_used)

        counts = np.bincount(rows.features[IDS][:, numbers:].ravel(), minlength=encoding.id_count)
        common = np.flatnonzero((counts >= _LEAST_SHARE * len(rows)) & (counts < len(rows)))
        self._ids = np.sort(common[np.argsort(-counts[common], kind="stable")[:_MOST_VALUES]])
        self._slots = np.searchsorted(encoding.first_ids, self._ids, side="right") - 1
        owners = np.r_[self._used, len(is_used) + self._slots]
        self.groups: Indices = np.unique(owners, return_inverse=True)[1]
        """The flags of one category share a scale."""

    def matrix(self, rows: Rows) -> Floats:
        plain = self._plain(rows.features, np.concatenate)[:, self._used]
        return np.hstack([plain, rows.features[IDS][:, self._slots] == self._ids], dtype=np.float32)

    def tensor(self, features: Features) -> tf.Tensor:
        """`matrix`, in the serving graph."""
        plain = tf.gather(self._plain(features, tf.concat), self._used, axis=1)
        flags = tf.equal(tf.gather(features[IDS], self._slots, axis=1), self._ids.astype(np.int32))
        return tf.concat([plain, tf.cast(flags, tf.float32)], axis=1)

    @staticmethod
    def _plain(features: Any, concat: Any) -> Any:
        ranks = (features[RANKS] - 0.5) * _RANK_GAIN
        return concat([features[NUMBERS], ranks, features[MISSING]], axis=1)


class Settings(NamedTuple):
    """What the held-out rows choose."""

    penalty: float
    """As a multiple of the noise that a fold found."""
    scale: float
    bias: Floats
    """These two turn the ridge's predictions into scores."""


@dataclasses.dataclass(frozen=True)
class _Ridge:
    distance: Distance
    centres: Floats
    """After the distance's map."""
    weights: Floats


@dataclasses.dataclass(frozen=True)
class KernelModel:
    """The mean of several ridges, which have as many centres each."""

    inputs: KernelInputs
    ridges: Sequence[_Ridge]
    settings: Settings

    def scores(self, features: Features) -> tf.Tensor:
        """In float64, since a smooth kernel's weights are large and nearly cancel."""

        def stacked(parts: Any) -> Floats:
            return np.array(list(parts), np.float64)

        centres = stacked(each.centres.T for each in self.ridges)
        maps = stacked(each.distance.projection for each in self.ridges)
        smoothness = stacked([[each.distance.smoothness]] for each in self.ridges)
        weights = stacked(each.weights for each in self.ridges) * self.settings.scale
        points = tf.matmul(tf.cast(self.inputs.tensor(features), tf.float64), maps)
        squares = tf.matmul(points, -2 * centres) + (centres**2).sum(axis=1, keepdims=True)
        squares = tf.nn.relu(squares + tf.reduce_sum(tf.square(points), axis=2, keepdims=True))
        found = tf.matmul(matern(squares, smoothness, tf), weights)
        return tf.cast(tf.reduce_mean(found, axis=0) + self.settings.bias, tf.float32)


def fit(
    data: TrainingRows, progress: Progress, settings: Settings | None = None
) -> tuple[KernelModel, Floats]:
    """The model, and the held-out rows' scores. A refit is given the `settings`."""
    inputs, folds = KernelInputs(data), list(data.folds) * (_FITS_IN_A_REFIT if settings else 1)
    fewest = min(np.count_nonzero(data.rows.weights[data.inside(fold)]) for fold in data.folds)
    centres = min(_CENTRES_IN_A_REFIT if settings else _CENTRES, fewest)
    with ThreadPoolExecutor(min(CORES, _MOST_AT_ONCE)) as pool:
        begin = functools.partial(_Fold, data, inputs, centres)
        fits = list(pool.map(begin, folds, range(len(folds))))

        @functools.cache
        def solved(penalty: float) -> tuple[KernelModel, Floats]:
            ridges = list(pool.map(lambda each: each.solved(penalty), fits))
            found = np.concatenate(list(pool.map(_Fold.held_out, fits, ridges)))
            chosen = settings or Settings(penalty, *_calibration(data, found))
            return KernelModel(inputs, ridges, chosen), chosen.scale * found + chosen.bias

        if settings:
            return solved(settings.penalty)
        # Small batches underrate the noise, so the search starts above it.
        best = _PENALTY_STEP
        for factor in (_PENALTY_STEP, 1 / _PENALTY_STEP):
            for _ in range(_MOST_MOVES):
                loss, other = (data.loss(solved(each)[1]) for each in (best, best * factor))
                if other > loss * (1 - _LEAST_GAIN):
                    break
                best *= factor
        progress(1, data.loss(solved(best)[1]))
        return solved(best)


def _calibration(data: TrainingRows, predictions: Floats) -> tuple[float, Floats]:
    """The scale and bias with the least loss. For classes, this is Platt's scaling."""
    rows = data.rows.take(data.held_out)
    targets, weights = data.objective.targets(rows.labels), rows.weights[:, np.newaxis]

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        scores = point[0] * predictions + point[1:]
        by_score = data.objective.gradients(scores, targets) * weights / (weights.sum() or 1)
        return data.loss(scores), np.r_[np.vdot(by_score, predictions), by_score.sum(axis=0)]

    found = optimize.minimize(loss_and_gradient, np.r_[1, data.prior], jac=True, method="L-BFGS-B")
    return float(found.x[0]), found.x[1:]


class _Fold:
    def __init__(
        self, data: TrainingRows, inputs: KernelInputs, centres: int, fold: int, seed: int
    ) -> None:
        random = np.random.default_rng([data.seed, seed])
        inside = data.inside(fold)
        inside = random.permutation(inside[data.rows.weights[inside] > 0])[:_MOST_ROWS]
        rows = data.seen_by(fold).take(inside)
        x, targets = inputs.matrix(rows), data.objective.targets(rows.labels)
        targets = targets - np.average(targets, axis=0, weights=rows.weights)

        self._distance = learn_distance(x, inputs.groups, targets, random)
        projection = self._distance.projection
        self._centres = (
            _centres(x[: LEAST_ROWS * centres], projection, centres, random) @ projection
        )
        self._gram, self._sums = np.zeros((centres, centres)), np.zeros((centres, 1))
        for batch in _batches(np.arange(len(x))):
            roots = np.sqrt(rows.weights[batch, np.newaxis])
            similar = roots * self._similarities(x[batch])
            self._gram += similar.T @ similar
            self._sums = self._sums + similar.T @ (roots * targets[batch])
        exact = self._centres.astype(np.float64)
        self._prior = matern(squared_distances(exact, exact), self._distance.smoothness)
        self._prior += _JITTER * np.eye(centres)
        self._outside = inputs.matrix(data.seen_by(fold).take(data.outside(fold)))

    def solved(self, penalty: float) -> _Ridge:
        system = self._gram + penalty * self._distance.noise * self._prior
        factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factor, self._sums, check_finite=False)
        return _Ridge(self._distance, self._centres, weights)

    def held_out(self, ridge: _Ridge) -> Floats:
        """The similarities are not kept, since they take kilobytes a row."""
        batches = map(self._similarities, _batches(self._outside))
        return np.concatenate([similar @ ridge.weights for similar in batches])

    def _similarities(self, x: Floats) -> Floats:
        squares = squared_distances(x @ self._distance.projection, self._centres)
        return np.asarray(matern(squares, self._distance.smoothness), np.float64)


def _batches(rows: Any, size: int = 2000) -> list[Any]:
    return np.array_split(rows, len(rows) // size + 1)


def _centres(x: Floats, projection: Floats, count: int, random: np.random.Generator) -> Floats:
    """Means of neighbours. A small table has too few, and gets random points near them too."""
    points = x @ projection
    lengths = (points**2).sum(axis=1)
    groups: list[Indices] = []
    # Outliers choose their neighbours first, or they would be left to share a group.
    for row in np.argsort(-((points - points.mean(axis=0)) ** 2).sum(axis=1), kind="stable"):
        if np.isfinite(lengths[row]) and len(groups) < len(x) // LEAST_ROWS:
            distances = lengths - 2 * (points @ points[row])
            groups.append(np.argpartition(distances, LEAST_ROWS - 1)[:LEAST_ROWS].copy())
            lengths[groups[-1]] = np.inf
    means = x[groups].mean(axis=1)
    within = (x[groups] - means[:, np.newaxis]).reshape(-1, x.shape[1]).astype(np.float64)
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    noise = random.normal(size=(count, x.shape[1])) * np.sqrt(variances.clip(0)) @ axes.T
    noise[: len(means)] = 0
    centres = means[np.arange(count) % len(means)] + noise
    return np.asarray(np.round(centres / _ROUNDING) * _ROUNDING, np.float32)
