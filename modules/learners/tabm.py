"""`tabm`: an ensemble of MLPs that train side by side in one graph, after TabM.

Every weight has an axis of members, which share nothing. A batch goes to every member, and each has
a loss of its own. As in wide_deep.py, input gains set the effective penalty on each kind of weight.

In a blend, one Estimator trains all folds as members of one ensemble. A member's loss leaves out
the rows of its fold, so its answers to those rows are out of fold.
"""

import dataclasses
import math
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.config import Train
from tidegate.modules import sessions
from tidegate.modules.estimator import loop
from tidegate.modules.fitting import Fitting, Predictor
from tidegate.modules.learners import wide_deep
from tidegate.modules.learners.folds import Progress
from tidegate.modules.learners.task import TableTask
from tidegate.modules.rows import Rows
from tidegate.modules.task import WEIGHT, Features, ReadOptions
from tidegate.records.dataset import GROUP, Split
from tidegate.records.encoding import IDS, MISSING, NUMBERS, RANKS, Encoding
from tidegate.targets.answers import Indices

# No single L2 strength suits both noisy and clean tables, so each member has its own: the penalty
# is shared, and each member's loss is multiplied by a factor.
_LOSS_FACTORS = tuple(np.geomspace(0.35, 4, 6))
_PRIOR = 4.0
_USUAL_STEPS, _MOST_STEPS = 600, 3000
_RELIABLE_ROWS = 50

# The loss factors of each fold's members, and the most steps, by `model.effort`.
_EFFORTS = {
    "quick": ((1.3,), 400),
    "normal": ((0.6, 2.5), 600),
    "best": ((0.35, 0.7, 1.5, 4.0), 3000),
}
# Past this many rows the penalty matters little, and a step is better spent on one member a fold.
_PLENTY_OF_ROWS = 10_000
_VALIDATION_ROWS, _CELLS_IN_A_BATCH = 4096, 100_000
# The blend applies these settings itself.
_NOT_FOR_A_MEMBER = {"class_weights", "threshold", "monitor", "export_latest", "refit"}

_RAMPS = 16
_RAMP_GAIN, _MISSING_GAIN, _ID_GAIN, _BIAS_GAIN = 0.5, 2.0, 2.0, 3.0
# These bound the cost of a step, and the size of an export, on wide tables and large vocabularies.
_MOST_INPUTS, _MOST_ID_WEIGHTS, _MOST_WIDE_TERMS = 256, 500_000, 1000


@dataclasses.dataclass(frozen=True)
class Ensemble:
    encoding: Encoding
    members: int
    hidden_units: tuple[int, ...]
    dropout: float

    @property
    def embedding_size(self) -> int:
        by_inputs = _MOST_INPUTS // len(self.encoding.slots)
        by_ids = _MOST_ID_WEIGHTS // (self.members * self.encoding.id_count)
        return max(2, min(8, by_inputs, by_ids))

    def has_wide_side(self, width: int) -> bool:
        weights = self.encoding.id_count * self.members * width
        return weights <= _MOST_ID_WEIGHTS and len(self.encoding.slots) * width <= _MOST_WIDE_TERMS


@dataclasses.dataclass
class TabmTask(TableTask):
    loss_factors: Sequence[float] = dataclasses.field(default=_LOSS_FACTORS, kw_only=True)
    """One for each member."""

    def defaults(self) -> Train:
        dataset = self.sizing_dataset
        rows = max(1, dataset.size("train"))
        batch_size = wide_deep.default_batch_size(rows)
        epoch = rows / batch_size
        epochs = min(max(_USUAL_STEPS / epoch, 12), 40, max(_MOST_STEPS / epoch, 3))
        return Train(
            epochs=math.ceil(epochs),
            batch_size=batch_size,
            optimizer="adam",
            learning_rate=0.01,
            schedule="cosine",
            warmup_epochs=min(20 / epoch, 1),
            # The loss is a mean over rows and members, relative to the mean loss factor.
            l2=_PRIOR / rows / sum(self.loss_factors),
            export="best" if dataset.size("validation") >= _RELIABLE_ROWS else "final",
        )

    def read(self, options: ReadOptions) -> tf.data.Dataset:
        batches = super().read(options)
        return batches.map(self._for_each_member).prefetch(4) if options.training else batches

    def inference(self, inputs: Features, classes: int, training: bool) -> tf.Tensor:
        """In training, every member's logits, one after the other. Otherwise their mean."""
        logits = member_logits(inputs, self._ensemble, classes, training)
        return tf.reshape(logits, [-1, classes]) if training else self._combined(logits, inputs)

    def row_names(self) -> Mapping[str, Sequence[str]]:
        return _row_names(self.encoding)

    @property
    def _ensemble(self) -> Ensemble:
        units = (128, 128) if wide_deep.is_rich(self.sizing_dataset) else (64, 64)
        return Ensemble(
            self.encoding,
            len(self.loss_factors),
            self.model.hidden_units or units,
            self.model.dropout or 0,
        )

    def _combined(self, logits: tf.Tensor, inputs: Features) -> tf.Tensor:
        return self.head.mean(logits)

    def _member_weights(self, features: Features) -> npt.NDArray[np.float32] | tf.Tensor:
        """`[members, batch or 1]`."""
        return np.array(self.loss_factors, np.float32)[:, np.newaxis]

    def _for_each_member(self, features: Features, labels: tf.Tensor) -> tuple[Features, tf.Tensor]:
        """The labels and the weights that go with `inference` in training."""
        own = features.get(WEIGHT, tf.ones_like(labels, tf.float32))
        weights = tf.reshape(own * self._member_weights(features), [-1])
        return {**features, WEIGHT: weights}, tf.tile(labels, [len(self.loss_factors)])


def fit_folds(
    fitting: Fitting,
    rows: Rows,
    folds: Indices,
    encoding: Encoding,
    progress: Progress,
    noise: float = 1.0,
) -> tuple[npt.NDArray[np.float32], Predictor]:
    """Each row's out-of-fold logits, and the mean of all members.

    A row whose fold is -1 is never held out, and its logits are 0. The rows' weights are used as
    they are. There is no warm start, since the served model may know the held-out rows.
    The default penalty is multiplied by `noise`, as `Objective.noise` gives it.
    """
    by_fold = dataclasses.replace(rows, groups=folds.astype(np.float32))
    task = _folds_task(fitting, by_fold, encoding, noise)
    alone = Fitting(
        task,
        dataclasses.replace(fitting.devices, workers=1),
        fitting.folder,
        os.path.join(fitting.folder, "board"),
        progress=lambda step, steps, loss: progress(step / steps, loss),
    )
    predictor = Predictor(loop.fit(alone).predictor.logits)
    return _out_of_fold(task, predictor), predictor


@dataclasses.dataclass(kw_only=True)
class _FoldsTask(TabmTask):
    table: Rows
    """Their groups are their folds."""
    table_encoding: Encoding
    folds: int
    most_steps: int
    noise: float

    @property
    def encoding(self) -> Encoding:
        return self.table_encoding

    def defaults(self) -> Train:
        defaults = super().defaults()
        assert defaults.epochs and defaults.batch_size and defaults.l2
        epoch = len(self.table) / defaults.batch_size
        steps = max(self.most_steps, math.ceil(3 * epoch))
        return defaults.model_copy(update={"max_steps": steps, "l2": defaults.l2 * self.noise})

    def prepare(self, features: Features) -> Features:
        fold = {GROUP: features[GROUP]} if GROUP in features else {}
        return {**super().prepare(features), **fold}

    def batches(self, index: Indices) -> Iterator[Indices]:
        size = _CELLS_IN_A_BATCH // len(self.encoding.slots) + 1
        return (index[start : start + size] for start in range(0, len(index), size))

    def _combined(self, logits: tf.Tensor, inputs: Features) -> tf.Tensor:
        """A row that has a fold is answered by the members that did not learn from it."""
        if GROUP not in inputs:
            return self.head.mean(logits)
        by_fold = tf.reshape(logits, [-1, self.folds, tf.shape(logits)[1], logits.shape[2]])
        by_row = tf.transpose(self.head.mean(by_fold), [1, 0, 2])
        return tf.gather(by_row, tf.cast(inputs[GROUP], tf.int32), batch_dims=1)

    def _member_weights(self, features: Features) -> tf.Tensor:
        fold = np.arange(len(self.loss_factors), dtype=np.float32)[:, np.newaxis] % self.folds
        learns = tf.cast(tf.not_equal(features[GROUP], fold), tf.float32)
        return learns * super()._member_weights(features)

    def _rows(self, split: Split, worker: int, workers: int) -> Iterator[npt.NDArray[np.int32]]:
        index = np.arange(len(self.table))
        if split == "validation":
            shuffled = np.random.default_rng(0).permutation(index[self.table.groups >= 0])
            index = shuffled[:_VALIDATION_ROWS]
        return (self.table.take(batch).packed() for batch in self.batches(index))


def _folds_task(fitting: Fitting, rows: Rows, encoding: Encoding, noise: float) -> _FoldsTask:
    task, folds = fitting.task, int(rows.groups.max()) + 1
    loss_factors, most_steps = _EFFORTS[task.model.effort]
    if len(rows) > _PLENTY_OF_ROWS and folds > 1 and task.model.effort == "normal":
        loss_factors = _EFFORTS["quick"][0]
    checked = min(int(np.sum(rows.groups >= 0)), _VALIDATION_ROWS)
    counts = {"train": {"": len(rows)}, "validation": {"": checked}}
    described = {"counts": counts, "classes": task.classes, "weight": WEIGHT, "grouped": True}
    return _FoldsTask(
        examples=task.examples,
        dataset=task.dataset.model_copy(update=described),
        transform=task.transform,
        model=task.model,
        train=Train(**task.train.model_dump(exclude_unset=True, exclude=_NOT_FOR_A_MEMBER)),
        scratch=os.path.join(fitting.folder, "rows"),
        loss_factors=tuple(np.repeat(loss_factors, folds)),
        table=rows,
        table_encoding=encoding,
        folds=folds,
        most_steps=most_steps,
        noise=noise,
    )


def _out_of_fold(task: _FoldsTask, predictor: Predictor) -> npt.NDArray[np.float32]:
    v1, rows = tf.compat.v1, task.table
    columns = {**rows.features, GROUP: rows.groups}
    found = np.zeros((len(rows), task.head.width), np.float32)
    with sessions.on_cpu() as session:
        v1.train.create_global_step()
        fed = {name: v1.placeholder(c.dtype, (None, *c.shape[1:])) for name, c in columns.items()}
        logits = predictor.logits(fed, session)
        for batch in task.batches(np.flatnonzero(rows.groups >= 0)):
            found[batch] = session.run(logits, {fed[n]: c[batch] for n, c in columns.items()})
    return found


def member_logits(features: Features, shape: Ensemble, width: int, training: bool) -> tf.Tensor:
    """Logits of shape `[members, batch, width]`."""
    with tf.name_scope("tabm"):
        x = _GatedDense(shape, shape.hidden_units[0], name="hidden_1")(_embedded(features, shape))
        for depth, units in enumerate(shape.hidden_units[1:], 2):
            x = _Dense(units, name=f"hidden_{depth}")(_activated(x, shape, training))
        last = _Dense(width, scale=0.3, bias_gain=_BIAS_GAIN, name="logits")
        logits = tf.cast(last(_activated(x, shape, training)), tf.float32)
        if not shape.has_wide_side(width):
            return logits
        # A weight for each category, and for each frequent value of a number.
        table = _weights("id_weights", (shape.encoding.id_count, shape.members, width), 0.0)
        return logits + tf.transpose(tf.reduce_sum(tf.gather(table, features[IDS]), 1), [1, 0, 2])


def _row_names(encoding: Encoding) -> dict[str, Sequence[str]]:
    ids, names = encoding.id_names(), [slot.name for slot in encoding.slots]
    return {
        "number_embeddings": names[: encoding.numbers],
        "id_embeddings": ids[encoding.first_category_id :],
        "id_weights": ids,
        "hidden_1/kernel": names,
        "hidden_1/gates": names,
    }


def _embedded(features: Features, shape: Ensemble) -> tf.Tensor:
    """`[members, batch, slots * size]`: each member's own few numbers for each feature."""
    numbers, each = shape.encoding.numbers, [shape.members, shape.embedding_size]
    parts = []
    if numbers:
        kernel = _weights("number_embeddings", (numbers, 2 + _RAMPS, each[0] * each[1]), 0.1)
        curves = tf.reshape(tf.matmul(_number_inputs(features), kernel), [numbers, -1, *each])
        parts.append(tf.transpose(curves, [2, 1, 0, 3]))
    if rows := shape.encoding.id_count - shape.encoding.first_category_id:
        table = _weights("id_embeddings", (rows, *each), 0.1, _ID_GAIN)
        found = tf.gather(table, features[IDS][:, numbers:] - shape.encoding.first_category_id)
        parts.append(tf.transpose(found, [2, 0, 1, 3]))
    return tf.reshape(tf.concat(parts, 2), [each[0], -1, len(shape.encoding.slots) * each[1]])


def _number_inputs(features: Features) -> tf.Tensor:
    """`[numbers, batch, 2 + ramps]`: scaled, as an indicator, and as a ramp for each quantile."""
    scaled, missing, ranks = (
        tf.transpose(features[name])[:, :, tf.newaxis] for name in (NUMBERS, MISSING, RANKS)
    )
    starts = tf.range(_RAMPS, dtype=tf.float32)
    ramps = tf.clip_by_value(ranks * _RAMPS - starts, 0, 1) - (1 - (starts + 0.5) / _RAMPS)
    return tf.concat([scaled, _MISSING_GAIN * missing, _RAMP_GAIN * ramps], axis=2)


def _activated(x: tf.Tensor, shape: Ensemble, training: bool) -> tf.Tensor:
    x = tf.nn.relu(x)
    return tf.nn.dropout(x, shape.dropout) if training and shape.dropout else x


def _weights(name: str, size: Sequence[int], deviation: float, gain: float = 1.0) -> tf.Tensor:
    """Always float32. The product makes a gradient dense, for which Adam has a single op."""
    with tf.name_scope(name):
        return gain * tf.Variable(lambda: tf.random.normal(size, stddev=deviation), name="kernel")


def _normal(deviation: float) -> tf.keras.initializers.Initializer:
    return tf.keras.initializers.RandomNormal(stddev=deviation)


class _Dense(tf.keras.layers.Layer):
    """A dense layer for each member."""

    def __init__(self, units: int, name: str, scale: float = 1.0, bias_gain: float = 1.0) -> None:
        super().__init__(name=name)
        self._units, self._scale, self._bias_gain = units, scale, bias_gain

    def build(self, input_shape: tf.TensorShape) -> None:
        count, _, inputs = input_shape
        start = _normal(self._scale * inputs**-0.5)
        self.kernel = self.add_weight("kernel", (count, inputs, self._units), initializer=start)
        self.bias = self.add_weight("bias", (count, 1, self._units), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(x, self.kernel) + self._bias_gain * self.bias


class _GatedDense(tf.keras.layers.Layer):
    """The first layer, with a gate for each feature. L2 drives those of useless features to 0."""

    def __init__(self, shape: Ensemble, units: int, name: str) -> None:
        super().__init__(name=name)
        # Features come first, so that a warm start can match them by name.
        self._size = (len(shape.encoding.slots), shape.members, shape.embedding_size, units)

    def build(self, input_shape: tf.TensorShape) -> None:
        _, count, _, units = self._size
        start = _normal(input_shape[-1] ** -0.5)
        self.kernel = self.add_weight("kernel", self._size, initializer=start)
        self.gates = self.add_weight("gates_kernel", (*self._size[:2], 1, 1), initializer="ones")
        self.bias = self.add_weight("bias", (count, 1, units), initializer=_normal(0.1))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        _, count, _, units = self._size
        gated = tf.transpose(self.kernel * self.gates, [1, 0, 2, 3])
        return tf.matmul(x, tf.reshape(gated, [count, -1, units])) + self.bias
