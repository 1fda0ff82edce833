"""The image task through the real training loop and export, on a few made-up images."""

import io
import json
import os

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image
from safetensors.numpy import save_file
from tensorflow.core.protobuf import saved_model_pb2

from tidegate.config import Model, Train
from tidegate.dataset import shards
from tidegate.dataset.shards import add_pixels
from tidegate.errors import InputError
from tidegate.modules import trainer
from tidegate.modules.devices import Devices
from tidegate.modules.fitting import Fitting
from tidegate.modules.images import feeding, weights
from tidegate.modules.images.task import ImageTask
from tidegate.modules.task import ReadOptions
from tidegate.records.dataset import Dataset, pixels_folder
from tidegate.scoring import Scorer

CLASSES = ("red", "green", "blue")
PREPROCESSING = {"input_size": [3, 32, 32], "crop_pct": 0.8, "mean": [0.5] * 3, "std": [0.25] * 3}


def picture(number):
    """Noise, tinted with the colour of its class."""
    pixels = np.random.default_rng(number).integers(0, 128, (40, 50, 3), np.uint8)
    pixels[..., number % 3] += 127
    return Image.fromarray(pixels)


def png(image, **options):
    image.save(encoded := io.BytesIO(), "PNG", **options)
    return encoded.getvalue()


def record(number):
    example = tf.train.Example()
    add_pixels(example, png(picture(number)))
    example.features.feature["label"].bytes_list.value.append(CLASSES[number % 3].encode())
    return example.SerializeToString()


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    examples = str(tmp_path_factory.mktemp("examples"))
    splits = {"train": range(24), "validation": range(24, 30)}
    for split, numbers in splits.items():
        shards.write(os.path.join(pixels_folder(examples, split), "0"), map(record, numbers))
    counts = {split: dict.fromkeys(CLASSES, len(part) // 3) for split, part in splits.items()}
    dataset = Dataset(kind="images", label="label", columns=(), counts=counts, classes=CLASSES)

    def make(model, **train):
        scratch = str(tmp_path_factory.mktemp("scratch"))
        model = Model(**{"name": "cnn", **model})
        return ImageTask(examples, dataset, None, model, Train(**train), scratch)

    return make


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """The settings of a ResNet-18 whose "pretrained" weights are random, with a head for five."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("weights")
    shapes = {**weights.RESNETS["resnet18"].shapes(), "fc.weight": (5, 512), "fc.bias": (5,)}

    def values(name, shape):
        if len(shape) > 1:
            return random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        return random.random(shape, np.float32) / 10 + name.endswith(("weight", "var"))

    save_file({n: values(n, shape) for n, shape in shapes.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"pretrained_cfg": PREPROCESSING}))
    return {"name": "resnet18", "weights": str(folder / "model.safetensors")}


class Trained:
    def __init__(self, task, devices=None, in_service=None):
        self.task, self.export = task, f"{task.scratch}/export"
        run = f"{task.scratch}/run"
        fitting = Fitting(task, devices or Devices(), task.scratch, run, in_service)
        self.record = trainer.train(fitting, self.export)

    def probabilities(self, images):
        model = Scorer(self.export)
        try:
            return model.score({"image": np.array(images, object)}).probabilities
        finally:
            model.close()

    def variables(self):
        reader = tf.train.load_checkpoint(f"{self.export}/variables/variables")
        names = set(reader.get_variable_to_shape_map()) - {"global_step"}
        return {name: reader.get_tensor(name) for name in names}

    def moved(self):
        """Whether each variable of the body differs from its pretrained value."""
        pretrained = weights.fetch(self.task.model.weights)
        torch_names = {"kernel": "weight", "gamma": "weight", "beta": "bias"}
        torch_names |= {"moving_mean": "running_mean", "moving_variance": "running_var"}
        moved = {}
        for name, value in self.variables().items():
            if "/resnet/" in name:
                *scopes, own = name.split("/resnet/")[1].split("/")
                before = pretrained.tensor(".".join([*scopes, torch_names[own]]))
                moved[name] = not np.array_equal(value, before)
        assert len(moved) == 100
        return moved


@pytest.fixture(scope="module")
def head_alone(task, resnet):
    return Trained(task(resnet, max_steps=40, batch_size=8, checkpoint_steps=40))


@pytest.fixture(scope="module")
def whole(task, resnet):
    return Trained(task({**resnet, "freeze": False}, max_steps=4, batch_size=8))


@pytest.mark.slow
def test_a_frozen_body_and_its_statistics_stay_while_the_head_learns(head_alone):
    assert not any(head_alone.moved().values())
    unseen = head_alone.probabilities([png(picture(number)) for number in range(30, 36)])
    assert unseen.argmax(axis=1).tolist() == [0, 1, 2, 0, 1, 2]


@pytest.mark.slow
def test_the_whole_network_moves_with_its_statistics(whole):
    assert all(whole.moved().values())


@pytest.mark.slow
@pytest.mark.parametrize("run", ["head_alone", "whole"])
def test_the_export_gives_the_loss_that_validation_measured(run, request):
    trained, numbers = request.getfixturevalue(run), np.arange(24, 30)
    probabilities = trained.probabilities([png(picture(number)) for number in numbers])
    served = -np.log(probabilities[range(6), numbers % 3]).mean()
    measured = dict(trained.record.curves["validation/loss"])[trained.record.exported_step]
    assert served == pytest.approx(measured, rel=1e-3, abs=1e-6)


@pytest.mark.slow
def test_a_warm_start_leaves_a_frozen_body_as_pretrained(task, resnet, whole):
    again = Trained(task(resnet, max_steps=1, warm_start=True), in_service=whole.export)
    assert not any(again.moved().values())


@pytest.mark.slow
def test_the_exported_graph_holds_no_weights_and_no_python(head_alone):
    with open(f"{head_alone.export}/saved_model.pb", "rb") as file:
        content = file.read()
    graph = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0]
    assert len(content) < 2e6
    assert not [op.name for op in graph.meta_info_def.stripped_op_list.op if "PyFunc" in op.name]


@pytest.mark.slow
def test_features_are_computed_once(head_alone, monkeypatch):
    monkeypatch.setattr(feeding.FeatureSource, "_write", None)
    batches = head_alone.task.read(ReadOptions("train", 24, training=True)).take(3)
    assert [np.bincount(labels).tolist() for _, labels in batches] == [[8, 8, 8]] * 3


@pytest.mark.slow
def test_batch_norm_averages_move_under_mixed_precision_and_xla(task):
    model = {"name": "alexnet", "image_size": 16}
    devices = Devices(precision="mixed_bfloat16", xla=True)
    trained = Trained(task(model, max_steps=1, batch_size=4), devices)
    means = [value for name, value in trained.variables().items() if name.endswith("moving_mean")]
    assert len(means) == 5
    assert all(mean.any() for mean in means)


def test_your_own_model_learns_and_is_served_upright(task, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import tensorflow as tf\n\n"
        "def inference(images, classes, training):\n"
        "    assert images.shape[1:] == (12, 12, 3) and images.dtype == tf.float32\n"
        "    return tf.keras.layers.Dense(classes)(tf.keras.layers.Flatten()(images))\n"
    )
    model = {"name": f"{tmp_path}/mine.py:inference", "image_size": 12, "augment": True}
    trained = Trained(task(model, max_steps=20, batch_size=8))
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    sideways = picture(30).transpose(Image.Transpose.ROTATE_90)
    images = [*(png(picture(n)) for n in (30, 31, 32)), png(sideways, exif=tags), png(sideways)]

    probabilities = trained.probabilities(images)
    assert probabilities[:3].argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(probabilities[3], probabilities[0], rtol=1e-5)
    assert not np.allclose(probabilities[4], probabilities[0], rtol=1e-3, atol=0)


def test_the_weights_own_preprocessing_is_served(task, resnet):
    pretrained = task(resnet)
    served = pretrained.prepare(pretrained.serve({"image": tf.constant([png(picture(0))])}))
    # The shorter side is already 32 / 0.8, so the view is a plain crop.
    expected = (np.array(picture(0))[4:36, 9:41] / 255 - 0.5) / 0.25
    np.testing.assert_allclose(served[0], expected, atol=1e-5)


def test_keeping_the_head_needs_weights_with_as_many_classes(task, resnet):
    with pytest.raises(InputError, match=r"(?s)5 classes, but this job has 3.*model\.classes"):
        task(resnet, epochs=0).classes  # noqa: B018
    with pytest.raises(InputError, match="cnn cannot start from"):
        task({**resnet, "name": "cnn"}, epochs=0).classes  # noqa: B018


def test_settings_that_have_no_effect_are_named(task, resnet):
    def ignored(model):
        return [warning.split()[0] for warning in task(model).warnings()]

    assert ignored({**resnet, "freeze": False, "augment": True, "flip": False}) == []
    assert ignored({"name": "cnn", "weights": None}) == []  # As it is inferred.
    assert ignored({**resnet, "augment": True}) == ["model.augment"]
    assert ignored({**resnet, "name": "cnn", "freeze": True}) == ["model.weights", "model.freeze"]
