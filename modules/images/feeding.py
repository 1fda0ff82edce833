"""The tf.data pipelines that feed an image network: with crops, or with a frozen body's features.

Images leave here as uint8, a quarter of the bytes of float32. They are standardised and mirrored
on the device.

Each op costs a few microseconds, and placing a random crop takes dozens. So crops are planned many
at a time, from the shapes that ExampleGen stored, and only the cutting is done image by image.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tidegate import files
from tidegate.modules import sessions
from tidegate.modules.images import networks
from tidegate.modules.images.pixels import View, decode_stored
from tidegate.modules.images.weights import Weights
from tidegate.modules.task import WEIGHT, Features, ReadOptions
from tidegate.records.dataset import IMAGE, IMAGE_LABEL, IMAGE_SHAPE
from tidegate.threads import CORES

# The factors by which libjpeg can shrink a photo while decoding it, at a fraction of the cost.
_JPEG_RATIOS = (1, 2, 4, 8)
_JPEG_START = b"\xff\xd8\xff"

MIRRORED = "mirrored"
# ExampleGen has shuffled the examples already; the buffer only varies them between epochs.
SHUFFLE_BYTES = 96 << 20
_OPEN_SHARDS = 8
# Passing single records between threads would cost a fifth as much as decoding them.
_BLOCK_BYTES, _PLANNED_AT_ONCE = 1 << 20, 32

_BATCH = 16


class Crop(NamedTuple):
    decoder: tf.Tensor
    """An index into `_JPEG_RATIOS`, or past its end for any other format."""
    window: tf.Tensor
    """Top, left, height and width, in pixels of the image as that decoder gives it."""
    fit: tf.Tensor
    """0 if the window has the size that is wanted, 1 to resize it quickly, 2 smoothly."""


def plan_crops(view: View, stored: tf.Tensor, shapes: tf.Tensor, positions: tf.Tensor) -> Crop:
    """For a batch of encoded images. Each crop is placed by two numbers from 0 up to 1."""
    shapes = tf.cast(shapes, tf.int32)
    is_jpeg = tf.equal(tf.strings.substr(stored, 0, len(_JPEG_START)), _JPEG_START)
    shorter = tf.reduce_min(shapes, axis=1, keepdims=True)
    affordable = shorter >= [view.shorter_side * ratio for ratio in _JPEG_RATIOS[1:]]
    decoder = tf.where(is_jpeg, tf.reduce_sum(tf.cast(affordable, tf.int32), 1), len(_JPEG_RATIOS))
    ratio = tf.gather([*_JPEG_RATIOS, 1], decoder)[:, tf.newaxis]

    side = tf.maximum(shorter // ratio * view.size // view.shorter_side, 1)
    corner = tf.cast(positions * tf.cast(shapes // ratio - side + 1, tf.float32), tf.int32)
    # Short of halving, plain bilinear still reads every pixel, so it needs no antialiasing.
    is_quick = (side < 2 * view.size) & (view.interpolation == "bilinear")
    fit = tf.where(tf.equal(side, view.size), 0, tf.where(is_quick, 1, 2))
    return Crop(decoder, tf.concat([corner, side, side], axis=1), fit[:, 0])


def cut_crop(view: View, stored: tf.Tensor, crop: Crop) -> tf.Tensor:
    """One image's crop as uint8. Of a JPEG it decodes the crop alone."""

    def jpeg(ratio: int) -> tf.Tensor:
        return tf.io.decode_and_crop_jpeg(stored, crop.window, channels=3, ratio=ratio)

    def other() -> tf.Tensor:
        top, left, side, _ = tf.unstack(crop.window, 4)
        image = tf.io.decode_image(stored, channels=3, expand_animations=False)
        return tf.slice(image, [top, left, 0], [side, side, 3])

    decoders = [*(functools.partial(jpeg, ratio) for ratio in _JPEG_RATIOS), other]
    window = tf.ensure_shape(tf.switch_case(crop.decoder, decoders), [None, None, 3])

    def quickly() -> tf.Tensor:
        # From float32 the kernel is vectorised, which more than pays for the copy.
        resized = tf.image.resize(tf.cast(window, tf.float32), [view.size, view.size])
        return tf.cast(resized, tf.uint8)

    def smoothly() -> tf.Tensor:
        return view.resample(window, view.size / crop.window[2:], tf.zeros([2]))

    square = tf.switch_case(crop.fit, [lambda: window, quickly, smoothly])
    return tf.ensure_shape(square, [view.size, view.size, 3])


class _PlannedImage(NamedTuple):
    """An encoded image and its planned augmentation."""

    stored: tf.Tensor
    label: tf.Tensor
    crop: Crop
    mirrored: tf.Tensor
    weight: Features
    """Empty where the data has none."""


@dataclasses.dataclass(frozen=True)
class ImageSource:
    """The stored images of one split."""

    shards: Sequence[str]
    count: int
    classes: Sequence[str]
    """Empty for a regression."""
    view: View
    augment: bool = False
    """Whether training sees a random crop instead of the centre."""
    flip: bool = True
    """Whether augmentation also mirrors half of the images."""
    weight: str | None = None
    """The feature that holds each example's weight."""
    standardised: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    """Encodes a regression's label."""

    def batches(self, reading: ReadOptions) -> tf.data.Dataset:
        """(features for `for_network`, encoded labels). A seed gives the same batches."""
        encode = self._indices() if self.classes else self.standardised

        def plan(examples: Features, seeds: tf.Tensor) -> tuple[tf.Tensor, _PlannedImage]:
            stored, labels = examples[IMAGE], encode(examples[IMAGE_LABEL])
            # A stateful op would hand out its numbers in whatever order the threads asked.
            draws = tf.random.stateless_uniform([tf.size(stored), 3], seeds)
            crop = plan_crops(self.view, stored, examples[IMAGE_SHAPE], draws[:, :2])
            weight = {WEIGHT: examples[self.weight]} if self.weight else {}
            is_known = labels >= 0 if self.classes else tf.math.is_finite(labels)
            return is_known, _PlannedImage(stored, labels, crop, draws[:, 2] < 0.5, weight)

        def load(_: tf.Tensor, planned: _PlannedImage) -> tuple[Features, tf.Tensor]:
            if not (reading.training and self.augment):
                square = self.view.centre(decode_stored(planned.stored))
                return {IMAGE: square, **planned.weight}, planned.label
            mirrored = {MIRRORED: planned.mirrored} if self.flip else {}
            square = cut_crop(self.view, planned.stored, planned.crop)
            return {IMAGE: square, **mirrored, **planned.weight}, planned.label

        examples = self._examples(reading).batch(_PLANNED_AT_ONCE)
        seeds = tf.data.Dataset.random(seed(reading)).batch(2, drop_remainder=True)
        plans = tf.data.Dataset.zip(examples, seeds).map(plan).unbatch()
        images = plans.filter(lambda is_known, _: is_known).map(load, 2 * CORES)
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

    def _examples(self, reading: ReadOptions) -> tf.data.Dataset:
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


def seed(reading: ReadOptions) -> int:
    return reading.seed * reading.workers + reading.worker


def shuffled(
    records: tf.data.Dataset, reading: ReadOptions, count: int, record_bytes: float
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


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """The features that a frozen body gives each image: computed once, then read from a file.

    Each record of the file is float32: an image's features, its label, and its weight.
    """

    images: ImageSource
    body: networks.Body
    width: int
    """How many features the body gives."""
    weights: Weights
    path: str

    def batches(self, reading: ReadOptions) -> tf.data.Dataset:
        """(features, encoded label), and then the weight if the images have one."""
        path = f"{self.path}-{reading.worker}-of-{reading.workers}"
        if not tf.io.gfile.exists(path):
            self._write(path, dataclasses.replace(reading, batch_size=_BATCH, training=False))
        width = self.width + 2
        records = tf.data.FixedLengthRecordDataset(path, record_bytes=4 * width)
        if reading.training:
            # The weight is not counted, so that a seed gives the order that it always has.
            records = shuffled(records, reading, self.images.count, 4 * (width - 1))

        def split(batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
            rows = tf.ensure_shape(tf.io.decode_raw(batch, tf.float32), [None, width])
            labels = tf.cast(rows[:, -2], tf.int64) if self.images.classes else rows[:, -2]
            return rows[:, :-2], labels, *([rows[:, -1]] if self.images.weight else [])

        batches = records.batch(reading.batch_size, drop_remainder=reading.training)
        return prefetched(batches.map(split))

    def _write(self, path: str, reading: ReadOptions) -> None:
        # A run that is killed here must not leave a short file for the next one to trust.
        draft = f"{path}.draft"
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        with (
            tf.Graph().as_default(),
            tf.compat.v1.Session(config=config) as session,
            files.open_write(draft) as file,
        ):
            for rows in sessions.batches(session, self._rows(session, reading)):
                file.write(rows.tobytes())
        tf.io.gfile.rename(draft, path, overwrite=True)

    def _rows(self, session: tf.compat.v1.Session, reading: ReadOptions) -> tf.Tensor:
        """Builds and initialises the graph that gives the next batch of records."""
        iterator = tf.compat.v1.data.make_initializable_iterator(self.images.batches(reading))
        images, labels = iterator.get_next()
        features = networks.frozen(self.body, for_network(self.images.view, images))
        pretrained = networks.pretrained_values(self.weights, tf.compat.v1.global_variables())
        sessions.assign(session, pretrained)
        session.run(tf.compat.v1.tables_initializer())
        session.run(iterator.initializer)
        columns = features, labels[:, None], images.get(WEIGHT, tf.ones_like(labels))[:, None]
        return tf.concat([tf.cast(each, tf.float32) for each in columns], axis=1)
