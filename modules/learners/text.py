"""The text model: a linear model on TF-IDF, with its penalty search and its serving graph.

It reads the other columns too. Otherwise the terms' weights would repeat what those columns already
explain, and their effects would act as noise.
"""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
import tensorflow as tf
from scipy import optimize, sparse

from tidegate.modules.features.terms import HASH_BITS, KINDS, TERMS, WORDS
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.solver import DesignMatrix, LinearProblem
from tidegate.modules.rows import Rows
from tidegate.modules.task import Features
from tidegate.records.dataset import ENTITY
from tidegate.records.encoding import IDS, LEAST_ROWS, NUMBERS, RANKS, Encoding
from tidegate.targets.answers import Floats, Indices
from tidegate.threads import CORES

_SENTINEL_TERM = np.iinfo(np.int64).max

# These bound the export, at some 12 MB.
_MOST_TERMS, _MOST_WEIGHTS, _MOST_ID_WEIGHTS = 300_000, 2_000_000, 400_000
_CONSTANT_PENALTY, _NUMBER_PENALTY = 1e-3, 4.0
# Smooths a term's mean label towards the table's, with the weight of this many rows.
_PRIOR_ROWS = 2
# The relevance of a term that says nothing of the label, as a share of the mean.
_LEAST_RELEVANCE = 0.3

_MOST_MOVES, _LEAST_GAIN = 5, 0.001
_SCALE_BOUNDS = (0.5, 3.0)
# Each fit that runs holds a copy of most of the matrix.
_MOST_AT_ONCE = 4
_ROWS_AT_ONCE = 2000

PLACE = "place"
"""Among the features: how many rows came before this one."""

MOST_ENTRIES = 30_000_000
_ENTRIES_A_SLOT = 3
_THINNING = 0.8


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """TF-IDF with sublinear term frequency.

    Each bag of a row is scaled to length 1. It uses no labels, so all folds share it.
    """

    terms: Indices
    """Ascending. The last is a sentinel, so that every search gives a valid index."""
    idf: Floats
    bags: int

    @classmethod
    def of(cls, counts: sparse.csr_matrix, most: int) -> "Vocabulary":
        """The terms that most rows have."""
        terms, texts = np.unique(counts.indices, return_counts=True)
        common = np.flatnonzero(texts >= LEAST_ROWS)
        kept = np.sort(common[np.argsort(-texts[common], kind="stable")[:most]])
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + texts[kept]))
        return cls(
            np.append(terms[kept].astype(np.int64), _SENTINEL_TERM),
            np.append(idf, 0).astype(np.float32),
            counts.shape[1] >> HASH_BITS,
        )

    def __len__(self) -> int:
        return len(self.terms)

    def matrix(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """A column for each of `terms`."""
        places = pd.Index(self.terms).get_indexer(counts.indices)
        known = np.flatnonzero(places >= 0)
        places, offsets = places[known], np.searchsorted(known, counts.indptr)
        values = (1 + np.log(counts.data[known], dtype=np.float32)) * self.idf[places]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(offsets))
        bags = rows * self.bags + (self.terms[places] >> HASH_BITS)
        values /= np.sqrt(np.bincount(bags, values**2))[bags]
        return sparse.csr_matrix((values, places, offsets), (counts.shape[0], len(self)))

    def times(self, counts: tf.SparseTensor, weights: Floats) -> tf.Tensor:
        """The product of `matrix` and the weights, in the serving graph."""
        terms, vocabulary = counts.indices[:, 1], tf.constant(self.terms)
        places = tf.searchsorted(vocabulary[tf.newaxis], terms[tf.newaxis], out_type=tf.int64)[0]
        known = tf.where(tf.equal(tf.gather(vocabulary, places), terms))[:, 0]
        rows, terms, places, times = (
            tf.gather(each, known) for each in (counts.indices[:, 0], terms, places, counts.values)
        )
        values = (1 + tf.math.log(tf.cast(times, tf.float32))) * tf.gather(self.idf, places)
        bags, size = rows * self.bags + terms // (1 << HASH_BITS), counts.dense_shape[0]
        lengths = tf.sqrt(tf.math.unsorted_segment_sum(values**2, bags, size * self.bags))
        values /= tf.gather(lengths, bags)
        matrix = tf.SparseTensor(tf.stack([rows, places], axis=1), values, [size, len(self)])
        product = tf.sparse.sparse_dense_matmul(matrix, weights)
        return tf.ensure_shape(product, [None, weights.shape[1]])


class Penalties(NamedTuple):
    terms: float
    columns: float


Settings = tuple[Penalties, float]
"""What held-out rows choose: the penalties, and a factor on the weights."""


class TextInputs:
    """The terms; then a constant, each number scaled and as a rank, and the common ids."""

    def __init__(self, data: TrainingRows) -> None:
        features, outputs = data.rows.features, data.objective.outputs
        self.vocabulary = Vocabulary.of(features[TERMS], min(_MOST_TERMS, _MOST_WEIGHTS // outputs))
        self.terms, self._numbers = len(self.vocabulary), 2 * data.encoding.numbers
        counts = np.bincount(features[IDS].ravel(), minlength=data.encoding.id_count)
        # An id that every row has would be one more constant.
        counts[counts == len(data.rows)] = 0
        # Monotone numbers are left out, since other models would read them through this one.
        is_free = data.monotone == 0
        counts *= np.repeat(is_free, [slot.size for slot in data.encoding.slots])
        self._is_read = is_free[: data.encoding.numbers]
        most = min(np.count_nonzero(counts), _MOST_ID_WEIGHTS // outputs)
        self._ids: Indices = np.sort(np.argsort(-counts, kind="stable")[:most])
        self._id_count = data.encoding.id_count

    def matrix(self, rows: Rows) -> sparse.csr_matrix:
        ids = rows.features[IDS]
        offsets, ones = np.arange(len(rows) + 1) * ids.shape[1], np.ones(ids.size, np.float32)
        one_hot = sparse.csr_matrix((ones, ids.ravel(), offsets), (len(rows), self._id_count))
        parts = [
            self.vocabulary.matrix(rows.features[TERMS]),
            np.ones((len(rows), 1), np.float32),
            rows.features[NUMBERS] * self._is_read,
            _centred(rows.features[RANKS]) * self._is_read,
            one_hot[:, self._ids],
        ]
        return sparse.hstack(list(map(sparse.csr_matrix, parts)), "csr")

    def times(self, features: Features, weights: Floats) -> tuple[tf.Tensor, tf.Tensor]:
        """The product of `matrix` and the weights in the serving graph: the terms', the rest's."""
        ends = np.cumsum([self.terms, 1, self._numbers])
        of_terms, constant, of_numbers, of_common = np.split(weights, ends)
        place_of_id = np.zeros(self._id_count, np.int32)
        place_of_id[self._ids] = 1 + np.arange(len(self._ids))
        of_ids = tf.gather(
            np.pad(of_common, [(1, 0), (0, 0)]), tf.gather(place_of_id, features[IDS])
        )
        numbers = tf.concat([features[NUMBERS], _centred(features[RANKS])], axis=1)
        rest = constant + tf.matmul(numbers, of_numbers) + tf.reduce_sum(of_ids, axis=1)
        return self.vocabulary.times(features[TERMS], of_terms), rest

    def penalties(self, chosen: Penalties, relevance: Floats) -> Floats:
        of_numbers = np.full(self._numbers, _NUMBER_PENALTY * chosen.columns)
        of_ids = np.full(len(self._ids), chosen.columns)
        return np.r_[chosen.terms / relevance, _CONSTANT_PENALTY, of_numbers, of_ids]

    def relevance(self, problem: LinearProblem) -> Floats:
        """How far the mean label of the rows that have each term is from that of all rows.

        A term's penalty is divided by its relevance. The idea is that of naive Bayes features (Wang
        and Manning, 2012), and it works for regression too.
        """
        objective = problem.objective
        targets = np.insert(objective.targets(problem.rows.labels), 0, 1, axis=1)
        sums = problem.sums(targets, power=0)[: self.terms]
        overall = objective.means(problem.prior[np.newaxis])
        means = (sums[:, 1:] + _PRIOR_ROWS * overall) / (sums[:, :1] + _PRIOR_ROWS)
        shifts = objective.scores(means) - problem.prior
        distances = shifts.std(axis=1) if objective.outputs > 1 else abs(shifts[:, 0])
        relevance = distances + _LEAST_RELEVANCE * (distances.mean() or 1)
        # Scaled so that a penalty means about the same for any table.
        squares = problem.sums(targets[:, :1], power=2)[: self.terms, 0]
        return np.asarray(relevance * (1 + len(targets)) / (1 + squares @ relevance))


@dataclasses.dataclass(frozen=True)
class TextModel:
    inputs: TextInputs
    weights: Floats
    prior: Floats
    mean_terms: Floats
    """The mean TF-IDF row. Subtracting it keeps the terms' part comparable between fits."""

    def of_matrix(self, matrix: sparse.csr_matrix) -> tuple[Floats, Floats]:
        """The scores, and the part of them that the terms make."""
        of_terms = self.weights * (np.arange(len(self.weights)) < self.inputs.terms)[:, np.newaxis]
        return self.prior + matrix @ self.weights, matrix @ of_terms - self._mean_of_terms

    def of_features(self, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """The same, in the serving graph."""
        of_terms, rest = self.inputs.times(features, self.weights)
        return of_terms + rest + self.prior, of_terms - self._mean_of_terms

    @property
    def _mean_of_terms(self) -> Floats:
        return self.mean_terms @ self.weights[: self.inputs.terms]


def _centred(ranks: Floats) -> Floats:
    """With about the spread of a scaled number."""
    return (ranks - 0.5) * 3.5


_FIRST = Penalties(terms=1.0, columns=4.0)
_FACTORS = Penalties(terms=3.0, columns=5.0)


class FactoredMatrix(DesignMatrix):
    """A product, in which `expansion` holds the terms of a text that repeats only once.

    Each entry of the product has one summand, so its powers are the product of the factors' powers.
    """

    def __init__(self, rows: sparse.csr_matrix, expansion: sparse.csr_matrix) -> None:
        super().__init__(rows)
        self._expansion = DesignMatrix(expansion)

    def __matmul__(self, weights: Floats) -> Floats:
        return super().__matmul__(self._expansion @ weights)

    def column_sums(self, of_rows: Floats, power: int = 1) -> Floats:
        return self._expansion.column_sums(super().column_sums(of_rows, power), power)


def factors(
    matrix: sparse.csr_matrix, vocabulary: Vocabulary
) -> tuple[sparse.csr_matrix, sparse.csr_matrix] | None:
    """Those of a `FactoredMatrix`. None unless some feature's texts mostly repeat."""
    firsts = np.arange(0, vocabulary.bags + 1, len(KINDS)) << HASH_BITS
    edges = [*np.searchsorted(vocabulary.terms, firsts), matrix.shape[1]]
    size, random, copies = matrix.shape[0], np.random.default_rng(0), {}
    for start, stop in itertools.pairwise(edges[:-1]):
        # Rows with equal terms have equal projections.
        direction = np.pad(random.random(stop - start), (start, matrix.shape[1] - stop))
        _, first, copy_of = np.unique(matrix @ direction, return_index=True, return_inverse=True)
        if start < stop and len(first) <= size / 2:
            copies[start, stop] = first, copy_of
    if not copies:
        return None
    rows, expansions = [], []
    for start, stop in itertools.pairwise(edges):
        if (start, stop) in copies:
            first, copy_of = copies[start, stop]
            rows.append(sparse.csr_matrix((np.ones(size), copy_of, np.arange(size + 1))))
            expansions.append(matrix[first, start:stop])
        elif start < stop:
            rows.append(matrix[:, start:stop])
            expansions.append(sparse.identity(stop - start))
    return sparse.hstack(rows, "csr", np.float32), sparse.block_diag(expansions, "csr", np.float32)


class TextFitter:
    """Chooses the penalties once, then fits the model on any subset of the parts."""

    def __init__(self, data: TrainingRows, settings: Settings | None = None) -> None:
        self.data, self.inputs = data, TextInputs(data)
        self._rows = without_terms(data.rows)
        offsets = range(0, len(data.rows), _ROWS_AT_ONCE)
        batches = (data.rows.take(slice(start, start + _ROWS_AT_ONCE)) for start in offsets)
        self.matrix = sparse.vstack(list(map(self.inputs.matrix, batches)), "csr")
        self._factors = factors(self.matrix, self.inputs.vocabulary)
        mean_row = self.matrix.T @ np.full(len(data.rows), 1 / len(data.rows), np.float32)
        zeros = np.zeros((self.matrix.shape[1], data.objective.outputs), np.float32)
        prior = data.prior.astype(np.float32)
        self._initial = TextModel(self.inputs, zeros, prior, mean_row[: self.inputs.terms])
        self.settings = settings or self._search()

    def without(self, parts: Collection[int], starts: Sequence[TextModel] = ()) -> TextModel:
        """Fits without these parts. `starts` are warm starts, which must also exclude them."""
        problem = self._problem(~np.isin(self.data.parts, list(parts)))
        chosen, scale = self.settings
        penalties = self.inputs.penalties(chosen, self.inputs.relevance(problem))
        start = np.mean([model.weights for model in starts or [self._initial]], axis=0) / scale
        weights = problem.solve(penalties, start) * scale
        return dataclasses.replace(self._initial, weights=weights)

    def each_without(
        self, parts: Iterable[Collection[int]], starts: Iterable[Sequence[TextModel]]
    ) -> list[TextModel]:
        with ThreadPoolExecutor(min(CORES, _MOST_AT_ONCE)) as pool:
            return list(pool.map(self.without, parts, starts))

    def _problem(self, is_chosen: npt.NDArray[np.bool_]) -> LinearProblem:
        (chosen,) = np.nonzero(is_chosen)
        rows, objective = self._rows.take(chosen), self.data.objective
        if self._factors:
            matrix: DesignMatrix = FactoredMatrix(self._factors[0][chosen], self._factors[1])
        else:
            matrix = DesignMatrix(self.matrix[chosen])
        return LinearProblem(matrix, rows, objective, self._initial.prior)

    def _search(self) -> Settings:
        """A coordinate search of the two penalties, by held-out loss.

        The penalty that ranks best makes a model underconfident, so each is scored with the best
        factor on its weights.
        """
        is_held_out = self.data.parts < max(1, 0.4 * (self.data.parts.max() + 1))
        problem, held_out = self._problem(~is_held_out), self._problem(is_held_out)
        relevance, latest = self.inputs.relevance(problem), [self._initial.weights]

        @functools.cache
        def scored(moves: tuple[int, ...]) -> tuple[float, float]:
            penalties = self.inputs.penalties(_penalties_after(moves), relevance)
            latest[0] = problem.solve(penalties, latest[0])
            return _best_scale(held_out, held_out.matrix @ latest[0])

        best = (0, 0)
        for move in ((-1, 0), (1, 0), (0, 1), (0, -1)):
            for _ in range(_MOST_MOVES):
                tried = (best[0] + move[0], best[1] + move[1])
                if scored(best)[0] * (1 - _LEAST_GAIN) <= scored(tried)[0]:
                    break
                best = tried
        return _penalties_after(best), scored(best)[1]


def _penalties_after(moves: Sequence[int]) -> Penalties:
    steps = zip(_FIRST, _FACTORS, moves, strict=True)
    return Penalties(*(first * factor**count for first, factor, count in steps))


def _best_scale(held_out: LinearProblem, product: Floats) -> tuple[float, float]:
    """The least loss, and the factor that gives it."""
    found = optimize.minimize_scalar(
        lambda scale: held_out.loss(held_out.prior + scale * product),
        bounds=_SCALE_BOUNDS,
        method="bounded",
        options={"xatol": 0.01},
    )
    return float(found.fun), float(found.x)


def read_with_terms(
    batches: Iterable[Rows], share: float, most: int = MOST_ENTRIES
) -> tuple[Rows, float]:
    """At most `share` of the rows, and the share that it came to.

    Past `most` entries the runs of characters go first, since more rows teach more than they do.
    """
    kept: list[Rows] = []
    has_runs, seen, entries = True, 0, 0
    for batch in batches:
        places = np.arange(seen, seen := seen + len(batch))
        placed = dataclasses.replace(batch, features={**batch.features, PLACE: places})
        kept.append(_thinned(placed, share, has_runs))
        entries += _entries(kept[-1])
        while entries > most:
            has_runs, share = False, share if has_runs else share * _THINNING
            for index, rows in enumerate(kept):
                kept[index] = _thinned(rows, share, has_runs)
            entries = sum(map(_entries, kept))
    return _joined(kept), share


def drop_terms_of_few_entities(rows: Rows, encoding: Encoding) -> None:
    """A text that repeats in one entity's rows would make its terms look common."""
    terms: sparse.csr_matrix = rows.features[TERMS]
    by_entity = np.repeat([each.by_entity for each in encoding.slots if each.has_words], len(KINDS))
    (places,) = np.nonzero(by_entity[terms.indices >> HASH_BITS])
    entities = pd.Series(np.repeat(rows.features[ENTITY], np.diff(terms.indptr))[places])
    holders = entities.groupby(terms.indices[places]).transform("nunique").to_numpy()
    terms.data[places[holders < LEAST_ROWS]] = 0
    terms.eliminate_zeros()


def _entries(rows: Rows) -> int:
    terms: sparse.csr_matrix = rows.features[TERMS]
    return int(terms.nnz + _ENTRIES_A_SLOT * rows.features[IDS].size)


def _thinned(rows: Rows, share: float, has_runs: bool) -> Rows:
    """The rows of a smaller share are among those of a larger one."""
    # Multiples of the golden ratio spread evenly, and follow no period that the data may have.
    rows = rows.take(rows.features[PLACE] * (5**0.5 - 1) / 2 % 1 < share)
    if not has_runs:
        terms: sparse.csr_matrix = rows.features[TERMS]
        terms.data[(terms.indices >> HASH_BITS) % len(KINDS) != KINDS.index(WORDS)] = 0
        terms.eliminate_zeros()
    return rows


def _joined(batches: Sequence[Rows]) -> Rows:
    terms = sparse.vstack([rows.features[TERMS] for rows in batches], "csr")
    rows = Rows.concat(map(without_terms, batches))
    return dataclasses.replace(rows, features={**rows.features, TERMS: terms})


def without_terms(rows: Rows) -> Rows:
    features = {name: matrix for name, matrix in rows.features.items() if name != TERMS}
    return dataclasses.replace(rows, features=features)
