"""Schedules, optimizers, clipping, penalties and weights, through the real loop."""

import math

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from tests.modules.toy import Toy, rows, toy, train
from tidegate.modules.estimator.internals import Muon
from tidegate.modules.task import WEIGHT

START = np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)
DATA = {"train": rows(64, lean=1)}
X = np.column_stack([DATA["train"]["a"], DATA["train"]["b"]]).astype(float)
Y = (DATA["train"]["label"] == "yes").astype(int)


class Linear(Toy):
    """One kernel with a known start, so that NumPy can follow every step."""

    def inference(self, inputs, classes, training):
        return tf.keras.layers.Dense(classes, use_bias=False)(inputs["numbers"])

    def initial_value(self, variable):
        return START if "kernel:" in variable.name else None


def linear(folder, data=DATA, **settings):
    trained = train(toy(data, kind=Linear, **{"batch_size": 64, **settings}), folder)
    return trained, trained.weights()["model/dense/kernel"]


def losses(kernel):
    return -np.log(softmax(X @ kernel, axis=1)[np.arange(len(Y)), Y])


def gradient(kernel):
    return X.T @ (softmax(X @ kernel, axis=1) - np.eye(2)[Y]) / len(Y)


# An epoch is 4 steps, and the run 24.
SCHEDULES = {
    "constant": ({"warmup_epochs": 1}, lambda s: min(1, (s + 1) / 4)),
    "piecewise": (
        {"decay_at": (2, 4.5), "decay": 0.5},
        lambda s: 1 if s < 8 else 0.5 if s < 18 else 0.25,
    ),
    "exponential": (
        {"period": 2, "warmup_epochs": 0.5},
        lambda s: (s + 1) / 2 if s < 2 else 0.1 ** ((s - 2) / 8),
    ),
    "cosine": (
        {"period": 2, "warmup_epochs": 1},
        lambda s: (s + 1) / 4 if s < 4 else (1 + math.cos(math.pi * ((s - 4) % 8) / 8)) / 2,
    ),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_logged_rates_follow_the_formula(tmp_path, schedule):
    settings, share = SCHEDULES[schedule]
    trained, _ = linear(tmp_path, epochs=6, batch_size=16, schedule=schedule, **settings)
    expected = {step: 0.02 * share(step) for step in range(24)}
    assert trained.logged("learning_rate") == pytest.approx(expected, rel=1e-6)


def sgd(slots, g, step):
    slots["velocity"] = 0.5 * slots.get("velocity", 0) + g
    return slots["velocity"]


def adagrad(slots, g, step):
    slots["squares"] = slots.get("squares", 0.1) + g**2
    return g / np.sqrt(slots["squares"])


def adam(slots, g, step):
    slots["m"] = 0.9 * slots.get("m", 0) + 0.1 * g
    slots["v"] = 0.999 * slots.get("v", 0) + 0.001 * g**2
    return slots["m"] / (1 - 0.9**step) / np.sqrt(slots["v"] / (1 - 0.999**step))


# Without penalties of its own, Ftrl takes Adagrad's steps.
@pytest.mark.parametrize(
    ("name", "direction"), [("sgd", sgd), ("adam", adam), ("adagrad", adagrad), ("ftrl", adagrad)]
)
def test_each_optimizer_takes_its_own_steps_at_the_scheduled_rate(tmp_path, name, direction):
    settings = {"learning_rate": 0.3, "schedule": "piecewise", "momentum": 0.5}
    _, kernel = linear(tmp_path, optimizer=name, max_steps=4, **settings)
    expected, slots = START.astype(float), {}
    for step, rate in enumerate([0.3, 0.3, 0.03, 0.003], 1):
        expected -= rate * direction(slots, gradient(expected), step)
    np.testing.assert_allclose(kernel, expected, atol=1e-5)


def test_clipping_bounds_the_update(tmp_path):
    trained, kernel = linear(
        tmp_path, optimizer="sgd", learning_rate=2, clip_norm=0.01, max_steps=1
    )
    norm = np.linalg.norm(gradient(START))
    assert trained.logged("gradient_norm")[0] == pytest.approx(norm, rel=1e-5)
    assert norm > 0.1
    np.testing.assert_allclose(kernel, START - 2 * 0.01 * gradient(START) / norm, atol=1e-6)


def test_l2_is_in_the_loss_and_in_the_update_exactly_once(tmp_path):
    trained, kernel = linear(tmp_path, optimizer="sgd", learning_rate=0.1, l2=0.3, max_steps=1)
    expected = losses(START).mean() + 0.3 * (START**2).sum() / 2
    assert trained.logged("loss")[0] == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(kernel, START - 0.1 * (gradient(START) + 0.3 * START), atol=1e-6)


def test_example_weights_are_in_the_loss_but_not_in_the_metrics(tmp_path):
    weights = np.random.default_rng(0).exponential(1e5, len(Y))
    data = {split: {**DATA["train"], WEIGHT: weights} for split in ("train", "validation")}
    trained, kernel = linear(tmp_path, data, max_steps=1)
    expected = [np.average(losses(k), weights=weights) for k in (START, kernel)]
    assert trained.logged("loss")[0] == pytest.approx(expected[0], rel=1e-5)
    assert trained.curve("validation/loss")[1] == pytest.approx(expected[1], rel=1e-5)
    assert trained.curve("validation/accuracy")[1] == np.mean((X @ kernel).argmax(axis=1) == Y)


@pytest.mark.parametrize("shape", [(6, 4), (4, 2, 6)])
def test_muon_steps_along_the_gradient_made_orthogonal(shape):
    start, slope = np.float32(np.random.default_rng(0).normal(size=(2, *shape)))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        hidden, other = (tf.Variable(start, name=f"{n}/kernel") for n in ("hidden_1", "logits"))
        step = Muon(tf.constant(0.1)).apply_gradients([(slope, hidden), (slope, other)])
        session.run(tf.compat.v1.global_variables_initializer())
        session.run(step)
        moved, by_adam = (
            (start * (1 - 0.1 * Muon.DECAY) - session.run(v)) for v in (hidden, other)
        )
    np.testing.assert_allclose(by_adam, 0.1 * np.sign(slope), atol=1e-4)
    moves, slopes = (x.reshape(shape[0], -1, shape[-1]).swapaxes(0, 1) for x in (moved, slope))
    left, _, right = np.linalg.svd(slopes, full_matrices=False)
    # Four steps bring the singular values to within about 0.3 of 1.
    assert np.linalg.norm(moves / 0.1 / Muon.GAIN - left @ right, 2, axis=(1, 2)).max() < 0.35
