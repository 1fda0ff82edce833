"""Reads the images that `auto` trains on: the validation split, then the training split."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.errors import InputError
from tidegate.modules.images import feeding, pixels
from tidegate.modules.task import Features, Task
from tidegate.records.dataset import GROUP, IMAGE, IMAGE_LABEL, Split
from tidegate.targets.answers import Floats, Indices
from tidegate.threads import CORES

TRAINING_SPLITS: tuple[Split, ...] = ("validation", "train")
_RECORDS_AT_ONCE = 16


def texts(record: tf.Tensor, *names: str) -> Features:
    spec = {name: tf.io.FixedLenFeature([], tf.string, b"") for name in names}
    parsed: Features = tf.io.parse_single_example(record, spec)
    return parsed


def squares(view: pixels.View, stored: tf.data.Dataset, batch_size: int) -> tf.Tensor:
    """A graph tensor of the next uint8 batch of centre crops."""

    def square(record: tf.Tensor) -> tf.Tensor:
        return view.centre(pixels.decode_stored(texts(record, IMAGE)[IMAGE]))

    batches = feeding.prefetched(stored.map(square, CORES).batch(batch_size))
    return tf.compat.v1.data.make_one_shot_iterator(batches).get_next()


@dataclasses.dataclass(frozen=True)
class ImageLabels:
    """The label, weight and group of each image."""

    labels: npt.NDArray[Any]
    """As the head encodes them."""
    weights: Floats
    """They include the class weights, and average 1."""
    groups: Indices
    """Equal for images that must be held out together: a `split_by` group, or exact copies."""

    def __len__(self) -> int:
        return len(self.labels)

    def first(self, count: int) -> "ImageLabels":
        return ImageLabels(self.labels[:count], self.weights[:count], self.groups[:count])

    @classmethod
    def of(cls, task: Task) -> "ImageLabels":
        weight = task.dataset.weight
        spec = {
            IMAGE: tf.io.FixedLenFeature([], tf.string),
            IMAGE_LABEL: tf.io.FixedLenFeature([], task.head.label_type),
            GROUP: tf.io.FixedLenFeature([], tf.float32, np.nan),
            **({weight: tf.io.FixedLenFeature([], tf.float32)} if weight else {}),
        }
        labels, weights = [], []
        groups: list[int] = []
        batches = (
            task.records(*TRAINING_SPLITS)
            .batch(_RECORDS_AT_ONCE)
            .map(lambda b: tf.io.parse_example(b, spec))
        )
        for batch in batches.as_numpy_iterator():
            labels.append(task.head.encode(batch[IMAGE_LABEL]))
            weights.append(batch[weight] if weight else np.ones(len(batch[IMAGE]), np.float32))
            groups += map(_group, batch[GROUP], batch[IMAGE])
        encoded, weighted = np.concatenate(labels), np.concatenate(weights)
        if not weighted.any():
            raise InputError("Every training image has a weight of 0.\nCorrect data.weight.")
        return cls(encoded, weighted / weighted.mean(), np.array(groups))


def _group(group: np.float32, image: bytes) -> int:
    digest = hashlib.blake2b(image if np.isnan(group) else group.tobytes(), digest_size=7)
    return int.from_bytes(digest.digest(), "big")
