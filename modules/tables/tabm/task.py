"""The task of the `tabm` network: a batch goes to every member, and each has a loss of its own."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.config import Train
from tidegate.modules.tables import defaults
from tidegate.modules.tables.tabm import network
from tidegate.modules.tables.task import TableTask
from tidegate.modules.task import WEIGHT, Features, Reading

# No one strength of L2 suits both noisy and sharp tables, so each member has its own. One penalty
# serves them all, and each member's loss is multiplied by its trust in the data.
_TRUST = tuple(np.geomspace(0.35, 4, 6))
_PRIOR = 4.0
_USUAL_STEPS, _MOST_STEPS = 600, 3000
_FEWEST_TELLING_ROWS = 50


@dataclasses.dataclass
class TabmTask(TableTask):
    trust: Sequence[float] = dataclasses.field(default=_TRUST, kw_only=True)
    """Of each member."""

    @classmethod
    def of(cls, task: TableTask) -> "TabmTask":
        return cls(**{field.name: getattr(task, field.name) for field in dataclasses.fields(task)})

    def defaults(self) -> Train:
        dataset = self.measured_on or self.dataset
        rows = max(1, dataset.size("train"))
        batch_size = defaults.batch_size(rows)
        epoch = rows / batch_size
        epochs = min(max(_USUAL_STEPS / epoch, 12), 40, max(_MOST_STEPS / epoch, 3))
        return Train(
            epochs=math.ceil(epochs),
            batch_size=batch_size,
            optimizer="adam",
            learning_rate=0.01,
            schedule="cosine",
            warmup_epochs=min(20 / epoch, 1),
            # The loss is a mean over rows and members, relative to the mean trust.
            l2=_PRIOR / rows / sum(self.trust),
            export="best" if dataset.size("validation") >= _FEWEST_TELLING_ROWS else "final",
        )

    def read(self, reading: Reading) -> tf.data.Dataset:
        batches = super().read(reading)
        return batches.map(self._for_each_member).prefetch(4) if reading.training else batches

    def inference(self, inputs: Features, classes: int, training: bool) -> tf.Tensor:
        """In training, every member's logits, one after the other. Otherwise their mean."""
        logits = network.members(inputs, self._ensemble, classes, training)
        return tf.reshape(logits, [-1, classes]) if training else self._together(logits, inputs)

    def row_names(self) -> Mapping[str, Sequence[str]]:
        return network.row_names(self.encoding)

    @property
    def _ensemble(self) -> network.Shape:
        units = (128, 128) if defaults.is_rich(self.measured_on or self.dataset) else (64, 64)
        return network.Shape(
            self.encoding,
            len(self.trust),
            self.model.hidden_units or units,
            self.model.dropout or 0,
        )

    def _together(self, logits: tf.Tensor, inputs: Features) -> tf.Tensor:
        return self.head.mean(logits)

    def _member_weights(self, features: Features) -> npt.NDArray[np.float32] | tf.Tensor:
        """`[members, batch or 1]`."""
        return np.array(self.trust, np.float32)[:, np.newaxis]

    def _for_each_member(self, features: Features, labels: tf.Tensor) -> tuple[Features, tf.Tensor]:
        """The labels and the weights that go with `inference` in training."""
        own = features.get(WEIGHT, tf.ones_like(labels, tf.float32))
        weights = tf.reshape(own * self._member_weights(features), [-1])
        return {**features, WEIGHT: weights}, tf.tile(labels, [len(self.trust)])
