import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.modules.learners.made import served
from tidegate.modules.learners.forest import Forest

NUMBERS, CATEGORIES = [0, 1, 2, 3], [4, 5]
COLUMNS = NUMBERS + CATEGORIES


def table(random, classes, rows=400):
    """Columns: with gaps, without, of neighbouring floats, with infinities, two categories."""
    matrix = np.column_stack(
        [
            np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            random.normal(size=rows) * 10.0 ** random.integers(-6, 7),
            1 + random.integers(0, 6, rows) * 2.0**-23,
            random.choice([-np.inf, -1, 0, 1, np.inf, np.nan], rows),
            random.integers(0, 3, rows),
            np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 40, rows)),
        ]
    ).astype(np.float32)
    ranks = np.argsort(np.argsort(matrix, axis=0), axis=0)
    signal = np.sin(ranks / rows * 6 + random.random(6) * 6).sum(axis=1)
    return matrix, np.argsort(np.argsort(signal)) * classes // rows


def trained(matrix, labels, rounds=8, **settings):
    classes = labels.max() + 1
    kind = {"objective": "multiclass", "num_class": classes} if classes > 2 else {}
    loose = {"min_data_in_leaf": 2, "min_data_per_group": 5, "cat_smooth": 1, "learning_rate": 0.3}
    chosen = {"objective": "binary", "verbosity": -1, "num_threads": 1, **loose, **kind, **settings}
    rows = lightgbm.Dataset(matrix, labels, categorical_feature=CATEGORIES)
    return lightgbm.train(chosen, rows, rounds)


def awkward(random, forest, matrix):
    """Rows whose cells lie on thresholds, next to them, or beyond anything seen in training."""
    rows = matrix[random.integers(0, len(matrix), 700)]
    for column in COLUMNS:
        cuts = forest.splits["threshold"][forest.splits["column"] == column]
        cuts = cuts[abs(cuts) > 1e-30]
        beside = [np.nextafter(cuts, np.float32(end)) for end in (-np.inf, np.inf)]
        odd = [np.inf, -np.inf, 0, 3e38] if column in NUMBERS else [-1, 0, 41, 1_000_000]
        changed = random.random(len(rows)) < 0.4
        rows[changed, column] = random.choice(np.hstack([cuts, *beside, odd, np.nan]), sum(changed))
    return rows


def scores(forest, matrix):
    return served(lambda fed: forest.scores(fed["matrix"]), {"matrix": matrix})


def raw(booster, matrix, **options):
    return booster.predict(matrix, raw_score=True, num_threads=1, **options).reshape(
        len(matrix), -1
    )


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**31),
    classes=st.sampled_from([2, 3, 7]),
    leaves=st.sampled_from([2, 31, 100]),
    random_cuts=st.booleans(),
)
def test_the_graph_scores_as_lightgbm_does(seed, classes, leaves, random_cuts):
    random = np.random.default_rng(seed)
    matrix, labels = table(random, classes)
    booster = trained(matrix, labels, num_leaves=leaves, extra_trees=random_cuts)
    forest = Forest.of(booster, 8, COLUMNS)
    rows = awkward(random, forest, matrix)
    np.testing.assert_allclose(scores(forest, rows), raw(booster, rows), rtol=0, atol=1e-5)


def test_those_tables_bring_every_kind_of_split():
    splits = Forest.of(trained(*table(np.random.default_rng(0), 3)), 8, COLUMNS).splits
    assert set(splits["column"]) == set(COLUMNS)
    assert set(splits["missing_go_left"][np.isin(splits["column"], NUMBERS)]) == {True, False}
    bitsets = [int.from_bytes(each, "little") for each in splits["categories"] if each]
    assert max(map(int.bit_count, bitsets)) > 3 and max(bitsets) > 2**32


def test_a_tree_may_have_more_leaves_than_a_byte_can_number():
    random = np.random.default_rng(0)
    matrix, _ = table(random, 2, rows=3000)
    booster = trained(matrix, random.integers(0, 2, 3000), 2, num_leaves=600)
    forest = Forest.of(booster, 2, COLUMNS)
    assert forest.leaves > 2 * 256
    np.testing.assert_allclose(scores(forest, matrix), raw(booster, matrix), rtol=0, atol=1e-5)


def test_a_row_scores_the_same_to_the_last_bit_in_any_batch():
    matrix, labels = table(np.random.default_rng(0), 3, rows=600)
    forest = Forest.of(trained(matrix, labels, 20), 20, COLUMNS)
    whole = scores(forest, matrix)
    for rows in (slice(63, 64), slice(500, 565)):
        np.testing.assert_array_equal(scores(forest, matrix[rows]), whole[rows])


def test_a_sum_weighs_forests_that_read_different_columns():
    (left, labels), (right, _) = (table(np.random.default_rng(seed), 3) for seed in (1, 2))
    first, second = trained(left, labels), trained(right, labels)
    forest = Forest.sum(
        [(Forest.of(first, 3, range(6)), 0.25), (Forest.of(second, 8, range(6, 12)), 0.75)]
    )
    expected = 0.25 * raw(first, left, num_iteration=3) + 0.75 * raw(second, right)
    assert scores(forest, np.hstack([left, right])) == pytest.approx(expected, abs=1e-5)


def test_trees_without_a_split_give_a_constant():
    matrix, labels = table(np.random.default_rng(0), 2)
    labels[:150] = 1
    booster = trained(matrix, labels, min_gain_to_split=1e9)
    odds = labels.mean() / (1 - labels.mean())
    assert scores(Forest.of(booster, 1, COLUMNS), matrix[:2]) == pytest.approx(np.log(odds))


def test_an_empty_batch_gets_an_empty_answer():
    matrix, labels = table(np.random.default_rng(0), 3)
    assert scores(Forest.of(trained(matrix, labels, 1), 1, COLUMNS), matrix[:0]).shape == (0, 3)
