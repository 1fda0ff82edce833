import dataclasses

import numpy as np
import pytest
from scipy import linalg, spatial
from sklearn.gaussian_process.kernels import Matern

from tests.modules.learners.made import served, training_rows, unheard
from tidegate.modules.learners import distance, kernel
from tidegate.modules.learners.distance import Distance
from tidegate.records.encoding import Encoding
from tidegate.targets.objectives import Poisson, SquaredError


def ridge(rows=300):
    """A wave along the difference of two columns, a category, and three columns of noise."""
    random = np.random.default_rng(0)
    x, shop = random.normal(size=(5, rows)), random.integers(1, 4, rows)
    labels = np.sin(2 * (x[0] - x[1])) + (shop == 2) + 0.1 * random.normal(size=rows)
    data = training_rows(shop, x, [shop], single_fold=True)
    return data.relabelled(np.float32(labels), SquaredError())


@pytest.fixture(scope="module")
def fitted():
    return kernel.fit(ridge(), unheard)


def test_it_finds_the_direction_that_matters(fitted):
    # The labels' deviation is 0.85, and their noise 0.1.
    assert SquaredError().shown(ridge().loss(fitted[1])) < 0.2


def test_the_graph_scores_as_the_arrays_do(fitted):
    model, scores = fitted
    rows = ridge().rows.take(ridge().held_out)
    assert served(model.scores, rows.features) == pytest.approx(scores, abs=2e-3)


def test_held_out_labels_teach_a_fold_nothing_and_nor_do_rows_without_weight():
    data = ridge(200)
    data.rows.weights[data.inside(0)[:30]] = 0
    spoilt = np.where((data.parts == 0) | (data.rows.weights == 0), 9, data.rows.labels)
    settings = kernel.Settings(1.0, 1.0, np.zeros(1))
    (_, one), (_, other) = (
        kernel.fit(each, unheard, settings)
        for each in (data, data.relabelled(np.float32(spoilt), SquaredError()))
    )
    np.testing.assert_array_equal(one, other)


def test_a_centre_gives_away_neither_a_row_nor_a_lone_value():
    x = np.float32(np.random.default_rng(0).normal(size=(200, 8)))
    x[:, 0], x[7, 0] = 0, 3.21

    def centres(rows):
        return kernel._centres(rows, np.eye(8, dtype=np.float32), 40, np.random.default_rng(0))

    assert spatial.distance.cdist(centres(x), x).min() > 0.3
    nudged = x.copy()
    nudged[7, 0] = 3.3
    np.testing.assert_array_equal(centres(nudged), centres(x))


def test_the_gradients_are_those_of_the_marginal_likelihood():
    random = np.random.default_rng(0)
    x, y = np.float32(random.normal(size=(30, 3))), random.normal(size=(30, 2))
    point = np.r_[random.normal(size=9) / 2, 0.3, 0.6]

    def loss(point):
        z, (noise, smooth) = x @ point[:9].reshape(3, 3), point[9:]
        covariance = (1 - smooth) * Matern(1, nu=0.5)(z) + smooth * Matern(5**0.5, nu=2.5)(z)
        covariance += noise * np.eye(30)
        fit = np.vdot(y, linalg.solve(covariance, y))
        return (30 * np.log(fit) + np.linalg.slogdet(covariance)[1]) / 2

    expected = [(loss(point + step) - loss(point - step)) / 2e-5 for step in 1e-5 * np.eye(11)]
    given = Distance(np.float32(point[:9].reshape(3, 3)), smoothness=0.6, noise=0.3)
    by_map, *others = distance.gradients(given, x, y)
    assert [*by_map.ravel(), *others] == pytest.approx(expected, abs=2e-3)


def test_it_stays_out_where_it_could_break_a_promise_or_has_nothing_to_read():
    data = ridge()

    def with_slot(**fields):
        first, *others = data.encoding.slots
        encoding = Encoding(slots=(first.model_copy(update=fields), *others))
        return dataclasses.replace(data, encoding=encoding)

    constant = training_rows(np.arange(300) % 2, [np.zeros(300)])
    unsuited = with_slot(monotone=1), with_slot(by_entity=True), ridge(50), constant
    assert kernel.suits(data) and not any(map(kernel.suits, unsuited))
    assert not kernel.suits(data.relabelled(abs(data.rows.labels), Poisson()))
