"""Images through the whole pipeline: the presets, and weights that someone else trained."""

import csv
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.integration.harness import forked, run
from tidegate.config.loading import PRESETS
from tidegate.config.model import PRETRAINED
from tidegate.dataset import shards
from tidegate.modules.images import weights
from tidegate.records.manifest import Manifest
from tidegate.releases import smoke_test

pytestmark = pytest.mark.slow

PHOTOS = Path(__file__).parents[3] / "shared" / "data" / "imagenet-photos.tar"
# The keys of the image, the label and the file's name, and the first label.
LAYOUTS = {
    "flat": ("image", "label", "filename", 0),
    "converter": ("image/encoded", "image/class/label", "image/filename", 1),
}


def predictions(config, source, root, sets=()):
    out = root.with_suffix(".csv")
    forked("predict", config, source, "--root", root, "--out", out, sets=sets)
    with open(out, newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    root = tmp_path_factory.mktemp("fashion") / "root"
    return root, run("fashion", root)


@pytest.fixture(scope="module")
def fashion_eval():
    """The shard, and the (image, label) of each of its records."""
    (shard,) = (PRESETS / "fashion").glob("eval-*")
    records = tf.data.TFRecordDataset(str(shard), "GZIP").as_numpy_iterator()
    features = [tf.train.Example.FromString(record).features.feature for record in records]
    pairs = [(f["image"].bytes_list.value[0], f["label"].int64_list.value[0]) for f in features]
    return shard, pairs


def test_the_fashion_preset_pushes_a_good_model(fashion):
    _, result = fashion
    assert result["status"] == "pushed"
    assert result["examples"]["eval"] == 2000
    assert result["metrics"]["accuracy"] >= 0.83


def test_predict_and_the_c_loader_agree_with_the_gate(fashion, fashion_eval):
    (root, result), (shard, pairs) = fashion, fashion_eval
    rows = predictions("fashion", shard, root)
    right = [row["prediction"] == str(label) for row, (_, label) in zip(rows, pairs, strict=True)]
    assert np.mean(right) == pytest.approx(result["metrics"]["accuracy"], abs=1e-3)

    alone = smoke_test.check(result["export"], {"image": pairs[0][0]})
    assert alone["label"] == rows[0]["prediction"]
    assert max(alone["probabilities"]) == pytest.approx(float(rows[0]["confidence"]), abs=1e-4)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    if not PHOTOS.exists():
        pytest.skip("ImageNet's photos may not be redistributed, and there is no copy here")
    folder = tmp_path_factory.mktemp("photos")
    with tarfile.open(PHOTOS) as archive:
        archive.extractall(folder, filter="data")
    return folder / "imagenet-photos"


def write_shard(path, photos, layout):
    """Returns the labels, as text."""
    image, label, name, first = LAYOUTS[layout]
    synsets = [line.split()[0] for line in (photos / "synsets.txt").read_text().splitlines()]
    labels = {p: synsets.index(p.parent.name) + first for p in sorted(photos.glob("*/*.JPEG"))}

    def record(photo):
        example = tf.train.Example()
        example.features.feature[image].bytes_list.value.append(photo.read_bytes())
        example.features.feature[label].int64_list.value.append(labels[photo])
        example.features.feature[name].bytes_list.value.append(photo.name.encode())
        return example.SerializeToString()

    shards.write(str(path), map(record, labels))
    return set(map(str, labels.values()))


@pytest.mark.parametrize(("layout", "network"), [("flat", "darknet53"), ("converter", "alexnet")])
def test_the_imagenet_preset_takes_each_layout(photos, tmp_path, layout, network):
    labels = write_shard(tmp_path / "train-0", photos, layout)
    sets = [f"data.train={tmp_path}/train-*", f"model.name={network}", "gate.min_accuracy=0"]
    small = ["model.image_size=64", "data.shrink=72", "train.max_steps=2", "train.batch_size=2"]
    result = run("imagenet", tmp_path / "root", sets=[*sets, *small])

    assert result["status"] == "pushed"
    assert sum(result["examples"].values()) == 125
    assert "top5" in result["metrics"]
    assert set(Manifest.load(result["export"]).classes) == labels
    variables = tf.train.load_checkpoint(f"{result['export']}/variables/variables")
    means = [name for name in variables.get_variable_to_shape_map() if name.endswith("moving_mean")]
    assert len(means) == {"darknet53": 52, "alexnet": 5}[network]
    assert all(variables.get_tensor(name).any() for name in means)


def test_resnet18_as_published_knows_the_photos(photos, tmp_path):
    reference = PRETRAINED["resnet18"]
    config, root = tmp_path / "published.yaml", tmp_path / "root"
    config.write_text(
        f"data: {{kind: images, train: {photos}}}\n"
        f"model: {{name: resnet18, weights: {reference}, classes: {photos}/synsets.txt}}\n"
        "train: {epochs: 0}\n"
    )
    result = run(config, root)
    assert result["status"] == "pushed"
    assert (result["examples"]["validation"], result["examples"]["eval"]) == (0, 125)
    assert round(result["metrics"]["accuracy"] * 125) >= 100
    assert round(result["metrics"]["top5"] * 125) >= 116

    manifest = Manifest.load(result["export"])
    assert (len(manifest.classes), manifest.classes[0]) == (1000, "n01440764")
    assert manifest.weights_digest == weights.fetch(reference).digest
    rows = predictions(config, photos, root)
    right = sum(Path(row["file"]).parent.name == row["prediction"] for row in rows)
    assert (len(rows), right) == (125, round(result["metrics"]["accuracy"] * 125))
