import collections
import dataclasses
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf

from tests.sources.images import made
from tidegate import files
from tidegate.config import Data
from tidegate.config.loading import PRESETS
from tidegate.dataset import image_spills
from tidegate.dataset.writing import ExampleSettings, write_examples
from tidegate.errors import InputError
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.sources.images import rows

JPEG = made.encode(made.picture())


def pipeline():
    return beam.Pipeline(argv=["--runner=FnApiRunner"])


@dataclasses.dataclass
class Ingested:
    dataset: Dataset
    root: Path

    def read(self, split, folder="Pixels"):
        return [
            {
                key: tuple(feature.int64_list.value)
                or (feature.bytes_list.value or feature.float_list.value)[0]
                for key, feature in tf.train.Example.FromString(record).features.feature.items()
            }
            for path in files.walk(str(self.root / f"{folder}-{split}"))
            for record in tf.compat.v1.io.tf_record_iterator(path)
        ]

    def values(self, split, key):
        return [example[key] for example in self.read(split)]


@pytest.fixture(scope="module")
def ingest(tmp_path_factory):
    def run(train, classes=None, validation=True, **settings):
        root = tmp_path_factory.mktemp("examples")
        data = Data(kind="images", train=str(train), **{k: str(v) for k, v in settings.items()})
        asked = ExampleSettings(data=data, columns=(), classes=classes, validation=validation)
        return Ingested(write_examples(asked, str(root), pipeline), root)

    return run


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return made.folder(tmp_path_factory.mktemp("photos"), {"cat": 200, "größe: <b>": 100})


@pytest.fixture(scope="module")
def whole(ingest, photos):
    return ingest(photos)


def test_every_image_is_stored_once_as_it_was(whole, photos):
    given = {
        str(path.relative_to(photos)).encode(): (path.parent.name.encode(), path.read_bytes())
        for path in photos.glob("*/*")
    }
    stored = [example for split in SPLITS for example in whole.read(split)]
    assert len(stored) == 300
    assert {example["file"]: (example["label"], example["image"]) for example in stored} == given
    assert {(e["height"], e["width"], e["format"]) for e in stored} == {(24, 32, b"png")}


def test_the_dataset_describes_the_shards(whole):
    for split, share in {"train": 0.7, "validation": 0.1, "eval": 0.2}.items():
        labels = collections.Counter(label.decode() for label in whole.values(split, "label"))
        assert whole.dataset.counts[split] == labels
        assert labels.total() / 300 == pytest.approx(share, abs=0.06)
        added = ("image", "stored_shape")
        without_pixels = [{k: v for k, v in e.items() if k not in added} for e in whole.read(split)]
        assert whole.read(split, "Split") == without_pixels
    assert (whole.dataset.classes, whole.dataset.positive) == (None, "größe: <b>")
    assert whole.dataset.warnings == ()
    assert not (whole.root / "scratch").exists()


def test_input_sorted_by_class_comes_out_shuffled(whole):
    positions = [int(name[-8:-4]) for name in whole.values("train", "file")]
    assert abs(np.corrcoef(positions, range(len(positions)))[0, 1]) < 0.2


def test_the_order_does_not_depend_on_how_the_work_is_divided(whole, ingest, photos, monkeypatch):
    monkeypatch.setattr(rows, "_FILES_PER_PART", 70)
    monkeypatch.setattr(rows, "_BLOCK_IMAGES", 9)
    monkeypatch.setattr(image_spills, "_BUCKET_BYTES", 250_000)
    monkeypatch.setattr(image_spills, "_IMAGES_PER_SHARD", 20)
    divided = ingest(photos)
    assert len(divided.dataset.shards(str(divided.root), "eval")) > 3
    assert divided.dataset == whole.dataset
    assert all(divided.read(split) == whole.read(split) for split in SPLITS)


def test_an_image_keeps_its_split_whatever_its_name_and_company(whole, ingest, tmp_path):
    made.folder(tmp_path, {"cat": 60, "fox": 20})
    for path in list(tmp_path.glob("cat/*")):
        made.put(path.with_name(f"copy of {path.name}"), path.read_bytes())
    other = ingest(tmp_path)
    for split in SPLITS:
        assert set(other.values(split, "image")) <= set(whole.values(split, "image"))
    assert sum(map(other.dataset.size, SPLITS)) == 140


def test_eval_images_stay_as_given_while_training_images_are_shrunk(ingest, photos, tmp_path):
    turned = made.encode(made.picture().convert("CMYK"), orientation=6)
    made.put(tmp_path / "cat/turned.jpg", turned)
    made.put(tmp_path / "cat/png.JPEG", (photos / "cat/0000.png").read_bytes())
    made.put(tmp_path / "cat/web.webp", made.encode(made.picture(), "WEBP"))
    found = ingest(photos, eval=tmp_path, shrink=12)
    assert found.dataset.size("train") + found.dataset.size("validation") == 300
    assert {made.pixels(image).shape for image in found.values("train", "image")} == {(12, 16, 3)}
    assert set(found.values("train", "stored_shape")) == {(12, 16)}

    stored = {example["file"]: example for example in found.read("eval")}
    assert stored[b"cat/turned.jpg"]["image"] == turned
    assert (stored[b"cat/turned.jpg"]["height"], stored[b"cat/png.JPEG"]["format"]) == (32, b"png")
    assert stored[b"cat/web.webp"]["image"].startswith(b"\x89PNG")
    leaked, converted = found.dataset.warnings
    assert "converted: 1 webp" in converted
    assert "also in data.train" in leaked and "1, such as cat/png.JPEG" in leaked


@pytest.mark.filterwarnings("ignore:::PIL.Image")
def test_bad_images_are_all_named_and_may_be_set_aside(ingest, tmp_path):
    made.folder(tmp_path, {"cat": 25, "dog": 25})
    bad = {"cut.jpg": JPEG[:-40], "empty.jpg": b"", "vast.png": made.png_claiming(20_000, 6_000)}
    for name, content in bad.items():
        made.put(tmp_path / "dog" / name, content)
    with pytest.raises(InputError, match=r"set data\.max_bad_rows to 3") as refusal:
        ingest(tmp_path, max_bad_rows=2)
    found = ingest(tmp_path, max_bad_rows=3)
    listing = (found.root / "set_aside.txt").read_text()
    for name in bad:
        assert f"{tmp_path}/dog/{name}: " in listing and f"dog/{name}: " in str(refusal.value)
    assert sum(map(found.dataset.size, SPLITS)) == 50
    assert "set aside: 3" in found.dataset.warnings[0]


def test_a_workers_refusal_reaches_the_user_whole(ingest, tmp_path):
    made.shard(tmp_path / "part-0", made.records([0, 1]))
    made.shard(tmp_path / "part-1", made.records([0, 1, 2]))
    with pytest.raises(InputError, match=r"part-1, record 3 \(0002.png\): the label 2 is out of"):
        ingest(tmp_path, classes=2)


def test_labels_from_one_keep_their_spelling_across_layouts(ingest, tmp_path):
    train = made.shard(tmp_path / "train", made.records([1, 2] * 25, made.CONVERTER), gzipped=True)
    held_out = made.shard(tmp_path / "eval", made.records([0, 1, 1], first_seed=100))
    dataset = ingest(train, classes=3, eval=held_out).dataset
    assert dataset.classes == ("1", "2", "3")
    assert dataset.counts["train"].keys() == {"1", "2"}
    assert dataset.counts["eval"] == {"1": 1, "2": 2}
    assert "label 0 is read as 1" in dataset.warnings[0]


def test_with_nothing_to_train_every_image_is_evaluated(ingest, tmp_path):
    turned = made.encode(made.picture(), orientation=6)
    made.put(tmp_path / "7/turned.jpg", turned)
    found = ingest(tmp_path, classes=1000, validation=False)
    assert found.dataset.counts == {"train": {"7": 1}, "validation": {}, "eval": {"7": 1}}
    assert found.dataset.classes == tuple(str(n) for n in range(1000))
    assert found.values("eval", "image") == [turned]
    assert made.pixels(found.values("train", "image")[0]).shape == (32, 24, 3)


def test_a_class_that_is_wholly_held_out_is_still_a_class(ingest, tmp_path):
    dataset = ingest(made.shard(tmp_path / "shard", made.records(range(40)))).dataset
    assert dataset.classes == tuple(str(n) for n in range(40))
    assert "all held out" in dataset.warnings[0]


def test_clean_records_give_what_the_stock_component_reads(ingest):
    from tfx.components.example_gen.import_example_gen import executor
    from tfx.proto.example_gen_pb2 import FORMAT_TF_EXAMPLE

    shard = next((PRESETS / "fashion").glob("eval-*"))
    found = ingest(shard)
    ours = [(e["image"], int(e["label"]), e["file"]) for split in SPLITS for e in found.read(split)]

    def compare(examples):
        features = (example.features.feature for example in examples)
        stock = [
            (
                f["image"].bytes_list.value[0],
                f["label"].int64_list.value[0],
                f["filename"].bytes_list.value[0],
            )
            for f in features
        ]
        assert len(stock) == 2000 and sorted(stock) == sorted(ours)

    read = executor.Executor().GetInputSourceToExamplePTransform()
    settings = {"input_base": str(shard.parent), "output_data_format": FORMAT_TF_EXAMPLE}
    with pipeline() as stock:
        examples = stock | read(settings, shard.name)
        _ = examples | beam.combiners.ToList() | beam.Map(compare)
