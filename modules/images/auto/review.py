"""Finds images for a person to review: suspect labels, and near duplicates across splits.

A label is judged by out-of-sample predictions. A near copy is an eval image that is also in the
training data, resized, recompressed or brightened.
"""

import base64
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tidegate.modules.images import pixels
from tidegate.modules.images.auto import stored
from tidegate.modules.images.auto.stored import TRAINING_SPLITS
from tidegate.modules.task import Features, Task
from tidegate.records.dataset import IMAGE, IMAGE_FILE, Split
from tidegate.records.training import Review, Shown, Suspect
from tidegate.targets.answers import Floats
from tidegate.targets.graph import SuspectLabel
from tidegate.threads import CORES

_SIDE = 24
# A distance is 1 minus the correlation of two sketches.
_SAME, _NEAR = 0.0005, 0.02
# Where all images are alike, as scans of one part are, a copy must stand out: it must be
# `_TIMES_NEARER` times nearer than the last of its `_NEIGHBOURS` nearest neighbours.
_TIMES_NEARER, _NEIGHBOURS = 12, 6

_SHOWN_SUSPECTS, _SHOWN_COPIES = 24, 6
_MOST_COMPARED = 5000
_SKETCHES_AT_ONCE, _THUMBNAIL = 256, 160


def sketch_of(image: tf.Tensor) -> tf.Tensor:
    """A grey miniature of an RGB image, with a mean of 0 and a length of 1 unless it is flat."""
    levels = tf.reduce_mean(tf.image.resize(image, [_SIDE, _SIDE], "area"), axis=2)
    centred = tf.reshape(levels - tf.reduce_mean(levels), [-1])
    return centred / tf.maximum(tf.norm(centred), _SIDE)


def find_near_copies(held_out: Floats, training: Iterable[Floats]) -> list[tuple[int, int]]:
    """The index of each near copy and of its original, the closest first. `training` is batches."""
    nearest = np.ones((len(held_out), _NEIGHBOURS), np.float32)
    originals, before = np.zeros(len(held_out), int), 0
    for batch in training:
        distances = 1 - held_out @ batch.T
        is_nearer = distances.min(axis=1) < nearest[:, 0]
        originals[is_nearer] = before + distances.argmin(axis=1)[is_nearer]
        nearest = np.sort(np.hstack([nearest, distances]), axis=1)[:, :_NEIGHBOURS]
        before += len(batch)
    is_copy = nearest[:, 0] < np.clip(nearest[:, -1] / _TIMES_NEARER, _SAME, _NEAR)
    rows = np.argsort(nearest[:, 0], kind="stable")
    return [(int(row), int(originals[row])) for row in rows if is_copy[row]]


class Reviewer:
    """Reads only the pixels of the eval split, and they do not affect the model."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._decode = tf.function(pixels.decode, [tf.TensorSpec([], tf.string)], autograph=False)

    def review(self, all_suspects: Sequence[SuspectLabel]) -> Review:
        held_out = list(self._sketches(self._task.records("eval").take(_MOST_COMPARED)))
        training = self._sketches(self._task.records(*TRAINING_SPLITS))
        copies = find_near_copies(np.concatenate(held_out), training) if held_out else []
        suspects, pairs = all_suspects[:_SHOWN_SUSPECTS], copies[:_SHOWN_COPIES]
        of_eval = self._shown(["eval"], {copy for copy, _ in pairs})
        shown = self._shown(TRAINING_SPLITS, {s.row for s in suspects} | {n for _, n in pairs})
        eval_files = self._files(["eval"], {copy for copy, _ in copies})
        train_files = self._files(
            TRAINING_SPLITS, {d.row for d in all_suspects} | {n for _, n in copies}
        )
        return Review(
            suspects=tuple(
                Suspect(image=shown[row], given=given, predicted=predicted)
                for row, given, predicted in suspects
            ),
            suspect_files=tuple(train_files[each.row] for each in all_suspects),
            near_copies=tuple((of_eval[copy], shown[original]) for copy, original in pairs),
            near_copy_files=tuple((eval_files[one], train_files[other]) for one, other in copies),
        )

    def _sketches(self, records: tf.data.Dataset) -> Iterator[Floats]:
        def sketch(record: tf.Tensor) -> tf.Tensor:
            return sketch_of(self._decode(stored.texts(record, IMAGE)[IMAGE]))

        yield from records.map(sketch, CORES).batch(_SKETCHES_AT_ONCE).as_numpy_iterator()

    def _shown(self, splits: Sequence[Split], rows: Collection[int]) -> dict[int, Shown]:
        return {
            row: Shown(
                file=example[IMAGE_FILE].numpy().decode(),
                split=splits[0] if row < self._task.dataset.size(splits[0]) else splits[1],
                thumbnail=_thumbnail(self._decode(example[IMAGE])),
            )
            for row, example in self._examples(splits, rows)
        }

    def _files(self, splits: Sequence[Split], rows: Collection[int]) -> dict[int, str]:
        return {
            row: each[IMAGE_FILE].numpy().decode() for row, each in self._examples(splits, rows)
        }

    def _examples(
        self, splits: Sequence[Split], rows: Collection[int]
    ) -> Iterator[tuple[int, Features]]:
        records = self._task.records(*splits).take(max(rows, default=-1) + 1)
        for row, record in enumerate(records):
            if row in rows:
                yield row, stored.texts(record, IMAGE, IMAGE_FILE)


def warnings(review: Review) -> Iterator[str]:
    if review.suspects:
        yield (
            f"Training images whose labels are probably wrong: {review.suspect_count:,}, such as "
            f"{review.suspects[0].image.file}. The report shows them."
        )
    if review.near_copies:
        copy, original = review.near_copies[0]
        yield (
            f"Eval images that are near copies of training images flatter the metrics: "
            f"{review.near_copy_count:,}, such as {copy.file} of {original.file}."
        )


def _thumbnail(image: tf.Tensor) -> str:
    shape = np.array(image.shape[:2])
    size = np.maximum(shape * _THUMBNAIL // max(*shape, _THUMBNAIL), 1)
    small = tf.saturate_cast(tf.image.resize(image, size, "area") + 0.5, tf.uint8)
    return base64.b64encode(tf.io.encode_jpeg(small, quality=85).numpy()).decode()
