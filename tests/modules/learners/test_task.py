import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.modules.learners.made import serve, table_task, with_model
from tidegate.config import Train
from tidegate.modules import trainer
from tidegate.modules.estimator import devices
from tidegate.modules.rows import Rows
from tidegate.modules.task import Reading
from tidegate.scoring import Scorer

FEATURES = {"x": "number", "noise": "number", "colour": "category"}


def table(seed, rows, colours=("red", "green", "blue")):
    """The class is an exclusive or, which no sum of each feature's effect can follow."""
    random = np.random.default_rng(seed)
    x, colour = random.normal(size=rows), random.choice(colours, rows)
    return {
        "x": list(x),
        "noise": [None if n > 1 else n for n in random.normal(size=rows)],
        "colour": list(colour),
        "w": list(random.uniform(1, 2, rows)),
        "y": list(np.where((x > 0) ^ (colour == "red"), "yes", "no")),
    }


TRAIN, VALIDATION, FRESH = table(0, 400), table(1, 50), table(2, 500)
VALIDATION["y"][0] = "a class that training lacks"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    return table_task(folder, TRAIN, FEATURES, validation=VALIDATION, weight="w")


def sent(rows, names=FEATURES):
    return {n: np.array(rows[n], object if n == "colour" else np.float32) for n in names}


def train(task, folder, in_service=None, cpus=1, **settings):
    """Trains through the real loop, and returns the export's probabilities of "yes" on FRESH."""
    task = dataclasses.replace(task, train=Train(**settings))
    found = dataclasses.replace(devices.find(task.train), cpus=cpus)
    export = str(folder / "export")
    trainer.train(task, found, str(folder / "work"), export, str(folder / "run"), in_service)
    model = Scorer(export)
    scores = model.score(sent(FRESH, task.inputs()))
    model.close()
    return scores.probabilities[:, 1]


def accuracy(probabilities):
    return np.mean((probabilities > 0.5) == (np.array(FRESH["y"]) == "yes"))


@pytest.fixture(scope="module")
def trained(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return folder, train(task, folder)


def test_training_reads_what_serving_computes(task):
    ((features, labels),) = task.read(Reading("validation", 64, False)).as_numpy_iterator()
    order = np.argsort(features["weight"])
    known = {name: np.array(values[1:]) for name, values in VALIDATION.items()}
    known = {name: values[np.argsort(known["w"])] for name, values in known.items()}
    np.testing.assert_allclose(features["weight"][order], known["w"], rtol=1e-6)
    assert [task.classes[label] for label in labels[order]] == list(known["y"])
    for name, matrix in serve(task, **sent(known)).items():
        np.testing.assert_allclose(features[name][order], matrix, atol=1e-6)


def test_a_learner_may_read_the_same_rows_as_arrays(task):
    ((features, labels),) = task.read(Reading("validation", 64, False)).as_numpy_iterator()
    rows = Rows.concat(task.rows("validation"))
    assert len(rows) == 49 and not rows.groups.any()
    np.testing.assert_array_equal(rows.labels, labels)
    np.testing.assert_equal({**rows.features, "weight": rows.weights}, features)
    np.testing.assert_array_equal(rows.take([3, 1]).features["ids"], features["ids"][[3, 1]])


def test_validating_gives_the_metrics_and_leaves_nothing(task, tmp_path):
    request = trainer.TrainingRequest(
        examples=task.examples,
        transform=task.examples.replace("examples", "transform"),
        settings={"model": "{}", "train": '{"max_steps": 100}'},
        folder=str(tmp_path / "trial"),
    )
    metrics = trainer.validate(request)
    assert metrics["accuracy"] > 0.85 and metrics["loss"] < 0.4
    assert not list(tmp_path.iterdir())


def test_workers_share_the_rows_out(task):
    def weights(worker):
        batches = task.read(Reading("train", 200, True, worker=worker, workers=2))
        return list(next(batches.as_numpy_iterator())[0]["weight"])

    np.testing.assert_allclose(sorted(weights(0) + weights(1)), sorted(TRAIN["w"]), rtol=1e-6)


def test_the_defaults_learn_an_interaction_from_a_small_table(trained):
    assert accuracy(trained[1]) > 0.95


def test_the_linear_model_cannot(task, tmp_path):
    assert accuracy(train(with_model(task, name="linear"), tmp_path, max_steps=100)) < 0.8


@pytest.mark.slow
def test_mixed_precision_and_xla_learn_it_too(task, tmp_path):
    task = with_model(task, batch_norm=True)
    probabilities = train(task, tmp_path, max_steps=150, precision="mixed_bfloat16", xla=True)
    assert probabilities.dtype == np.float32
    assert accuracy(probabilities) > 0.93


@pytest.mark.slow
def test_two_devices_learn_it_too(task, tmp_path):
    assert accuracy(train(task, tmp_path, cpus=2, max_steps=150)) > 0.93


@pytest.mark.slow
def test_the_canned_model_learns_it_with_class_weights(task, tmp_path):
    task = with_model(task, name="canned_wide_deep")
    settings = {"max_steps": 200, "learning_rate": 0.01, "class_weights": "balanced"}
    assert accuracy(train(task, tmp_path, **settings)) > 0.93


def test_a_warm_start_survives_new_values_and_reordered_features(task, trained, tmp_path):
    grown = {**TRAIN, "colour": ["teal"] * 2 + ["pink"] * 2 + ["grey"] * 2 + TRAIN["colour"][6:]}
    later = table_task(tmp_path, grown, dict(reversed(FEATURES.items())))
    before, after = (each.encoding.id_names() for each in (task, later))
    assert before != after[: len(before)]
    folder, wanted = trained
    settings = {"max_steps": 1, "learning_rate": 1e-9}
    found = train(later, tmp_path, str(folder / "export"), **settings)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("only", ["x", "colour"])
def test_a_table_may_have_features_of_one_type(only, tmp_path):
    task = table_task(tmp_path, TRAIN, {only: FEATURES[only]})
    features, _ = next(iter(task.read(Reading("train", 8, True))))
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
