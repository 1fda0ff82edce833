"""TF-IDF: a term counts by the log of how often a text has it, and by how few texts have it.

Each bag of a row is then scaled to length 1. No label plays a part, so all folds share this.
"""

import dataclasses

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from tidegate.modules.tables.encoding import LEAST_ROWS
from tidegate.modules.tables.text.terms import HASH_BITS
from tidegate.targets.objectives import Floats, Indices

_PAST_ALL_TERMS = np.iinfo(np.int64).max


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    terms: Indices
    """Ascending. The last is one that no text has, so that every search ends somewhere."""
    rarities: Floats
    bags: int

    @classmethod
    def of(cls, counts: sparse.csr_matrix, most: int) -> "Vocabulary":
        """The terms that most rows have."""
        terms, texts = np.unique(counts.indices, return_counts=True)
        common = np.flatnonzero(texts >= LEAST_ROWS)
        kept = np.sort(common[np.argsort(-texts[common], kind="stable")[:most]])
        rarities = 1 + np.log((1 + counts.shape[0]) / (1 + texts[kept]))
        return cls(
            np.append(terms[kept].astype(np.int64), _PAST_ALL_TERMS),
            np.append(rarities, 0).astype(np.float32),
            counts.shape[1] >> HASH_BITS,
        )

    def __len__(self) -> int:
        return len(self.terms)

    def matrix(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """A column for each of `terms`."""
        places = pd.Index(self.terms).get_indexer(counts.indices)
        known = np.flatnonzero(places >= 0)
        places, starts = places[known], np.searchsorted(known, counts.indptr)
        values = (1 + np.log(counts.data[known], dtype=np.float32)) * self.rarities[places]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(starts))
        bags = rows * self.bags + (self.terms[places] >> HASH_BITS)
        values /= np.sqrt(np.bincount(bags, values**2))[bags]
        return sparse.csr_matrix((values, places, starts), (counts.shape[0], len(self)))

    def times(self, counts: tf.SparseTensor, weights: Floats) -> tf.Tensor:
        """The product of `matrix` and the weights, in the serving graph."""
        terms, vocabulary = counts.indices[:, 1], tf.constant(self.terms)
        places = tf.searchsorted(vocabulary[tf.newaxis], terms[tf.newaxis], out_type=tf.int64)[0]
        known = tf.where(tf.equal(tf.gather(vocabulary, places), terms))[:, 0]
        rows, terms, places, times = (
            tf.gather(each, known) for each in (counts.indices[:, 0], terms, places, counts.values)
        )
        values = (1 + tf.math.log(tf.cast(times, tf.float32))) * tf.gather(self.rarities, places)
        bags, size = rows * self.bags + terms // (1 << HASH_BITS), counts.dense_shape[0]
        lengths = tf.sqrt(tf.math.unsorted_segment_sum(values**2, bags, size * self.bags))
        values /= tf.gather(lengths, bags)
        matrix = tf.SparseTensor(tf.stack([rows, places], axis=1), values, [size, len(self)])
        product = tf.sparse.sparse_dense_matmul(matrix, weights)
        return tf.ensure_shape(product, [None, weights.shape[1]])
