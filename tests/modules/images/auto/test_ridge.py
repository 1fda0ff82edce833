import numpy as np
import pytest
from sklearn import linear_model

from tidegate.modules.images.auto.ridge import Ridge

PENALTY = 0.3


@pytest.mark.parametrize("width", [8, 90], ids=["tall", "wide"])
def test_held_out_predictions_are_those_of_fitting_again(width):
    random = np.random.default_rng(0)
    # Equal variances, so that the standardising is one known factor.
    weights = random.uniform(0, 2, 40).astype("float32")
    features = random.normal(5, 1, (40, width))
    features /= np.sqrt(np.cov(features.T, aweights=weights, ddof=0).diagonal())
    features, targets = features.astype("float32"), random.normal(3, 1, (40, 2)).astype("float32")
    groups = random.permutation(np.r_[np.arange(20), np.repeat([20, 21], [5, 15])])
    ridge = Ridge(features.__getitem__, np.full(width, 1 / width), targets.__getitem__, weights)

    def fitted(rows):
        model = linear_model.Ridge(PENALTY * width * 1.01)
        return model.fit(features[rows].astype(float), targets[rows], weights[rows])

    usual = np.average(targets, axis=0, weights=weights)
    (held_out,) = ridge.held_out([PENALTY], groups)
    for group in np.unique(groups):
        expected = fitted(groups != group).predict(features[groups == group])
        np.testing.assert_allclose(held_out[groups == group] + usual, expected, atol=1e-3)
    linear, whole = ridge.fitted(PENALTY), fitted(slice(None)).predict(features)
    np.testing.assert_allclose((features - linear.mean) @ linear.kernel + usual, whole, atol=1e-3)


def test_few_axes_do_where_the_features_have_few_causes(monkeypatch):
    random = np.random.default_rng(0)
    causes = random.normal(size=(60, 4)).astype("float32")
    features, targets = causes @ random.normal(size=(4, 30)).astype("float32"), causes[:, :1] ** 3

    def held_out():
        given = (
            features.__getitem__,
            np.full(30, 1 / 30),
            targets.__getitem__,
            np.ones(60, "float32"),
        )
        return Ridge(*given).held_out([PENALTY], np.arange(60))[0]

    exact = held_out()
    monkeypatch.setattr("tidegate.modules.images.auto.ridge.MOST_AXES", 10)
    np.testing.assert_allclose(held_out(), exact, atol=1e-3)


def test_features_that_never_move_predict_the_mean_of_the_others():
    targets, ones = np.array([[0], [3], [6]], "float32"), np.ones((3, 5), "float32")
    ridge = Ridge(ones.__getitem__, np.full(5, 0.2), targets.__getitem__, ones[:, 0])
    np.testing.assert_allclose(
        ridge.held_out([1], np.zeros(3, int))[0] + 3, [[4.5], [3], [1.5]], 1e-5
    )
