import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.modules.learners.made import serve, table_task, trained, with_model
from tests.modules.problems import XOR_FEATURES, XOR_TRAIN
from tidegate.config import Train
from tidegate.modules import trainer
from tidegate.modules.rows import Rows
from tidegate.modules.task import ReadOptions


@pytest.fixture
def task(xor):
    return xor.task


def test_only_a_small_step_of_a_plain_network_is_light(task):
    plain = with_model(task, name="dnn", hidden_units=(256, 64))
    assert plain.is_light(512) and not plain.is_light(1024)
    assert not with_model(task, name="canned_wide_deep").is_light(1)


def test_training_reads_what_serving_computes(task, xor):
    ((features, labels),) = task.read(ReadOptions("validation", 64, False)).as_numpy_iterator()
    order = np.argsort(features["weight"])
    known = {name: np.array(values) for name, values in xor.validation.items()}
    known = {name: values[np.argsort(known["w"])] for name, values in known.items()}
    np.testing.assert_allclose(features["weight"][order], known["w"], rtol=1e-6)
    assert [task.classes[label] for label in labels[order]] == list(known["y"])
    for name, matrix in serve(task, **xor.sent(known)).items():
        np.testing.assert_allclose(features[name][order], matrix, atol=1e-6)


@pytest.mark.slow
def test_a_client_s_text_gives_the_features_that_training_had(problem_named):
    reviews = problem_named("reviews")
    stored = Rows.concat(reviews.task.rows("validation"))
    served = serve(reviews.task, **reviews.sent(reviews.validation))
    for name, matrix in stored.features.items():
        # The cache shuffles its rows.
        np.testing.assert_allclose(np.sort(served[name], 0), np.sort(matrix, 0), atol=1e-4)


def test_a_learner_may_read_the_same_rows_as_arrays(task):
    ((features, labels),) = task.read(ReadOptions("validation", 64, False)).as_numpy_iterator()
    rows = Rows.concat(task.rows("validation"))
    assert len(rows) == 49 and not rows.groups.any()
    np.testing.assert_array_equal(rows.labels, labels)
    np.testing.assert_equal({**rows.features, "weight": rows.weights}, features)
    np.testing.assert_array_equal(rows.take([3, 1]).features["ids"], features["ids"][[3, 1]])


def test_validating_gives_the_metrics_and_leaves_nothing(task, tmp_path):
    request = trainer.TrainingRequest(
        examples=task.examples,
        transform=task.examples.replace("examples", "transform"),
        settings={"model": task.model.as_json(), "train": '{"max_steps": 100}'},
        folder=str(tmp_path / "trial"),
    )
    metrics = trainer.validate(request)
    assert metrics["accuracy"] > 0.85 and metrics["loss"] < 0.4
    assert not list(tmp_path.iterdir())


def test_workers_share_the_rows_out(task):
    def weights(worker):
        batches = task.read(ReadOptions("train", 200, True, worker=worker, workers=2))
        return list(next(batches.as_numpy_iterator())[0]["weight"])

    np.testing.assert_allclose(sorted(weights(0) + weights(1)), sorted(XOR_TRAIN["w"]), rtol=1e-6)


def accuracy(xor, fit):
    probabilities = fit.scorer.score(xor.sent(xor.unseen)).probabilities
    assert probabilities.dtype == np.float32
    return np.mean((probabilities[:, 1] > 0.5) == (np.array(xor.unseen["y"]) == "yes"))


def test_the_linear_model_cannot_learn_an_interaction(xor, tmp_path):
    fit = trained(with_model(xor.task, name="linear"), tmp_path, max_steps=100)
    assert accuracy(xor, fit) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ({"batch_norm": True}, {"max_steps": 150, "precision": "mixed_bfloat16", "xla": True}),
        ({}, {"max_steps": 150, "cpus": 2}),
        ({"name": "tabm"}, {"max_steps": 200, "cpus": 2, "precision": "mixed_bfloat16"}),
    ],
)
def test_networks_learn_it_on_two_devices_and_in_mixed_precision(xor, tmp_path, model, settings):
    assert accuracy(xor, trained(with_model(xor.task, **model), tmp_path, **settings)) > 0.93


@pytest.mark.parametrize("only", ["x", "colour"])
def test_a_table_may_have_features_of_one_type(only, tmp_path):
    task = table_task(tmp_path, XOR_TRAIN, {only: XOR_FEATURES[only]})
    features, _ = next(iter(task.read(ReadOptions("train", 8, True))))
    logits = task.inference(task.prepare(features), 2, training=False)
    assert np.isfinite(special.softmax(logits.numpy())).all() and logits.shape == (8, 2)
    canned = with_model(task, name="canned_wide_deep")
    with tf.Graph().as_default():
        raw = {only: tf.compat.v1.placeholder(task.inputs()[only], [None])}
        estimator = canned.canned()
        spec = estimator.model_fn(canned.serve(raw), None, "infer", estimator.config)
    assert spec.predictions["logits"].shape.as_list() == [None, 1]


def test_ignored_settings_are_named(task):
    assert with_model(task, hidden_units=(4,), dropout=0.0).warnings() == []
    (warning,) = with_model(task, name="linear", hidden_units=(4,), dropout=0.0).warnings()
    assert "model.hidden_units, model.dropout" in warning
    assert "model.effort" in with_model(task, name="tabm", effort="best").warnings()[0]
    assert with_model(task, name="auto", effort="best").warnings() == []
    canned = dataclasses.replace(with_model(task, name="canned_wide_deep"), train=Train(l2=0.1))
    assert "train.l2" in canned.warnings()[0]


def test_a_tiny_validation_split_picks_a_checkpoint_only_on_request(task):
    assert task.defaults().export == "final"
    assert dataclasses.replace(task, train=Train(patience=2)).defaults().export == "best"


@pytest.mark.parametrize("rows", [20, 200, 30_000, 3_300_000])
def test_default_runs_are_of_a_similar_number_of_steps(task, rows):
    dataset = task.dataset.model_copy(update={"counts": {"train": {"a": rows}}})
    defaults = dataclasses.replace(task, dataset=dataset).defaults()
    assert 400 <= defaults.epochs * rows / defaults.batch_size <= 5000
