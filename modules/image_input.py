"""The tf.data pipelines that feed an image network.

Images leave here as uint8, a quarter of the bytes of float32, and are standardised on the device.
"""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from tidegate import files
from tidegate.dataset import IMAGE, IMAGE_LABEL
from tidegate.modules.images import View, decode_stored
from tidegate.modules.task import Reading

# ExampleGen has shuffled the examples already; the buffer only varies them between epochs.
SHUFFLE_BYTES = 96 << 20
_OPEN_SHARDS = 8
# Passing single records between threads would cost a fifth as much as decoding them.
_BLOCK_BYTES, _PARSED_AT_ONCE = 256 << 10, 32
_FEATURES = {name: tf.io.FixedLenFeature([], tf.string) for name in (IMAGE, IMAGE_LABEL)}


@dataclasses.dataclass(frozen=True)
class ImageSource:
    """The stored images of one split."""

    shards: Sequence[str]
    count: int
    classes: Sequence[str]
    view: View
    augment: bool = False
    """Whether training sees a random crop instead of the centre."""
    flip: bool = True
    """Whether augmentation also mirrors half of the images."""

    def batches(self, reading: Reading) -> tf.data.Dataset:
        """(uint8 images, index into `classes`). The same seed gives the same batches."""
        # Only a table made outside the map function is initialised by the Estimator.
        indices = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(
                list(self.classes), tf.range(len(self.classes), dtype=tf.int64)
            ),
            default_value=-1,
        )

        def parse(records: tf.Tensor, seeds: tf.Tensor) -> tuple[tf.Tensor, ...]:
            examples = tf.io.parse_example(records, _FEATURES)
            labels = indices.lookup(examples[IMAGE_LABEL])
            # A stateful op would hand out its numbers in whatever order the threads asked.
            chances = tf.random.stateless_uniform([tf.size(records), 3], seeds)
            known = tf.where(labels >= 0)[:, 0]
            return tuple(tf.gather(part, known) for part in (examples[IMAGE], labels, chances))

        def load(stored: tf.Tensor, label: tf.Tensor, chance: tf.Tensor) -> tuple[tf.Tensor, ...]:
            if reading.training and self.augment:
                return self._augmented(stored, chance), label
            return self.view.centre(decode_stored(stored)), label

        records = self._records(reading).batch(_PARSED_AT_ONCE)
        seeds = tf.data.Dataset.random(seed(reading)).batch(2, drop_remainder=True)
        examples = tf.data.Dataset.zip(records, seeds).map(parse).unbatch()
        images = examples.map(load, num_parallel_calls=tf.data.AUTOTUNE)
        # Training never ends on a short batch, and XLA compiles once for each shape.
        return prefetched(images.batch(reading.batch_size, drop_remainder=reading.training))

    def _records(self, reading: Reading) -> tf.data.Dataset:
        # With few shards, whole ones would give some workers much less than others, or nothing.
        by_shard = reading.workers == 1 or len(self.shards) >= 8 * reading.workers
        own = self.shards[reading.worker :: reading.workers] if by_shard else self.shards
        paths = tf.data.Dataset.from_tensor_slices(tf.constant(own, tf.string))
        if reading.training and by_shard:
            paths = paths.shuffle(len(own), seed(reading))
        record_bytes = self._record_bytes()
        records = paths.interleave(
            tf.data.TFRecordDataset,
            cycle_length=_OPEN_SHARDS,
            block_length=math.ceil(_BLOCK_BYTES / record_bytes),
            num_parallel_calls=_OPEN_SHARDS,
        )
        if not by_shard:
            records = records.shard(reading.workers, reading.worker)
        return shuffled(records, reading, self.count, record_bytes) if reading.training else records

    def _record_bytes(self) -> float:
        """The mean, estimated from a few shards."""
        if not self.count:
            return _BLOCK_BYTES
        sample = self.shards[:_OPEN_SHARDS]
        return sum(map(files.size, sample)) / len(sample) * len(self.shards) / self.count

    def _augmented(self, stored: tf.Tensor, chance: tf.Tensor) -> tf.Tensor:
        crop = self.view.random_crop(stored, chance[:2])
        if not self.flip:
            return crop
        return tf.cond(chance[2] < 0.5, lambda: tf.reverse(crop, [1]), lambda: crop)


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
    # Left alone, autotuning may fill half of the machine's memory with buffers.
    options.autotune.ram_budget = 256 << 20
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return batches.prefetch(2).with_options(options)
