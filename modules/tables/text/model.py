"""The linear model of a table with text: its inputs, its penalties, and its serving graph.

It reads the other columns too. Otherwise the words would spend their weights on saying again what
those already say, and whatever those explain would be noise to them.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import sparse

from tidegate.modules.tables.blend.training_rows import TrainingRows
from tidegate.modules.tables.encoding import IDS, NUMBERS, RANKS
from tidegate.modules.tables.row_cache import Rows
from tidegate.modules.tables.text.solver import Problem
from tidegate.modules.tables.text.terms import TERMS
from tidegate.modules.tables.text.tfidf import Vocabulary
from tidegate.modules.task import Features
from tidegate.targets.objectives import Floats, Indices

# These bound the export, at some 12 MB.
_MOST_TERMS, _MOST_WEIGHTS, _MOST_ID_WEIGHTS = 300_000, 2_000_000, 400_000
_FOR_THE_CONSTANT, _FOR_A_NUMBER = 1e-3, 4.0
# A term's mean label starts from so many rows' worth of the table's.
_PRIOR_ROWS = 2
# The relevance of a term that says nothing of the label, as a share of the mean.
_LEAST_RELEVANCE = 0.3


class Penalties(NamedTuple):
    terms: float
    columns: float


class Inputs:
    """The terms; then a constant, each number scaled and as a rank, and the common ids."""

    def __init__(self, data: TrainingRows) -> None:
        features, outputs = data.rows.features, data.objective.outputs
        self.vocabulary = Vocabulary.of(features[TERMS], min(_MOST_TERMS, _MOST_WEIGHTS // outputs))
        self.terms, self._numbers = len(self.vocabulary), 2 * data.encoding.numbers
        counts = np.bincount(features[IDS].ravel(), minlength=data.encoding.id_count)
        # An id that every row has would be one more constant.
        counts[counts == len(data.rows)] = 0
        most = min(np.count_nonzero(counts), _MOST_ID_WEIGHTS // outputs)
        self._ids: Indices = np.sort(np.argsort(-counts, kind="stable")[:most])
        self._id_count = data.encoding.id_count

    def matrix(self, rows: Rows) -> sparse.csr_matrix:
        ids = rows.features[IDS]
        starts, ones = np.arange(len(rows) + 1) * ids.shape[1], np.ones(ids.size, np.float32)
        one_hot = sparse.csr_matrix((ones, ids.ravel(), starts), (len(rows), self._id_count))
        parts = [
            self.vocabulary.matrix(rows.features[TERMS]),
            np.ones((len(rows), 1), np.float32),
            rows.features[NUMBERS],
            _centred(rows.features[RANKS]),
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
        of_numbers = np.full(self._numbers, _FOR_A_NUMBER * chosen.columns)
        of_ids = np.full(len(self._ids), chosen.columns)
        return np.r_[chosen.terms / relevance, _FOR_THE_CONSTANT, of_numbers, of_ids]

    def relevance(self, problem: Problem) -> Floats:
        """How far the labels of the rows that have each term are from those of all rows.

        The penalty holds a term back the less, the more it says by itself. The idea is that of
        naive Bayes features (Wang and Manning, 2012), and it serves for quantities too.
        """
        objective, entries = problem.objective, problem.matrix.data
        targets = np.insert(objective.targets(problem.rows.labels), 0, 1, axis=1)
        sums = problem.sums(np.ones_like(entries), targets)[: self.terms]
        usual = objective.means(problem.prior[np.newaxis])
        means = (sums[:, 1:] + _PRIOR_ROWS * usual) / (sums[:, :1] + _PRIOR_ROWS)
        shifts = objective.scores(means) - problem.prior
        distances = shifts.std(axis=1) if objective.outputs > 1 else abs(shifts[:, 0])
        relevance = distances + _LEAST_RELEVANCE * (distances.mean() or 1)
        # Scaled so that a penalty means about the same for any table.
        squares = problem.sums(entries**2, targets[:, :1])[: self.terms, 0]
        return np.asarray(relevance * (1 + len(targets)) / (1 + squares @ relevance))


@dataclasses.dataclass(frozen=True)
class TextModel:
    inputs: Inputs
    weights: Floats
    prior: Floats
    mean_terms: Floats
    """The mean row of TF-IDF. Taking it off keeps the terms' part alike from fit to fit."""

    def of_matrix(self, matrix: sparse.csr_matrix) -> tuple[Floats, Floats]:
        """The scores, and the part of them that the terms make."""
        of_terms = self.weights * (np.arange(len(self.weights)) < self.inputs.terms)[:, np.newaxis]
        return self.prior + matrix @ self.weights, matrix @ of_terms - self._usual

    def of_features(self, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """The same, in the serving graph."""
        of_terms, rest = self.inputs.times(features, self.weights)
        return of_terms + rest + self.prior, of_terms - self._usual

    @property
    def _usual(self) -> Floats:
        return self.mean_terms @ self.weights[: self.inputs.terms]


def _centred(ranks: Floats) -> Floats:
    """With about the spread of a scaled number."""
    return (ranks - 0.5) * 3.5
