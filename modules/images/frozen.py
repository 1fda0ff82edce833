"""The features that a frozen body gives each image: computed once, then read from a file."""

import contextlib
import dataclasses

import tensorflow as tf

from tidegate import files
from tidegate.modules.estimator import variables
from tidegate.modules.images import feeding, networks
from tidegate.modules.images.feeding import ImageSource
from tidegate.modules.images.weights import Weights
from tidegate.modules.task import WEIGHT, Reading

_BATCH = 16


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """Each record of the file is float32: an image's features, its label, and its weight."""

    images: ImageSource
    body: networks.Body
    width: int
    """How many features the body gives."""
    weights: Weights
    path: str

    def batches(self, reading: Reading) -> tf.data.Dataset:
        """(features, encoded label), and then the weight if the images have one."""
        path = f"{self.path}-{reading.worker}-of-{reading.workers}"
        if not tf.io.gfile.exists(path):
            self._write(path, dataclasses.replace(reading, batch_size=_BATCH, training=False))
        width = self.width + 2
        records = tf.data.FixedLengthRecordDataset(path, record_bytes=4 * width)
        if reading.training:
            # The weight is not counted, so that a seed gives the order that it always has.
            records = feeding.shuffled(records, reading, self.images.count, 4 * (width - 1))

        def split(batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
            rows = tf.ensure_shape(tf.io.decode_raw(batch, tf.float32), [None, width])
            labels = tf.cast(rows[:, -2], tf.int64) if self.images.classes else rows[:, -2]
            return rows[:, :-2], labels, *([rows[:, -1]] if self.images.weight else [])

        batches = records.batch(reading.batch_size, drop_remainder=reading.training)
        return feeding.prefetched(batches.map(split))

    def _write(self, path: str, reading: Reading) -> None:
        # A run that is killed here must not leave a short file for the next one to trust.
        draft = f"{path}.draft"
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        with (
            tf.Graph().as_default(),
            tf.compat.v1.Session(config=config) as session,
            files.open_write(draft) as file,
            contextlib.suppress(tf.errors.OutOfRangeError),
        ):
            rows = self._rows(session, reading)
            while True:
                file.write(session.run(rows).tobytes())
        tf.io.gfile.rename(draft, path, overwrite=True)

    def _rows(self, session: tf.compat.v1.Session, reading: Reading) -> tf.Tensor:
        """Builds and initialises the graph that gives the next few records."""
        iterator = tf.compat.v1.data.make_initializable_iterator(self.images.batches(reading))
        images, labels = iterator.get_next()
        features = networks.frozen(self.body, feeding.for_network(self.images.view, images))
        pretrained = networks.pretrained_values(self.weights, tf.compat.v1.global_variables())
        variables.assign(session, pretrained)
        session.run(tf.compat.v1.tables_initializer())
        session.run(iterator.initializer)
        columns = features, labels[:, None], images.get(WEIGHT, tf.ones_like(labels))[:, None]
        return tf.concat([tf.cast(each, tf.float32) for each in columns], axis=1)
