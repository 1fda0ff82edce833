"""Which runs share checkpoints, and the largest network's training step."""

import os
import types

import numpy as np
import pytest
import tensorflow as tf

from tests.modules.toy import tracing, train
from tidegate.config import Config, Model, Train
from tidegate.modules import trainer
from tidegate.modules.devices import Devices
from tidegate.modules.images.feeding import MIRRORED
from tidegate.modules.images.task import ImageTask
from tidegate.records.dataset import IMAGE, Dataset
from tidegate.records.manifest import Manifest


def arguments(
    root, digest="code", examples=2, written=1000, in_service=None, tuned=None, **sections
):
    """What the stock Trainer passes to `run_fn`."""
    artifacts = root / "artifacts"
    examples = artifacts / "ExampleGen" / "examples" / str(examples)
    transform = artifacts / "Transform" / "transform_graph" / "6"
    for path in (examples / Dataset.FILE, transform / "transform_fn" / "saved_model.pb"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (written, written))
    baseline = artifacts / "Baseline" / "baseline" / str(in_service)
    if in_service:
        Manifest(kind="table", classes=(), tensors={}, run=in_service).save(str(baseline))
    config = Config(name="n", data={"train": "t", "label": "l"}, **sections)
    return types.SimpleNamespace(
        train_files=[f"{examples}/Split-train/*"],
        transform_graph_path=str(transform),
        base_model=f"{baseline}/Format-Serving",
        model_run_dir=str(artifacts / "Trainer" / "model_run" / "7"),
        custom_config={**trainer.settings(config), "digest": digest},
        hyperparameters=tuned,
    )


def test_only_the_same_inputs_settings_and_code_share_checkpoints(tmp_path):
    changes = [
        {},
        {"digest": "edited"},
        {"examples": 9},
        {"written": 2000},
        {"in_service": 1},
        {"in_service": 2},
        {"model": {"hidden_units": [8]}},
        {"train": {"seed": 1}},
        {"tuned": {"train": '{"seed": 2}'}},
    ]
    folders = [
        trainer.TrainingRequest.of(arguments(tmp_path, **change)).folder for change in changes
    ]
    assert len(set(folders)) == len(changes)
    assert os.path.dirname(folders[0]) == str(tmp_path / "artifacts" / "Trainer" / "resume")

    moved = trainer.TrainingRequest.of(arguments(tmp_path / "moved", gate={"min_accuracy": 0.5}))
    assert os.path.basename(moved.folder) == os.path.basename(folders[0])
    assert moved.in_service is None


@pytest.mark.slow
def test_darknet53s_training_step_compiles_under_xla_in_mixed_precision(tmp_path):
    class Noise(ImageTask):
        def read(self, reading):
            pixels = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
            batch = {IMAGE: pixels, MIRRORED: [True, True, False, False]}, np.int64([0, 1, 0, 1])
            return tf.data.Dataset.from_tensors(batch).repeat()

    counts = {"train": {"a": 2, "b": 2}}
    dataset = Dataset(kind="images", label="label", columns=(), counts=counts, classes=("a", "b"))
    model = Model(name="darknet53", image_size=32)
    task = Noise("", dataset, None, model, Train(max_steps=1, batch_size=4), "")
    with tracing() as traced:
        trained = train(task, tmp_path, Devices(precision="mixed_bfloat16", xla=True))

    convolutions = [node for node in traced.written if node.op == "Conv2D"]
    assert len(convolutions) == 52
    assert {node.attr["T"].type for node in convolutions} == {tf.bfloat16.as_datatype_enum}
    # An op that XLA had not taken into one of its programs would be among those that ran.
    assert not {op for op in traced.ran if "Conv2D" in op or "BatchNorm" in op or "Apply" in op}
    assert "_XlaRun" in traced.ran
    assert trained.logged("gradient_norm")[0] > 0
