import numpy as np
import pytest
from scipy.special import expit

from tests.modules.learners.made import served, training_rows, unheard
from tidegate.modules.learners import linear


def additive(noise_columns=0, rows=2000):
    """The rows, and the true log odds: a bend, a gap that tells, and a category."""
    random = np.random.default_rng(0)
    x, category, is_gap = (
        random.normal(size=rows),
        random.integers(0, 20, rows),
        random.random(rows) < 0.2,
    )
    truth = 2 * abs(x) - 2 + random.normal(size=20)[category] + 1.5 * is_gap
    labels = random.random(rows) < expit(truth)
    numbers = [x, np.where(is_gap, np.nan, 0), *random.normal(size=(noise_columns, rows))]
    return training_rows(labels, numbers, [category]), truth[:, np.newaxis]


@pytest.mark.parametrize("noise_columns", [0, 40])
def test_it_comes_close_to_the_true_model(noise_columns):
    data, truth = additive(noise_columns)
    _, scores, _ = linear.fit(data, unheard)
    best = data.loss(truth[data.held_out])
    assert best < data.loss(scores) < best + 0.025


@pytest.mark.parametrize("has", ["numbers", "categories"])
def test_the_graph_scores_as_the_arrays_do(has):
    column = np.arange(90) % 7
    data = training_rows(column % 3, **{has: [column]})
    models, scores, _ = linear.fit(data, unheard)
    rows = data.rows.take(data.outside(0))
    assert served(models[0].scores, rows.features) == pytest.approx(scores[: len(rows)], abs=1e-4)


def test_a_huge_vocabulary_keeps_weights_for_its_common_values(monkeypatch):
    monkeypatch.setattr(linear, "_MOST_ID_WEIGHTS", 2)
    values = np.r_[np.tile([500, 900], 200), np.arange(1000)]
    models, *_ = linear.fit(training_rows(values == 500, categories=[values]), unheard)
    constant, unknown, first, second = models[0].weights[:, 0]
    assert constant + first > 2 and max(constant + second, constant + unknown) < -2
