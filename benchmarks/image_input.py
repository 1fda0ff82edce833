"""The training input at 224 px, in images per CPU second, beside a plain tf.data pipeline.

python benchmarks/image_input.py PHOTOS    # a folder with full-size JPEGs, at any depth
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from tidegate.columns import pictures
from tidegate.dataset import shards
from tidegate.dataset.shards import add_pixels
from tidegate.modules.images import feeding
from tidegate.modules.images.feeding import ImageSource, prefetched
from tidegate.modules.images.pixels import View
from tidegate.modules.task import ReadOptions
from tidegate.records.dataset import IMAGE, IMAGE_LABEL, IMAGE_SHAPE

SIZE, SHORTER_SIDE, BATCH, SHARDS = 224, 256, 32, 4
ROUNDS, ROUND_SECONDS = 21, 1.0
VIEW = View(SIZE, SIZE / SHORTER_SIDE)


def write_shards(photos: list[Path], folder: Path, shrink: int | None) -> list[str]:
    """Each shard holds every photo, stored as ExampleGen stores it."""
    records = []
    for photo in photos:
        example = tf.train.Example()
        add_pixels(example, pictures.for_training(photo.read_bytes(), shrink).content)
        example.features.feature[IMAGE_LABEL].bytes_list.value.append(b"photo")
        records.append(example.SerializeToString())
    paths = [str(folder / f"{shrink}-{number}") for number in range(SHARDS)]
    for path in paths:
        shards.write(path, records)
    return paths


def plain(paths: list[str], count: int) -> tf.data.Dataset:
    """What a tutorial does: decode whole, float32, resize, crop, flip, standardise."""

    def load(record: tf.Tensor) -> tf.Tensor:
        example = tf.io.parse_single_example(record, {IMAGE: tf.io.FixedLenFeature([], tf.string)})
        image = tf.cast(tf.io.decode_jpeg(example[IMAGE], channels=3), tf.float32)
        shape = tf.shape(image)[:2]
        image = tf.image.resize(image, shape * SHORTER_SIDE // tf.reduce_min(shape))
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [SIZE, SIZE, 3]))
        return tf.image.per_image_standardization(image)

    records = tf.data.TFRecordDataset(paths).shuffle(count).repeat()
    return records.map(load, tf.data.AUTOTUNE).batch(BATCH).prefetch(2)


def tuned(paths: list[str], count: int) -> tf.data.Dataset:
    source = ImageSource(paths, count, ["photo"], VIEW, augment=True)
    return source.batches(ReadOptions("train", BATCH, training=True))


def in_memory(paths: list[str]) -> dict[str, tf.Tensor]:
    spec = {
        IMAGE: tf.io.FixedLenFeature([], tf.string),
        IMAGE_SHAPE: tf.io.FixedLenFeature([2], tf.int64),
    }
    return dict(tf.io.parse_example(list(tf.data.TFRecordDataset(paths[0])), spec))


def cutting_alone(paths: list[str]) -> tf.data.Dataset:
    """The limit: decoding and resizing a crop, with no reading, shuffling or copy to a batch."""
    stored = in_memory(paths)
    places = tf.random.uniform([len(stored[IMAGE]), 2], seed=0)
    planned = stored[IMAGE], feeding.plan_crops(VIEW, stored[IMAGE], stored[IMAGE_SHAPE], places)
    images = tf.data.Dataset.from_tensor_slices(planned).repeat()
    return prefetched(images.map(lambda *each: feeding.cut_crop(VIEW, *each)[0, 0]).batch(BATCH))


def huffman_alone(paths: list[str]) -> tf.data.Dataset:
    """At an eighth of the size, little is left of decoding but reading the compressed bits."""
    images = tf.data.Dataset.from_tensor_slices(in_memory(paths)[IMAGE]).repeat()
    return prefetched(images.map(lambda each: tf.io.decode_jpeg(each, 3, 8)[0, 0]).batch(BATCH))


def images_per_cpu_second(batches: Iterator[object]) -> float:
    """A round begins and ends with full buffers, so it pays for just the images that it takes."""
    start, images = time.process_time(), 0
    while time.process_time() - start < ROUND_SECONDS:
        next(batches)
        images += BATCH
    wait_until_idle()
    return images / (time.process_time() - start)


def wait_until_idle() -> None:
    while True:
        before = time.process_time()
        time.sleep(0.1)
        if time.process_time() - before < 0.002:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    folder = parser.parse_args().photos
    photos = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"there are no JPEG files under {folder}")

    with tempfile.TemporaryDirectory() as scratch:
        originals = write_shards(photos, Path(scratch), shrink=None)
        shrunk = write_shards(photos, Path(scratch), shrink=SHORTER_SIDE)
        count = len(photos) * SHARDS
        inputs = {
            "plain, original JPEGs": iter(plain(originals, count)),
            "tidegate, original JPEGs": iter(tuned(originals, count)),
            "  cutting alone": iter(cutting_alone(originals)),
            "  Huffman decoding alone": iter(huffman_alone(originals)),
            "tidegate, shrunk shards": iter(tuned(shrunk, count)),
            "  cutting these alone": iter(cutting_alone(shrunk)),
        }
        # The inputs take turns, so that other load on the machine falls on all alike.
        rounds = [[images_per_cpu_second(b) for b in inputs.values()] for _ in range(ROUNDS + 1)]

    # The first round fills the buffers, and is left out.
    rates = np.array(rounds[1:])
    gains = np.median(rates / rates[:, :1], axis=0)
    print(f"{'Input':26}{'Images per CPU second':>22}{'Gain':>7}")
    for row in zip(inputs, np.median(rates, axis=0), gains, strict=True):
        print("{:26}{:22,.0f}{:6.2f}x".format(*row))


if __name__ == "__main__":
    main()
