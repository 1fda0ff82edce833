"""The input pipeline, on images whose pixels say which example they are."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tidegate.dataset import shards
from tidegate.dataset.shards import add_pixels
from tidegate.modules.images import feeding
from tidegate.modules.images.feeding import ImageSource
from tidegate.modules.images.pixels import View
from tidegate.modules.task import ReadOptions

CLASSES, COUNT = ("ant", "bee", "cat"), 48


def record(number):
    """Red is the example's number, and green rises from left to right."""
    pixels = np.zeros((10, 20, 3), np.uint8)
    pixels[..., 0], pixels[..., 1] = number, np.arange(20) * 10
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    example = tf.train.Example()
    add_pixels(example, png.getvalue())
    example.features.feature["label"].bytes_list.value.append(CLASSES[number % 3].encode())
    return example.SerializeToString()


def write(folder, files):
    paths = [str(folder / f"{files}-{n}") for n in range(files)]
    for path, numbers in zip(paths, np.array_split(range(COUNT), files), strict=True):
        shards.write(path, map(record, numbers))
    return paths


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write(tmp_path_factory.mktemp("shards"), 3)


def read(paths, batches=-1, classes=CLASSES, augment=True, flip=True, **reading):
    """What the network sees, in the units of the stored pixels."""
    view = View(8, 0.8, mean=(0, 0, 0), deviation=(1 / 255,) * 3)
    source = ImageSource(paths, COUNT, classes, view, augment, flip)
    dataset = source.batches(
        ReadOptions("train", **{"batch_size": 12, "training": True, **reading})
    )
    assert dataset.element_spec[0]["image"].dtype == tf.uint8
    features, labels = zip(*dataset.take(batches), strict=True)
    images = np.concatenate([feeding.for_network(view, batch) for batch in features])
    return np.rint(images).astype(int), np.concatenate(labels)


def numbers(images):
    return images[:, 0, 0, 0].tolist()


def test_evaluation_sees_the_centre_of_each_image_once(paths):
    images, labels = read(paths, training=False, batch_size=20)
    assert sorted(numbers(images)) == list(range(COUNT))
    assert labels.tolist() == [number % 3 for number in numbers(images)]
    assert (images[..., 1] == np.arange(6, 14) * 10).all()


def test_classes_that_the_model_lacks_are_left_out(paths):
    images, labels = read(paths, training=False, classes=("cat", "ant"))
    expected = {number: int(number % 3 == 0) for number in range(COUNT) if number % 3 != 1}
    assert dict(zip(numbers(images), labels, strict=True)) == expected


def test_an_empty_split_gives_no_batch():
    batches = ImageSource([], 0, CLASSES, View(8)).batches(ReadOptions("validation", 4, False))
    assert list(batches) == []


def test_each_epoch_has_every_example_in_a_new_order(paths):
    images, labels = read(paths, batches=8)
    first, second = numbers(images[:COUNT]), numbers(images[COUNT:])
    assert sorted(first) == sorted(second) == list(range(COUNT))
    assert first != second
    assert labels.tolist() == [number % 3 for number in first + second]


def test_the_seed_decides_order_and_augmentation(paths):
    once, again, other = (read(paths, batches=8, seed=seed)[0] for seed in (0, 0, 1))
    np.testing.assert_array_equal(once, again)
    assert numbers(once) != numbers(other)


@pytest.mark.parametrize(
    ("settings", "moves", "mirrors"),
    [({}, True, True), ({"flip": False}, True, False), ({"augment": False}, False, False)],
)
def test_augmentation_can_be_switched_off(paths, settings, moves, mirrors):
    green = read(paths, batches=16, **settings)[0][:, 0, :, 1]
    assert set(green.min(axis=1) // 10) == (set(range(13)) if moves else {6})
    mirrored = (green[:, 0] > green[:, -1]).mean()
    assert 0.35 < mirrored < 0.65 if mirrors else mirrored == 0


@pytest.mark.parametrize("files", [1, 16])
def test_workers_share_the_examples_out(tmp_path, files):
    paths = write(tmp_path, files)
    seen = [numbers(read(paths, batches=2, worker=n, workers=2)[0]) for n in (0, 1)]
    assert sorted(seen[0] + seen[1]) == list(range(COUNT))


def test_the_shuffle_buffer_is_bounded_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(feeding, "SHUFFLE_BYTES", 5 * len(record(0)))
    order = numbers(read(write(tmp_path, 1), batches=4)[0])
    assert order != sorted(order)
    assert max(number - place for place, number in enumerate(order)) < 5
