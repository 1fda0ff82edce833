"""The features that a frozen body gives each image: computed once, then read from a file."""

import dataclasses
import uuid
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.modules import image_input, networks
from tidegate.modules.image_input import ImageSource
from tidegate.modules.task import Reading
from tidegate.modules.weights import Layout, Weights

_BATCH = 16


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """Each record of the file is float32: an image's features, then its class index."""

    images: ImageSource
    layout: Layout
    weights: Weights
    path: str

    def batches(self, reading: Reading) -> tf.data.Dataset:
        """(features, class index)."""
        path = f"{self.path}-{reading.worker}-of-{reading.workers}"
        if not tf.io.gfile.exists(path):
            self._write(path, dataclasses.replace(reading, batch_size=_BATCH, training=False))
        width = self.layout.features + 1
        records = tf.data.FixedLengthRecordDataset(path, record_bytes=4 * width)
        if reading.training:
            records = image_input.shuffled(records, reading, self.images.count, 4 * width)

        def split(batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rows = tf.ensure_shape(tf.io.decode_raw(batch, tf.float32), [None, width])
            return rows[:, :-1], tf.cast(rows[:, -1], tf.int64)

        batches = records.batch(reading.batch_size, drop_remainder=reading.training)
        return image_input.prefetched(batches.map(split))

    def _write(self, path: str, reading: Reading) -> None:
        # A run that is killed here must not leave a short file for the next one to trust.
        draft = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
        tf.io.gfile.makedirs(path.rpartition("/")[0])
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(b"")  # GFile creates its file on the first write, and a split may be empty.
            for rows in self._rows(reading):
                file.write(rows.tobytes())
        tf.io.gfile.rename(draft, path, overwrite=True)

    def _rows(self, reading: Reading) -> Iterator[npt.NDArray[np.float32]]:
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            iterator = tf.compat.v1.data.make_initializable_iterator(self.images.batches(reading))
            images, labels = iterator.get_next()
            body = networks.resnet(self.layout, frozen=True)
            features = body(self.images.view.standardise(images), False)
            rows = tf.concat([tf.cast(t, tf.float32) for t in (features, labels[:, None])], axis=1)

            values = {
                variable: self.weights.tensor(name)
                for variable in tf.compat.v1.global_variables()
                if (name := networks.pretrained_name(variable))
            }
            session.run(
                [tf.compat.v1.tables_initializer(), *(v.initializer for v in values)],
                {variable.initializer.inputs[1]: value for variable, value in values.items()},
            )
            session.run(iterator.initializer)
            try:
                while True:
                    yield session.run(rows)
            except tf.errors.OutOfRangeError:
                return
