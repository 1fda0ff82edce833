import numpy as np
import pyarrow as pa
import pytest
from sklearn import datasets, metrics

from tidegate.targets.leaks import class_leak

ROWS = 3000


@pytest.fixture(params=[0.5, 0.1])
def churned(request):
    return (np.random.default_rng(0).random(ROWS) < request.param).astype(int)


def test_imperfect_leaks_are_found(churned):
    rng = np.random.default_rng(1)
    filled, noisy = churned * (rng.random(ROWS) < 0.9), churned ^ (rng.random(ROWS) < 0.02)
    for column in (
        pa.array(rng.random(ROWS), mask=filled == 0),
        pa.array(rng.integers(0, 300, ROWS).astype(str), mask=filled == 0),
        pa.array(rng.random(ROWS) * filled),
        pa.array(noisy.astype(str)),
        pa.array(noisy * 5 + rng.random(ROWS)),
    ):
        assert class_leak(column, churned).gives_away


def test_strength_is_the_adjusted_balanced_accuracy(churned):
    guess = churned ^ (np.random.default_rng(1).random(ROWS) < 0.1)
    expected = metrics.balanced_accuracy_score(churned, guess, adjusted=True)
    assert class_leak(pa.array(guess.astype(str)), churned) == (pytest.approx(expected), False)


@pytest.mark.parametrize("values", [1, 300, 3000, 10**9])
def test_many_values_alone_tell_nothing(churned, values):
    column = np.random.default_rng(1).integers(0, values, ROWS).astype(str)
    assert class_leak(pa.array(column), churned).strength < 0.1


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_strong_measurements_are_no_leaks(load):
    measures, classes = load(return_X_y=True)
    found = [class_leak(pa.array(column), classes) for column in measures.T]
    assert max(leak.strength for leak in found) > 0.7
    assert not any(leak.gives_away for leak in found)


def test_a_column_filled_for_one_of_many_classes():
    classes = np.arange(ROWS) % 5
    assert class_leak(pa.array(np.arange(float(ROWS)), mask=classes != 2), classes).gives_away


@pytest.mark.parametrize("type_", [pa.float32(), pa.binary()])
def test_a_column_with_no_values(churned, type_):
    assert class_leak(pa.nulls(ROWS, type_), churned) == (0, False)
