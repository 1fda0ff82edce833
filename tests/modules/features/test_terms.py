"""Terms and TF-IDF, against Python's own splitting and scikit-learn's weights."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer

from tidegate.columns.text.graph import TextGraph, cleaned_texts
from tidegate.modules.features import terms
from tidegate.modules.learners.text import Vocabulary
from tidegate.spellings import TEXT_LIMIT


def counted(*columns):
    cleaned = cleaned_texts(tf.transpose(tf.constant(columns, tf.string)))
    return terms.counted(terms.of(cleaned), len(columns))


def matrix(*columns):
    found = counted(*columns)
    parts = (found.indices, found.values, found.dense_shape)
    return terms.as_matrix(tf.compat.v1.SparseTensorValue(*(part.numpy() for part in parts)))


def bag(row, number):
    return {
        t: n for t, n in zip(row.indices, row.data, strict=True) if t >> terms.HASH_BITS == number
    }


def runs(spaced):
    padded = f" {spaced} "
    return [padded[i : i + n] for n in (2, 3, 4) for i in range(len(padded) - n + 1) if spaced]


def words_and_pairs(words):
    return [*words, *map(" ".join, itertools.pairwise(words))]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("Not bad, NOT bad!", "not bad , not bad !"),
        ("Плохой плохой товар", "плохой плохой товар"),
        ("很好很好ok", "很 好 很 好 ok"),
        ("अच्छा नहीं अच्छा", "अच्छा नहीं अच्छा"),
        ("👍👍 x", "👍 👍 x"),
    ],
)
def test_any_script_has_words_pairs_and_runs(given, words):
    row = matrix([given])
    for number, expected in enumerate([words_and_pairs(words.split()), runs(given.lower())]):
        assert sorted(bag(row, number).values()) == sorted(collections.Counter(expected).values())
    assert bag(row, 0) == bag(matrix([words]), 0)


def test_blanks_and_bad_bytes_change_nothing_else():
    rows = matrix(["a b", " a\r\n\u00a0\tb\u200b", b"a \xff b", "a \ufffd b"])
    assert (rows[0] != rows[1]).nnz == (rows[2] != rows[3]).nnz == 0 < (rows[0] != rows[2]).nnz


def test_a_missing_text_has_no_terms_and_no_measures():
    missing = ["", "  ", "N/A", "null"]
    assert matrix(missing).nnz == 0
    measures, _ = TextGraph().values(tf.constant([*missing, "Ab 1!"])[:, None])
    assert np.isnan(measures[:4]).all()
    np.testing.assert_allclose(measures[4], [np.log(5), 3, 0.2, 0.2, 0.2], rtol=1e-6)


def test_nothing_past_the_limit_is_read():
    start = "é word" * (TEXT_LIMIT // 6) + "1234"
    rows = matrix([start, start + " more" * 50_000, start[:-1]])
    assert (rows[0] != rows[1]).nnz == 0 < (rows[0] != rows[2]).nnz


def test_no_term_spans_two_texts_and_each_column_has_its_own_bags():
    together = matrix(["red fox", "", "fox"], ["fox", "red", ""])
    for place, (first, second) in enumerate([("red fox", "fox"), ("", "red"), ("fox", "")]):
        assert (together[place] != matrix([first], [second])).nnz == 0
    assert len(bag(together[0], 0)) == 3 and len(bag(together[0], 2)) == 1


def test_tf_idf_equals_scikit_learn_s_in_memory_and_in_the_graph():
    random = np.random.default_rng(0)
    words = [f"w{number}" for number in range(60)]
    texts = [" ".join(random.choice(words, size)) for size in random.integers(0, 15, 120)]
    train, unseen = texts[:80], [*texts[80:], "never seen"]
    vocabulary = Vocabulary.of(matrix(train), most=10_000)
    ours = vocabulary.matrix(matrix(unseen))

    expected = 0
    for analyzer in (lambda each: words_and_pairs(each.split()), runs):
        theirs = TfidfVectorizer(analyzer=analyzer, min_df=5, sublinear_tf=True).fit(train)
        expected += theirs.transform(unseen) @ theirs.transform(unseen).T
    # The columns are in another order, which products of rows do not see.
    np.testing.assert_allclose((ours @ ours.T).toarray(), expected.toarray(), atol=1e-5)
    weights = random.normal(size=(len(vocabulary), 3)).astype(np.float32)
    np.testing.assert_allclose(
        vocabulary.times(counted(unseen), weights), ours @ weights, atol=1e-5
    )
