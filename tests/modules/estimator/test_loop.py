"""Checkpoints, early stopping, resuming, warm starts and devices, through the real loop."""

import dataclasses
import logging

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import log_loss

from tests.modules.toy import COLOURS, Toy, rows, toy, tracing, train
from tidegate.errors import InputError
from tidegate.modules.devices import Devices
from tidegate.modules.estimator import loop, summaries
from tidegate.modules.task import WEIGHT
from tidegate.records.training import PROGRESS, Training


def overfitting(**settings):
    data = {"train": rows(48, noise=3), "validation": rows(300, seed=1, noise=3)}
    settings = {"max_steps": 2000, "checkpoint_steps": 10, "patience": 3, **settings}
    return toy(data, {"hidden_units": (64, 64)}, learning_rate=0.003, **settings)


def exported_loss(trained, split="validation"):
    actual, scores = trained.score(split)
    return log_loss(actual, scores.probabilities)


@pytest.fixture(scope="module")
def overfit(tmp_path_factory):
    return train(overfitting(export_latest=2), tmp_path_factory.mktemp("overfit"))


def test_an_overfitting_run_stops_early_and_exports_its_best_checkpoint(overfit):
    losses, record = overfit.curve("validation/loss"), overfit.record
    best = min(losses, key=losses.get)
    assert record.last_step == best + 3 * 10 < record.planned_steps == 2000
    assert record.exported_step == best
    assert exported_loss(overfit) == pytest.approx(losses[best], abs=1e-5)
    assert losses[record.last_step] > losses[best] + 0.001
    assert Training.load(str(overfit.folder / "run")) == record


def test_only_the_best_and_the_latest_checkpoints_stay(overfit):
    last, best = overfit.record.last_step, overfit.record.exported_step
    kept = {path.stem for path in (overfit.folder / "resume").rglob("*.index")}
    assert kept == {f"model.ckpt-{step}" for step in (best, last - 10, last)}
    latest = {path.name for path in (overfit.folder / "run" / "latest").iterdir()}
    assert latest == {str(last - 10), str(last)}


def test_the_final_checkpoint_is_exported_on_request_even_after_an_early_stop(overfit, tmp_path):
    final = train(overfitting(export="final"), tmp_path)
    last = overfit.record.last_step
    assert final.record.exported_step == last
    assert exported_loss(final) == pytest.approx(overfit.curve("validation/loss")[last], abs=1e-5)


def test_a_run_that_had_stopped_early_does_not_train_on(overfit, tmp_path):
    again = train(overfitting(), tmp_path, resume=overfit.folder / "resume")
    assert again.record.first_step == again.record.last_step == overfit.record.last_step
    assert again.record.exported_step == overfit.record.exported_step


def test_a_tie_goes_to_the_later_checkpoint(tmp_path):
    task = toy(max_steps=6, checkpoint_steps=2, learning_rate=1e-9, monitor="accuracy")
    trained = train(task, tmp_path)
    assert len(set(trained.curve("validation/accuracy").values())) == 1
    assert trained.record.exported_step == 6


def test_a_run_cut_off_before_an_evaluation_resumes_with_whole_curves(tmp_path, monkeypatch):
    evaluate = loop.Validator.__call__

    def interrupted(self, checkpoint):
        if checkpoint.endswith("-20"):
            raise KeyboardInterrupt
        return evaluate(self, checkpoint)

    settings = {"max_steps": 35, "checkpoint_steps": 10}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Validator, "__call__", interrupted)
        train(toy(**settings), tmp_path / "first", resume=tmp_path)
    resumed = train(toy(**settings), tmp_path / "second", resume=tmp_path)
    assert (resumed.record.first_step, resumed.record.last_step) == (20, 35)
    assert list(resumed.logged("loss", "validation")) == [10, 20, 30, 35]
    losses = resumed.logged("loss")
    assert losses[20] < 0.7 * losses[0]


def test_without_validation_examples_the_final_checkpoint_is_exported(tmp_path):
    record = train(toy({"train": rows(64)}, patience=1, checkpoint_steps=2), tmp_path).record
    assert record.exported_step == record.planned_steps == 10
    assert "validation split is empty" in record.warnings[0]


def test_a_loss_that_is_not_finite_stops_the_run_with_advice(tmp_path):
    task = toy(optimizer="sgd", learning_rate=1e30, variable_summaries=True)
    with pytest.raises(InputError, match=r"(?s)no longer a finite number.*train\.learning_rate"):
        train(task, tmp_path)
    assert not (tmp_path / "export").exists()


def test_running_out_of_memory_stops_the_run_with_advice(tmp_path):
    class Vast(Toy):
        def inference(self, inputs, classes, training):
            beyond_any_address = tf.fill([tf.size(inputs["ids"], "int64") * 2**50], 1.0)
            return super().inference(inputs, classes, training) + beyond_any_address[0]

    with pytest.raises(InputError, match=r"batches of 32 ran out of memory\.\nLower train"):
        train(toy(kind=Vast), tmp_path)


def test_progress_is_reported_sparingly_and_reaches_the_end(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(summaries, "_SECONDS_BETWEEN_REPORTS", 3600)
    with caplog.at_level(logging.INFO, PROGRESS.name):
        train(toy(max_steps=30), tmp_path)
    assert [r.args[:2] for r in caplog.records if r.name == PROGRESS.name] == [(1, 30), (30, 30)]


def test_the_seed_decides_the_run(tmp_path):
    model = {"dropout": 0.3, "batch_norm": True}
    first, second, other = (
        train(toy(model=model, seed=seed), tmp_path / str(number)).record.curves
        for number, seed in enumerate((3, 3, 4))
    )
    assert first == second
    assert first["validation/loss"] != other["validation/loss"]


class TestWarmStart:
    CLASSES = ("x", "y", "z")

    def task(self, classes=CLASSES, model=None, **settings):
        data = {
            "train": rows(256, classes=self.CLASSES),
            "validation": rows(200, seed=1, classes=self.CLASSES),
        }
        return toy(data, {"batch_norm": True, **(model or {})}, classes, **settings)

    @pytest.fixture(scope="class")
    def old(self, tmp_path_factory):
        return train(self.task(), tmp_path_factory.mktemp("old"))

    @pytest.mark.parametrize("devices", [Devices(), Devices(cpus=2)], ids=str)
    def test_it_begins_at_the_old_loss_though_words_and_classes_moved(self, old, tmp_path, devices):
        @dataclasses.dataclass
        class Still(Toy):
            """Leaves the batch-norm statistics alone, so that the loss shows they were kept."""

            def inference(self, inputs, classes, training):
                return super().inference(inputs, classes, training=False)

        task = self.task(("z", "x", "y"), kind=Still, max_steps=1, batch_size=256)
        task.vocabulary = ("pink", *reversed(COLOURS))
        warm = train(task, tmp_path, devices, in_service=old.export)
        before = exported_loss(old, "train")
        assert before < 0.5
        assert warm.logged("loss")[0] == pytest.approx(before, abs=1e-5)
        assert not warm.record.warnings

    def test_ftrl_keeps_the_inherited_weights(self, old, tmp_path):
        task = self.task(optimizer="ftrl", learning_rate=1e-4, max_steps=2)
        warm = train(task, tmp_path, in_service=old.export)
        for name, weights in old.weights().items():
            if "moving" not in name:
                np.testing.assert_allclose(warm.weights()[name], weights, atol=1e-3)

    def test_the_run_says_what_it_could_not_inherit(self, old, tmp_path):
        task = self.task(model={"hidden_units": (5,)}, max_steps=1)
        (warning,) = train(task, tmp_path, in_service=old.export).record.warnings
        assert "5 of 7 variables are new or changed shape" in warning


def test_two_devices_give_the_weights_of_one_at_the_same_global_batch(tmp_path):
    data = {"train": rows(256), "validation": rows(50, seed=1)}
    data["train"][WEIGHT] = np.random.default_rng(0).exponential(1000, 256)
    # Unlike Adam, SGD shows a gradient that is scaled wrongly. The clip bites on some steps.
    settings = {"optimizer": "sgd", "learning_rate": 0.1, "l2": 0.01, "clip_norm": 0.5}
    one, two = (
        train(toy(data, export="final", **settings), tmp_path / str(cpus), Devices(cpus=cpus))
        for cpus in (1, 2)
    )
    norms = one.curve("train/gradient_norm").values()
    assert min(norms) < 0.5 < max(norms)
    assert (one.record.devices, two.record.devices) == ("CPU", "2 CPUs")
    for name, weights in one.weights().items():
        np.testing.assert_allclose(two.weights()[name], weights, atol=1e-5)
    for curve in ("train/loss", "train/gradient_norm"):
        assert two.curve(curve) == pytest.approx(one.curve(curve), abs=1e-4)


class TestMixedPrecisionAndXla:
    def task(self, **settings):
        data = {"train": rows(512), "validation": rows(3000, seed=1)}
        return toy(data, {"batch_norm": True}, epochs=8, schedule="cosine", **settings)

    @pytest.fixture(scope="class")
    def plain(self, tmp_path_factory):
        actual, scores = train(self.task(), tmp_path_factory.mktemp("plain")).score()
        return np.mean(actual == scores.predicted)

    @pytest.mark.parametrize(
        ("precision", "cpus"), [("mixed_bfloat16", 1), ("mixed_float16", 1), ("mixed_float16", 2)]
    )
    def test_they_train_a_float32_export_as_good_as_the_plain_one(
        self, plain, tmp_path, precision, cpus
    ):
        devices = Devices(cpus=cpus, precision=precision, xla=True)
        with tracing() as traced:
            trained = train(self.task(clip_norm=5), tmp_path, devices)
        actual, scores = trained.score()
        assert plain > 0.85
        assert np.mean(actual == scores.predicted) == pytest.approx(plain, abs=0.01)

        narrow = tf.as_dtype(precision.removeprefix("mixed_")).as_datatype_enum
        assert "_XlaRun" in traced.ran
        assert {node.attr["T"].type for node in traced.written if node.op == "MatMul"} == {narrow}
        served = tf.compat.v1.saved_model.load(
            tf.compat.v1.Session(graph=tf.Graph()), ["serve"], trained.export
        )
        assert narrow not in {a.type for node in served.graph_def.node for a in node.attr.values()}
        assert {weights.dtype.name for weights in trained.weights().values()} == {"float32"}
        assert tf.keras.mixed_precision.global_policy().name == "float32"
