"""`auto` for images, and the transformer, from ExampleGen to the export, with tiny weights."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from tests.dataset.test_image_writing import pipeline
from tests.modules.images import made
from tests.modules.problems import COLOURS, glow, picture
from tidegate.config import Data, Model, Train
from tidegate.dataset.writing import ExampleSettings, write_examples
from tidegate.modules import trainer
from tidegate.modules.devices import Devices
from tidegate.modules.fitting import Fitting
from tidegate.modules.images.auto import probe, selection
from tidegate.modules.images.auto.backbone import FeatureFile
from tidegate.modules.images.task import AutoTask, ImageTask
from tidegate.modules.task import ReadOptions
from tidegate.records.training import Review
from tidegate.scoring import Scorer

pytestmark = pytest.mark.slow

SWAPPED = (4, 11)
UNSEEN = np.arange(200, 230)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Makes tasks. Two labels are wrong, and eval has an enlarged copy of a training image."""
    root = tmp_path_factory.mktemp("job")
    made.transformer(root / "weights")
    for name, numbers in {"train": range(120), "eval": range(120, 130)}.items():
        rows = ["file,colour,glow,trust"]
        for n in numbers:
            (root / f"{n}.png").write_bytes(picture(7, side=32) if n == 125 else picture(n))
            rows.append(f"{n}.png,{COLOURS[(n + (n in SWAPPED)) % 3]},{1000 * glow(n)},{1 + n % 2}")
        (root / f"{name}.csv").write_text("\n".join(rows))
    paths = {"train": f"{root}/train.csv", "eval": f"{root}/eval.csv", "image": "file"}
    datasets = {}
    for label, task in {"colour": "classification", "glow": "regression"}.items():
        data = Data(kind="images", label=label, task=task, weight="trust", **paths)
        settings = ExampleSettings(data=data, columns=())
        datasets[label] = write_examples(settings, str(root / label), pipeline)
    datasets["colour"] = datasets["colour"].model_copy(update={"classes": COLOURS})

    def make(label, model, **train):
        return (AutoTask if model["name"] == "auto" else ImageTask)(
            examples=str(root / label),
            dataset=datasets[label],
            transform=None,
            model=Model(weights=str(root / "weights"), image_size=16, **model),
            train=Train(**train),
            scratch=str(tmp_path_factory.mktemp("scratch")),
        )

    return make


def trained(task):
    """The record, the review, and the export's answers for images that it has not seen."""
    export, run = f"{task.scratch}/export", f"{task.scratch}/run"
    record = trainer.train(Fitting(task, Devices(), task.scratch, run), export)
    with contextlib.closing(Scorer(export)) as model:
        answers = model.score({"image": np.array(list(map(picture, UNSEEN)), object)})
    return record, Review.find(run), answers


def test_auto_learns_from_a_sample_then_from_all_and_reviews_the_images(job, monkeypatch):
    monkeypatch.setattr(selection, "COMPARED", 50)
    record, review, answers = trained(job("colour", {"name": "auto"}, epochs=3, refit=True))
    assert answers.probabilities.argmax(axis=1).tolist() == list(UNSEEN % 3)
    assert record.probe.held_out.startswith("50 images")
    assert sorted(review.suspect_files) == ["11.png", "4.png"]
    assert {(each.given, each.predicted) for each in review.suspects} == {
        ("blue", "green"),
        ("red", "blue"),
    }
    assert review.near_copy_files == (("125.png", "7.png"),)
    assert "ignored train.epochs, train.refit" in record.warnings[0]


@pytest.mark.parametrize("freeze", [True, False])
def test_a_named_network_reads_standardised_labels_and_weights(job, freeze):
    task = job("glow", {"name": "vit", "freeze": freeze})
    ((features, labels),) = task.read(ReadOptions("train", 200, training=False))
    assert (np.mean(labels), np.std(labels)) == pytest.approx((0, 1), abs=1e-4)
    glows = np.round(
        (labels.numpy() * task.dataset.spread.deviation + task.dataset.spread.mean) / 1000
    )
    # An odd image has an odd glow, and the weight 2.
    np.testing.assert_array_equal(features["weight"], 1 + glows % 2)


def test_a_fine_tuned_network_is_served_if_it_wins(job, monkeypatch):
    verdicts, real = [], selection.clearly_beats

    def judged(losses, others):
        is_validation = len(losses) < 50
        verdicts.extend([(losses, others)] * is_validation)
        return is_validation or real(losses, others)

    monkeypatch.setattr(selection, "clearly_beats", judged)
    task = job(
        "colour",
        {"name": "auto", "freeze": False},
        max_steps=40,
        checkpoint_steps=40,
        learning_rate=0.01,
    )
    record, _, answers = trained(task)
    assert (record.probe.chosen.name, record.last_step) == ("vit, fine-tuned", 40)
    assert [len(each) for each in verdicts[0]] == [task.dataset.size("validation")] * 2
    assert answers.probabilities.argmax(axis=1).tolist() == list(UNSEEN % 3)


@pytest.mark.parametrize(
    ("model", "gpus", "expected"),
    [
        ({}, 0, False),
        ({}, 1, True),
        ({"effort": "quick"}, 1, False),
        ({"effort": "best"}, 0, True),
        ({"effort": "best", "freeze": True}, 1, False),
    ],
)
def test_effort_and_device_decide_whether_to_fine_tune(job, monkeypatch, model, gpus, expected):
    monkeypatch.setattr(probe, "_LEAST_VALIDATION", 1)
    assert probe.is_worth_trying(job("colour", {"name": "auto", **model}), gpus) == expected


def test_a_killed_runs_features_are_kept(job):
    task, config = job("colour", {"name": "auto"}), tf.compat.v1.ConfigProto()
    (backbone,), path, told = selection.backbones_for(task, 120), f"{task.scratch}/features", []
    file = FeatureFile(backbone, path)
    file.extend(task, 20, config, lambda _: None)
    whole = file.read(backbone.all_parts, np.arange(20))
    with open(path, "r+b") as stream:
        stream.truncate(whole[:13].nbytes + 5)
    file.extend(task, 20, config, told.append)
    assert told == [12, 4, 4]
    np.testing.assert_array_equal(file.read(backbone.all_parts, np.arange(20)), whole)
