import numpy as np
import pytest
from sklearn import metrics as sklearn

from tidegate.targets.regression.metrics import RegressionAnswers, RegressionLabels, Scores

SCIKIT_LEARN = {
    "rmse": sklearn.root_mean_squared_error,
    "mae": sklearn.mean_absolute_error,
    "wape": lambda actual, predicted, **_: abs(actual - predicted).sum(0) / abs(actual).sum(0),
    "r2": sklearn.r2_score,
}


def noisy(size=1500, scale=1.0, offset=0.0, noise=0.5, seed=0):
    actual = np.random.default_rng(0).gamma(3, size=size)
    predicted = actual + np.random.default_rng(seed + 1).normal(0.1, noise, size)
    return actual * scale + offset, np.float32(predicted * scale + offset)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e30, 0), (-500, 1.7e9)])
def test_values_and_blind_guesses_equal_scikit_learns(scale, offset):
    actual, predicted = noisy(scale=scale, offset=offset)
    answers = RegressionAnswers.of(actual, predicted)
    labels = RegressionLabels(actual[:100].mean())

    found = labels.measure(answers)
    assert list(found) == list(SCIKIT_LEARN)
    for name, formula in SCIKIT_LEARN.items():
        expected = formula(actual, predicted.astype(float))
        assert found[name] == pytest.approx(expected, rel=1e-9, abs=0)
        blind = formula(
            actual,
            np.full(len(actual), np.median(actual) if name in ("mae", "wape") else actual.mean()),
        )
        assert labels.blind_guess(name, answers)[0] == pytest.approx(blind, abs=0, rel=1e-9)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("name", SCIKIT_LEARN)
def test_intervals_are_as_wide_as_a_bootstraps(name, scale):
    (actual, new), (_, old) = noisy(scale=scale), noisy(scale=scale, noise=0.6, seed=1)
    draws = np.random.default_rng(2).integers(len(actual), size=(1000, len(actual)))
    resampled = [
        SCIKIT_LEARN[name](actual[draws].T, each[draws].T.astype(float), multioutput="raw_values")
        for each in (new, old)
    ]
    first, second = (
        RegressionLabels(0).estimate(name, RegressionAnswers.of(actual, each))
        for each in (new, old)
    )
    for interval, values in [
        (first.interval(), resampled[0]),
        (first.minus(second).interval, resampled[0] - resampled[1]),
    ]:
        assert np.ptp(interval) / np.ptp(np.quantile(values, [0.025, 0.975])) == pytest.approx(
            1, 0.12
        )


def test_r2_may_be_negative_and_needs_labels_that_differ():
    actual, predicted = noisy(noise=5)
    estimate = RegressionLabels(0).estimate("r2", RegressionAnswers.of(actual, predicted))
    assert estimate.interval()[0] < estimate.value < estimate.interval()[1] < 0
    assert "r2" not in RegressionLabels(0).measure(
        RegressionAnswers.of(np.full(3, 0.1), np.ones(3))
    )


def test_an_interval_holds_its_own_ends():
    scores = Scores(*(np.full(4, value, np.float32) for value in (0.4, 0.1, 0.7)))
    answers = RegressionLabels(0).mark(scores, np.array([0.1, 0.7, 0.09, 0.71]), None)
    assert answers.covered.tolist() == [True, True, False, False]
    assert RegressionLabels(0).measure(answers)["coverage"] == 0.5
