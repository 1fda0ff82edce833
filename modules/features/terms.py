"""The terms of a text in the Transform graph: word n-grams and character n-grams (runs).

A term is a hash, so nothing here depends on a script or a language. The bits above the hash hold
the index of its bag: each text feature has one bag of words and pairs, and one of runs.
"""

import numpy as np
import tensorflow as tf
from scipy import sparse

from tidegate import spellings
from tidegate.modules.task import Features

WORDS, RUNS = KINDS = "words", "runs"
TERMS = "terms"
HASH_BITS = 36

_WORD_NGRAMS, _CHARACTER_NGRAMS = (1, 2), (2, 3, 4)
# Character n-grams cost eight times as much as words, and help most in short texts.
_CHARACTERS_FOR_RUNS = 1000


def of(texts: tf.Tensor) -> Features:
    """From cleaned `[batch, texts]` strings, a sparse int64 `[batch, any]` for each kind."""
    # A category's texts repeat, and so do all texts in the batches that explain a model.
    distinct, places = tf.unique(tf.reshape(texts, [-1]), tf.int64)
    lower = tf.strings.lower(distinct, encoding="utf-8")
    words = tf.strings.split(tf.strings.regex_replace(lower, spellings.LONE, r" \0 "))
    words = words.with_values(tf.strings.to_hash_bucket_fast(words.values, 1 << HASH_BITS))
    start = tf.strings.substr(lower, 0, _CHARACTERS_FOR_RUNS, unit="UTF8_CHAR")
    padded = tf.where(tf.equal(lower, ""), "", tf.strings.join([" ", start, " "]))
    characters = tf.strings.unicode_decode(padded, "UTF-8")
    hashes = {WORDS: _ngrams(words, _WORD_NGRAMS), RUNS: _ngrams(characters, _CHARACTER_NGRAMS)}
    return {kind: _in_bags(tf.gather(hashes[kind], places), texts.shape[1], kind) for kind in KINDS}


def counted(transformed: Features, texts: int) -> tf.SparseTensor:
    """How often each row has each term. The entries are in no order."""
    width = texts * len(KINDS) << HASH_BITS
    kinds = [transformed[kind] for kind in KINDS]
    cells = tf.concat([kind.indices[:, 0] * width + kind.values for kind in kinds], axis=0)
    cells, _, counts = tf.unique_with_counts(cells)
    indices = tf.stack([cells // width, cells % width], axis=1)
    return tf.SparseTensor(indices, counts, [kinds[0].dense_shape[0], width])


def as_matrix(counts: tf.compat.v1.SparseTensorValue) -> sparse.csr_matrix:
    """Converts the fetched value of `counted`."""
    entries = counts.values.astype(np.uint16), tuple(counts.indices.T)
    return sparse.csr_matrix(entries, tuple(counts.dense_shape))


def _ngrams(pieces: tf.RaggedTensor, sizes: tuple[int, ...]) -> tf.RaggedTensor:
    """Hashes the n-grams of these sizes. None crosses from one text to the next."""
    count, text_of_piece = tf.size(pieces.values, tf.int64), pieces.value_rowids()
    padded = tf.pad(pieces.values, [[0, max(sizes)]])
    windows = tf.stack([padded[start : start + count] for start in range(max(sizes))], axis=1)
    hashes = [tf.bitcast(tf.fingerprint(windows[:, :size]), tf.int64) for size in sizes]
    left = tf.gather(pieces.row_limits(), text_of_piece) - tf.range(count)
    found = tf.where(left[:, tf.newaxis] >= sizes)
    terms = tf.bitwise.bitwise_and(tf.gather_nd(tf.stack(hashes, 1), found), (1 << HASH_BITS) - 1)
    text = tf.gather(text_of_piece, found[:, 0])
    return tf.RaggedTensor.from_value_rowids(terms, text, pieces.nrows(), validate=False)


def _in_bags(hashes: tf.RaggedTensor, texts: int, kind: str) -> tf.SparseTensor:
    """From a row for each text to one for each example, which has so many."""
    bags = tf.range(hashes.nrows()) % texts * len(KINDS) + KINDS.index(kind)
    terms = hashes.values + tf.gather(bags * (1 << HASH_BITS), hashes.value_rowids())
    splits = hashes.row_splits[::texts]
    return tf.RaggedTensor.from_row_splits(terms, splits, validate=False).to_sparse()
