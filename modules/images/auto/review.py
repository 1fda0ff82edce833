"""The images that a person should look at: doubtful labels, and near copies across splits."""

import base64
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tidegate.modules.images import pixels
from tidegate.modules.images.auto import near_copies, stored
from tidegate.modules.images.auto.ridge import Floats
from tidegate.modules.images.auto.suspects import Doubt
from tidegate.modules.task import Features, Task
from tidegate.records.dataset import IMAGE, IMAGE_FILE, Split
from tidegate.records.probing import Review, Shown, Suspect
from tidegate.threads import CORES

_SHOWN_SUSPECTS, _SHOWN_COPIES = 24, 6
_MOST_COMPARED = 5000
_SKETCHES_AT_ONCE, _THUMBNAIL = 256, 160


class Reviewer:
    """Of the eval split it reads the pixels alone, and nothing of them reaches the model."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._decode = tf.function(pixels.decode, [tf.TensorSpec([], tf.string)], autograph=False)

    def review(self, doubts: Sequence[Doubt]) -> Review:
        held_out = list(self._sketches(stored.records(self._task, ["eval"]).take(_MOST_COMPARED)))
        learnt = self._sketches(stored.records(self._task))
        copies = near_copies.pairs(np.concatenate(held_out), learnt) if held_out else []
        suspects, pairs = doubts[:_SHOWN_SUSPECTS], copies[:_SHOWN_COPIES]
        of_eval = self._shown(["eval"], {copy for copy, _ in pairs})
        shown = self._shown(stored.LEARNT, {each.row for each in suspects} | {n for _, n in pairs})
        eval_files = self._files(["eval"], {copy for copy, _ in copies})
        learnt_files = self._files(stored.LEARNT, {d.row for d in doubts} | {n for _, n in copies})
        return Review(
            suspects=tuple(
                Suspect(image=shown[row], given=given, predicted=predicted)
                for row, given, predicted in suspects
            ),
            suspect_files=tuple(learnt_files[each.row] for each in doubts),
            near_copies=tuple((of_eval[copy], shown[original]) for copy, original in pairs),
            near_copy_files=tuple((eval_files[one], learnt_files[other]) for one, other in copies),
        )

    def _sketches(self, records: tf.data.Dataset) -> Iterator[Floats]:
        def sketch(record: tf.Tensor) -> tf.Tensor:
            return near_copies.sketch(self._decode(stored.texts(record, IMAGE)[IMAGE]))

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
        records = stored.records(self._task, splits).take(max(rows, default=-1) + 1)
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
