"""Regression beyond what test_conformance.py asks of every learner."""

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from tests.modules import problems
from tests.modules.learners.made import table_task, trained, with_model
from tidegate.records.training import REFIT_FOLDER, Refit
from tidegate.scoring import Scorer

pytestmark = pytest.mark.slow

OWN_MODEL = """
import tensorflow as tf

def inference(inputs, classes, training):
    return tf.keras.layers.Dense(classes)(inputs["numbers"])[:, 0]

def loss(logits, labels):
    return tf.abs(logits - labels)
"""


@pytest.fixture
def prices(problem_named):
    return problem_named("prices")


def test_causes_that_multiply_are_learnt_as_ratios(prices, tmp_path):
    def counts(seed, rows):
        plain = problems.price_table(seed, rows)
        mean = np.exp(plain["size"] - plain["risk"])
        return {**plain, "y": np.random.default_rng(seed).poisson(mean) / 1e6}, mean / 1e6

    features, validation = problems.PRICE_FEATURES, counts(1, 300)[0]
    task = table_task(tmp_path, counts(0, 1200)[0], features, validation=validation)
    fit = trained(with_model(task, name="auto", effort="quick"), tmp_path)
    unseen, truth = counts(2, 4000)
    scores = fit.scorer.score(prices.sent(unseen))
    assert sum(m.weight for m in fit.record.blend.members if "ratios" in m.name) > 0.5
    assert np.median(abs(scores.prediction / truth - 1)) < 0.2
    assert scores.low.min() == 0
    actual = np.float32(unseen["y"])
    assert 0.87 < ((scores.low <= actual) & (actual <= scores.high)).mean() < 0.94


def test_an_own_model_gives_one_standardised_number(prices, tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    task = with_model(prices.task, name=f"{tmp_path}/own.py:inference")
    fit = trained(task, tmp_path, learning_rate=0.05, max_steps=200)
    scores = fit.scorer.score(prices.sent(prices.unseen))
    rmse = mean_squared_error(prices.unseen["y"], scores.prediction) ** 0.5
    assert rmse < 1.15 * problems.PRICE_NOISE
    _, on_validation = fit.record.curves["validation/rmse"][-1]
    assert on_validation == pytest.approx(rmse, rel=0.1)


def test_a_refit_takes_the_intervals_of_the_measured_model(prices, tmp_path):
    fit = trained(with_model(prices.task, name="linear"), tmp_path, refit=True)
    measured, refitted = (
        scorer.score(prices.sent(prices.unseen))
        for scorer in (fit.scorer, Scorer(str(tmp_path / REFIT_FOLDER)))
    )
    distance = abs(refitted.prediction - measured.prediction).mean() / prices.unseen["y"].std()
    assert Refit.load(str(tmp_path)).distance == pytest.approx(distance, rel=0.3)
    problems.assert_intervals_follow_the_noise(prices.unseen, refitted)
