"""The tf.data pipelines that feed an image network.

Images leave here as uint8, a quarter of the bytes of float32. They are standardised and mirrored
on the device.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tidegate import files
from tidegate.modules.images import crops
from tidegate.modules.images.pixels import View, decode_stored
from tidegate.modules.task import WEIGHT, Features, Reading
from tidegate.records.dataset import IMAGE, IMAGE_LABEL, IMAGE_SHAPE
from tidegate.threads import CORES

MIRRORED = "mirrored"
# ExampleGen has shuffled the examples already; the buffer only varies them between epochs.
SHUFFLE_BYTES = 96 << 20
_OPEN_SHARDS = 8
# Passing single records between threads would cost a fifth as much as decoding them.
_BLOCK_BYTES, _PLANNED_AT_ONCE = 1 << 20, 32


class _PlannedImage(NamedTuple):
    """An encoded image, and what augmentation would make of it."""

    stored: tf.Tensor
    label: tf.Tensor
    crop: crops.Crop
    mirrored: tf.Tensor
    weight: Features
    """Empty where the data has none."""


@dataclasses.dataclass(frozen=True)
class ImageSource:
    """The stored images of one split."""

    shards: Sequence[str]
    count: int
    classes: Sequence[str]
    """Empty for a quantity."""
    view: View
    augment: bool = False
    """Whether training sees a random crop instead of the centre."""
    flip: bool = True
    """Whether augmentation also mirrors half of the images."""
    weight: str | None = None
    """The feature that holds each example's weight."""
    standardised: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    """Encodes a quantity."""

    def batches(self, reading: Reading) -> tf.data.Dataset:
        """(features for `for_network`, encoded labels). A seed gives the same batches."""
        encode = self._indices() if self.classes else self.standardised

        def plan(examples: Features, seeds: tf.Tensor) -> tuple[tf.Tensor, _PlannedImage]:
            stored, labels = examples[IMAGE], encode(examples[IMAGE_LABEL])
            # A stateful op would hand out its numbers in whatever order the threads asked.
            chances = tf.random.stateless_uniform([tf.size(stored), 3], seeds)
            crop = crops.plan(self.view, stored, examples[IMAGE_SHAPE], chances[:, :2])
            weight = {WEIGHT: examples[self.weight]} if self.weight else {}
            is_known = labels >= 0 if self.classes else tf.math.is_finite(labels)
            return is_known, _PlannedImage(stored, labels, crop, chances[:, 2] < 0.5, weight)

        def load(_: tf.Tensor, order: _PlannedImage) -> tuple[Features, tf.Tensor]:
            if not (reading.training and self.augment):
                square = self.view.centre(decode_stored(order.stored))
                return {IMAGE: square, **order.weight}, order.label
            mirrored = {MIRRORED: order.mirrored} if self.flip else {}
            square = crops.cut(self.view, order.stored, order.crop)
            return {IMAGE: square, **mirrored, **order.weight}, order.label

        examples = self._examples(reading).batch(_PLANNED_AT_ONCE)
        seeds = tf.data.Dataset.random(seed(reading)).batch(2, drop_remainder=True)
        orders = tf.data.Dataset.zip(examples, seeds).map(plan).unbatch()
        images = orders.filter(lambda is_known, _: is_known).map(load, 2 * CORES)
        # Training never ends on a short batch, and XLA compiles once for each shape.
        return prefetched(images.batch(reading.batch_size, drop_remainder=reading.training))

    def _indices(self) -> Callable[[tf.Tensor], tf.Tensor]:
        # Only a table made outside the map function is initialised by the Estimator.
        indices = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(
                list(self.classes), tf.range(len(self.classes), dtype=tf.int64)
            ),
            default_value=-1,
        )
        return indices.lookup

    def _examples(self, reading: Reading) -> tf.data.Dataset:
        # With few shards, whole ones would give some workers much less than others, or nothing.
        by_shard = reading.workers == 1 or len(self.shards) >= 8 * reading.workers
        own = self.shards[reading.worker :: reading.workers] if by_shard else self.shards
        paths = tf.data.Dataset.from_tensor_slices(tf.constant(own, tf.string))
        if reading.training and by_shard:
            paths = paths.shuffle(len(own), seed(reading))
        record_bytes = self._record_bytes()
        features = {
            IMAGE: tf.io.FixedLenFeature([], tf.string),
            IMAGE_SHAPE: tf.io.FixedLenFeature([2], tf.int64),
            IMAGE_LABEL: tf.io.FixedLenFeature([], tf.string if self.classes else tf.float32),
            **({self.weight: tf.io.FixedLenFeature([], tf.float32)} if self.weight else {}),
        }

        def blocks(path: tf.Tensor) -> tf.data.Dataset:
            records = tf.data.TFRecordDataset(path).batch(math.ceil(_BLOCK_BYTES / record_bytes))
            # Here, the bytes that parsing copies are still in the processor's cache.
            return records.map(lambda block: tf.io.parse_example(block, features))

        parsed = paths.interleave(blocks, _OPEN_SHARDS, num_parallel_calls=_OPEN_SHARDS).unbatch()
        if not by_shard:
            parsed = parsed.shard(reading.workers, reading.worker)
        return shuffled(parsed, reading, self.count, record_bytes) if reading.training else parsed

    def _record_bytes(self) -> float:
        """The mean, estimated from a few shards."""
        if not self.count:
            return _BLOCK_BYTES
        sample = self.shards[:_OPEN_SHARDS]
        return sum(map(files.size, sample)) / len(sample) * len(self.shards) / self.count


def for_network(view: View, features: Features) -> tf.Tensor:
    """The part of the input that runs on the device: from uint8 to float32."""
    pixels = view.standardise(features[IMAGE])
    if MIRRORED not in features:
        return pixels
    # Unlike its successor, this one picks whole images, with no broadcast.
    return tf.compat.v1.where(features[MIRRORED], tf.reverse(pixels, [2]), pixels)


def seed(reading: Reading) -> int:
    return reading.seed * reading.workers + reading.worker


def shuffled(
    records: tf.data.Dataset, reading: Reading, count: int, record_bytes: float
) -> tf.data.Dataset:
    """Epoch after epoch, each in an order of its own, through a buffer bounded in bytes."""
    buffer = max(1, min(count, int(SHUFFLE_BYTES / record_bytes)))
    return records.shuffle(buffer, seed(reading)).repeat()


def prefetched(batches: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.deterministic = True
    # Images are already worked on side by side; splitting each op as well only adds handovers.
    options.threading.max_intra_op_parallelism = 1
    # Tuning times every element, and may fill half of the machine's memory with buffers.
    options.autotune.enabled = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return batches.prefetch(2).with_options(options)
