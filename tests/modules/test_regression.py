"""Every table model, through the Trainer and the export, on a regression whose truth is known."""

import dataclasses
import types

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from tests.modules.learners.made import table_task
from tidegate.config import Model, Train
from tidegate.modules import trainer
from tidegate.modules.estimator.devices import Devices
from tidegate.records.manifest import Manifest
from tidegate.records.training import REFIT_FOLDER, Refit
from tidegate.scoring import Scorer

pytestmark = pytest.mark.slow

FEATURES = {"size": "number", "risk": "number", "town": "category"}
BILLION = 1e9
OWN_MODEL = """
import tensorflow as tf

def inference(inputs, classes, training):
    return tf.keras.layers.Dense(classes)(inputs["numbers"])[:, 0]

def loss(logits, labels):
    return tf.abs(logits - labels)
"""


def table(seed, rows):
    """Risk says nothing of the mean, but the noise is five times as large where it is above 0."""
    random = np.random.default_rng(seed)
    (size, risk), town = random.normal(size=(2, rows)), random.integers(0, 6, rows)
    mean = 30 + 4 * size + town % 2
    noise = np.where(risk > 0, 2.5, 0.5) * random.normal(size=rows)
    towns = [f"town {number}" for number in town]
    return {"size": size, "risk": risk, "town": towns, "y": BILLION * (mean + noise)}


UNSEEN = table(2, 4000)
BEST_RMSE = BILLION * np.sqrt((2.5**2 + 0.5**2) / 2)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    return table_task(folder, table(0, 1500), FEATURES, validation=table(1, 2000))


def train(task, folder, model, **settings):
    task = dataclasses.replace(task, model=Model(**model), train=Train(**settings))
    places = (str(folder / name) for name in ("kept", "export", "run"))
    record = trainer.train(task, Devices(), *places)
    return types.SimpleNamespace(record=record, scores=score(folder / "export"))


def score(export):
    columns = {name: np.float32(UNSEEN[name]) for name in ("size", "risk")}
    return Scorer(str(export)).score({**columns, "town": np.array(UNSEEN["town"], object)})


def rmse(scores):
    return mean_squared_error(UNSEEN["y"], scores.prediction) ** 0.5


def assert_intervals_follow_the_noise(scores):
    covered = (scores.low <= UNSEEN["y"]) & (UNSEEN["y"] <= scores.high)
    width, is_risky = scores.high - scores.low, UNSEEN["risk"] > 0
    assert 0.87 < covered.mean() < 0.93
    # One width for all would cover four in five of the risky rows, and all of the others.
    assert covered[is_risky].mean() > 0.82 and covered[~is_risky].mean() < 0.99
    assert width[is_risky].mean() > 2 * width[~is_risky].mean()


@pytest.mark.parametrize("name", ["wide_deep", "canned_wide_deep", "tabm", "auto"])
def test_it_nears_the_noise_and_its_intervals_follow_it(task, tmp_path, name):
    trained = train(task, tmp_path, {"name": name})
    assert rmse(trained.scores) < 1.1 * BEST_RMSE
    assert_intervals_follow_the_noise(trained.scores)
    assert Manifest.load(str(tmp_path / "export")).task == "regression"
    assert not trained.record.warnings


def test_causes_that_multiply_are_learnt_as_ratios(tmp_path):
    def counts(seed, rows):
        plain = table(seed, rows)
        mean = np.exp(plain["size"] - plain["risk"])
        return {**plain, "y": np.random.default_rng(seed).poisson(mean) / 1e6}, mean / 1e6

    task = table_task(tmp_path, counts(0, 1200)[0], FEATURES, validation=counts(1, 300)[0])
    trained = train(task, tmp_path, {"name": "auto", "effort": "quick"})
    (unseen, truth), scores = counts(2, 4000), trained.scores
    assert sum(m.weight for m in trained.record.blend.members if "ratios" in m.name) > 0.5
    assert np.median(abs(scores.prediction / truth - 1)) < 0.2
    assert scores.low.min() == 0
    actual = np.float32(unseen["y"])
    assert 0.87 < ((scores.low <= actual) & (actual <= scores.high)).mean() < 0.94


def test_an_own_model_gives_one_standardised_number(task, tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    model = {"name": f"{tmp_path}/own.py:inference"}
    trained = train(task, tmp_path, model, learning_rate=0.05, max_steps=200)
    assert rmse(trained.scores) < 1.15 * BEST_RMSE
    _, on_validation = trained.record.curves["validation/rmse"][-1]
    assert on_validation == pytest.approx(rmse(trained.scores), rel=0.1)


def test_a_refit_takes_the_intervals_of_the_measured_model(task, tmp_path):
    measured = train(task, tmp_path, {"name": "linear"}, refit=True).scores
    refitted = score(tmp_path / REFIT_FOLDER)
    assert Refit.load(str(tmp_path)).distance == pytest.approx(
        abs(refitted.prediction - measured.prediction).mean() / UNSEEN["y"].std(), rel=0.3
    )
    assert_intervals_follow_the_noise(refitted)
