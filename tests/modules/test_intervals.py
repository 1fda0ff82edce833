import numpy as np
import pytest

from tests.modules.learners.made import served, training_rows
from tidegate.modules import intervals
from tidegate.modules.fitting import HeldOut


def ends(interval, predictions, features=()):
    fed = {**dict(features), "prediction": np.float32(predictions)[:, np.newaxis]}
    low, high = served(lambda tensors: interval.ends(tensors["prediction"], tensors), fed)
    return low[:, 0], high[:, 0]


@pytest.mark.parametrize("size", [12, 60, 150])
def test_the_reach_covers_nine_in_ten_on_average_however_few_the_residuals(size):
    """With residuals uniform from -0.3 to 0.7, an interval's coverage is its length there."""
    random = np.random.default_rng(0)
    reaches = np.array([intervals.half_widths(random.random(size) - 0.3) for _ in range(500)])
    assert np.minimum(reaches, [0.3, 0.7]).sum(axis=1).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_biased_model_has_its_interval_on_one_side(sign):
    half_widths = intervals.half_widths(sign * np.linspace(-0.02, 0.98, 1000))
    assert half_widths[::sign] == pytest.approx((0, 0.9), abs=0.005)


def test_skewed_residuals_that_grow_with_the_prediction():
    random = np.random.default_rng(0)
    means = np.exp(random.normal(size=9000))
    actual = means * random.exponential(size=9000)
    interval = intervals.fit(HeldOut.of(means[:3000], np.float32(actual[:3000])))
    (low, high), means, actual = ends(interval, means[3000:]), means[3000:], actual[3000:]
    for band in np.array_split(np.argsort(means), 3):
        assert ((low <= actual) & (actual <= high))[band].mean() == pytest.approx(0.9, abs=0.06)
    assert (high - means).mean() > 1.5 * (means - low).mean()


def test_it_is_wider_where_a_feature_makes_the_residuals_larger():
    random = np.random.default_rng(0)
    x, shop = random.normal(size=6000), random.integers(1, 5, 6000)
    data = training_rows(np.zeros(6000), [x], [shop])
    rows, predictions = data.rows, np.where(shop == 2, 5, 1) * random.normal(size=6000)
    # Shifted alike, so that the prediction does not tell its own residual.
    shift = 100 * random.normal(size=6000)
    rows = type(rows)(rows.features, rows.weights, np.float32(shift), rows.groups)
    first, rest = slice(2000), slice(2000, None)
    held_out = HeldOut((predictions + shift)[first], rows.take(first), data.encoding)
    low, high = ends(intervals.fit(held_out), shift[rest], rows.take(rest).features)
    width, is_noisy = high - low, shop[rest] == 2
    assert width[is_noisy].mean() == pytest.approx(2 * 1.645 * 5, rel=0.2)
    assert width[~is_noisy].mean() == pytest.approx(2 * 1.645, rel=0.2)


def test_a_few_exact_predictions_give_no_width_and_a_warning():
    values = np.float32([1, 2, 3])
    interval = intervals.fit(HeldOut.of(values, values))
    np.testing.assert_array_equal(ends(interval, values), [values, values])
    assert "3 held-out examples" in interval.warnings[0]
