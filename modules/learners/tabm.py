"""`tabm`: an ensemble of MLPs that train side by side in one graph, after TabM.

Every weight has an axis of members, which share nothing. A batch goes to every member, and each has
a loss of its own. As in RealMLP (arXiv 2407.04491), a number enters by a periodic embedding, and
each feature has a learnt scale. A weight's gain multiplies its learning rate.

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
from tidegate.modules.fitting import Fitted, Fitting, Predictor
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.task import TableTask
from tidegate.modules.rows import Rows
from tidegate.modules.task import WEIGHT, Features, ReadOptions
from tidegate.records.dataset import GROUP, Split
from tidegate.records.encoding import IDS, MISSING, NUMBERS, RANKS, Encoding
from tidegate.targets.answers import Indices

_MEMBERS, _MEMBERS_IN_A_REFIT = 6, 3
_UNITS = (96, 96, 96)
# Of the first layer. A class's label is noisier than a number, and so is easier to overfit.
_DROPOUT_FOR_CLASSES, _DROPOUT_FOR_NUMBERS = 0.3, 0.1
_USUAL_STEPS, _MOST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 400, 3000, 3, 200
_PATIENCE, _RELIABLE_ROWS = 4, 20
_VALIDATION_ROWS, _CELLS_IN_A_BATCH = 4096, 100_000
# The blend applies these settings itself.
_NOT_FOR_A_MEMBER = {"class_weights", "threshold", "monitor", "export_latest", "refit"}

_FREQUENCIES = np.arange(1, 17, dtype=np.float32)
# Higher frequencies are weaker, so that a number's effect is smooth unless the data insists.
_AMPLITUDES = 0.7 / _FREQUENCIES**1.25
_MISSING_GAIN, _ID_GAIN, _SCALE_GAIN, _BIAS_GAIN = 2.0, 2.0, 6.0, 3.0
# These bound the cost of a step, and the size of an export, on wide tables and large vocabularies.
_NUMBER_SIZE, _CATEGORY_SIZE, _MOST_INPUTS, _MOST_ID_WEIGHTS = 4, 8, 256, 500_000


@dataclasses.dataclass(frozen=True)
class Ensemble:
    encoding: Encoding
    members: int
    hidden_units: tuple[int, ...]
    dropout: float

    @property
    def sizes(self) -> list[int]:
        """Of each slot's embedding."""
        slots = self.encoding.slots
        by_inputs = _MOST_INPUTS // len(slots)
        by_ids = _MOST_ID_WEIGHTS // (self.members * self.encoding.id_count)
        wanted = (_NUMBER_SIZE if slot.is_number else min(_CATEGORY_SIZE, by_ids) for slot in slots)
        return [max(2, min(size, by_inputs)) for size in wanted]


@dataclasses.dataclass
class TabmTask(TableTask):
    members: int = dataclasses.field(default=_MEMBERS, kw_only=True)

    def defaults(self) -> Train:
        return self._defaults(_USUAL_STEPS)

    def _defaults(self, usual_steps: int) -> Train:
        dataset = self.sizing_dataset
        rows = max(1, dataset.size("train"))
        batch_size = min(rows, 256 if rows < 100_000 else 1024)
        epoch = rows / batch_size
        epochs = min(max(usual_steps / epoch, 12), _MOST_EPOCHS, _MOST_STEPS / epoch)
        can_stop = dataset.size("validation") >= _RELIABLE_ROWS
        return Train(
            epochs=math.ceil(max(epochs, _FEWEST_EPOCHS)),
            batch_size=batch_size,
            optimizer="muon",
            learning_rate=0.01,
            schedule="cosine",
            warmup_epochs=20 / epoch,
            export="best" if can_stop else "final",
        )

    def is_light(self, batch_size: int) -> bool:
        return batch_size * max(self._ensemble.hidden_units) <= 256 * 128

    def read(self, options: ReadOptions) -> tf.data.Dataset:
        batches = super().read(options)
        return batches.map(self._for_each_member).prefetch(4) if options.training else batches

    def inference(self, inputs: Features, classes: int, training: bool) -> tf.Tensor:
        """In training, every member's logits, one after the other. Otherwise their mean."""
        logits = member_logits(inputs, self._ensemble, classes, training)
        return tf.reshape(logits, [-1, classes]) if training else self._combined(logits, inputs)

    def row_names(self) -> Mapping[str, Sequence[str]]:
        encoding, names = self.encoding, [slot.name for slot in self.encoding.slots]
        sizes = zip(names, self._ensemble.sizes, strict=True)
        return {
            "number_embeddings": names[: encoding.numbers],
            "id_embeddings": encoding.id_names()[encoding.first_category_id :],
            "feature_scales": names,
            "hidden_1/kernel": [f"{name}: {n}" for name, size in sizes for n in range(size)],
        }

    @property
    def _ensemble(self) -> Ensemble:
        usual = _DROPOUT_FOR_CLASSES if self.classes else _DROPOUT_FOR_NUMBERS
        dropout = usual if self.model.dropout is None else self.model.dropout
        return Ensemble(self.encoding, self.members, self.model.hidden_units or _UNITS, dropout)

    def _combined(self, logits: tf.Tensor, inputs: Features) -> tf.Tensor:
        return self.head.mean(logits)

    def _member_weights(self, features: Features) -> npt.NDArray[np.float32] | tf.Tensor:
        """`[members, batch or 1]`."""
        return np.ones((self.members, 1), np.float32)

    def _for_each_member(self, features: Features, labels: tf.Tensor) -> tuple[Features, tf.Tensor]:
        """The labels and the weights that go with `inference` in training."""
        own = features.get(WEIGHT, tf.ones_like(labels, tf.float32))
        weights = tf.reshape(own * self._member_weights(features), [-1])
        return {**features, WEIGHT: weights}, tf.tile(labels, [self.members])


def fit_folds(
    fitting: Fitting, data: TrainingRows, progress: Progress
) -> tuple[npt.NDArray[np.float32], Fitted]:
    """The held-out rows' logits, and the mean of all members.

    There is no warm start, since the served model may know the held-out rows.
    """
    task = _folds_task(fitting, data)
    alone = Fitting(
        task,
        dataclasses.replace(fitting.devices, workers=1),
        fitting.folder,
        os.path.join(fitting.folder, "board"),
        measured=fitting.measured,
        progress=lambda step, steps, loss: progress(step / steps, loss),
    )
    fitted = loop.fit(alone)
    return _out_of_fold(task, fitted.predictor, data.held_out), fitted


@dataclasses.dataclass(kw_only=True)
class _FoldsTask(TabmTask):
    table: Rows
    """Their groups are their folds, or -1 where they are never held out."""
    table_encoding: Encoding
    folds: int

    @property
    def encoding(self) -> Encoding:
        return self.table_encoding

    def defaults(self) -> Train:
        steps = _USUAL_STEPS * (3 if self.model.effort == "best" else 1)
        defaults = self._defaults(steps)
        assert defaults.batch_size
        epoch = len(self.table) / defaults.batch_size
        most = max(steps, math.ceil(_FEWEST_EPOCHS * epoch))
        return defaults.model_copy(update={"max_steps": most, "patience": _PATIENCE})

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
        fold = np.arange(self.members, dtype=np.float32)[:, np.newaxis] % self.folds
        return tf.cast(tf.not_equal(features[GROUP], fold), tf.float32)

    def _rows(self, split: Split, worker: int, workers: int) -> Iterator[npt.NDArray[np.int32]]:
        index = np.arange(len(self.table))
        if split == "validation":
            shuffled = np.random.default_rng(0).permutation(index[self.table.groups >= 0])
            index = shuffled[:_VALIDATION_ROWS]
        return (self.table.take(batch).packed() for batch in self.batches(index))


def _folds_task(fitting: Fitting, data: TrainingRows) -> _FoldsTask:
    task, folds = fitting.task, len(data.folds)
    fold_of_row = np.full(len(data.rows), -1, np.float32)
    fold_of_row[data.held_out] = data.parts[data.held_out]
    checked = min(len(data.held_out), _VALIDATION_ROWS)
    counts = {"train": {"": len(data.rows)}, "validation": {"": checked}}
    described = {"counts": counts, "classes": task.classes, "weight": WEIGHT, "grouped": True}
    copies = _MEMBERS_IN_A_REFIT if not (data.holds_out or data.is_large) else 1
    return _FoldsTask(
        examples=task.examples,
        dataset=task.dataset.model_copy(update=described),
        transform=task.transform,
        model=task.model,
        train=Train(**task.train.model_dump(exclude_unset=True, exclude=_NOT_FOR_A_MEMBER)),
        scratch=os.path.join(fitting.folder, "rows"),
        members=folds * copies * (2 if task.model.effort == "best" else 1),
        table=dataclasses.replace(data.rows, groups=fold_of_row),
        table_encoding=data.encoding,
        folds=folds,
    )


def _out_of_fold(task: _FoldsTask, predictor: Predictor, index: Indices) -> npt.NDArray[np.float32]:
    v1, rows = tf.compat.v1, task.table
    columns = {**rows.features, GROUP: rows.groups}
    if not len(index):
        return np.zeros((0, task.head.width), np.float32)
    with sessions.on_cpu() as session:
        v1.train.create_global_step()
        fed = {name: v1.placeholder(c.dtype, (None, *c.shape[1:])) for name, c in columns.items()}
        logits = predictor.logits(fed, session)
        feeds = ({fed[n]: c[batch] for n, c in columns.items()} for batch in task.batches(index))
        return np.concatenate([session.run(logits, feed) for feed in feeds])


def member_logits(features: Features, shape: Ensemble, width: int, training: bool) -> tf.Tensor:
    """Logits of shape `[members, batch, width]`."""
    with tf.name_scope("tabm"):
        x = _embedded(features, shape)
        for depth, units in enumerate(shape.hidden_units, 1):
            x = _Dense(units, name=f"hidden_{depth}")(x)
            x *= tf.sigmoid(x)
            if training and shape.dropout and depth == 1:
                # The members share a mask, since drawing it takes longer than the layer does.
                x = tf.nn.dropout(x, shape.dropout, noise_shape=[1, None, None])
        last = _Dense(width, scale=0.3, bias_gain=_BIAS_GAIN, name="logits")
        return tf.cast(last(x), tf.float32)


def _embedded(features: Features, shape: Ensemble) -> tf.Tensor:
    """`[members, batch, inputs]`: each member's own few numbers for each feature."""
    encoding, members, sizes = shape.encoding, shape.members, shape.sizes
    numbers, parts = encoding.numbers, []
    if numbers:
        size = numbers, 2 + len(_FREQUENCIES), members * sizes[0]
        curves = tf.matmul(_number_inputs(features), _weights("number_embeddings", size, 0.3))
        curves = tf.transpose(tf.reshape(curves, [numbers, -1, members, sizes[0]]), [2, 1, 0, 3])
        parts.append(tf.reshape(curves, [members, -1, sum(sizes[:numbers])]))
    if ids := encoding.id_count - encoding.first_category_id:
        table = _weights("id_embeddings", (ids, members, sizes[-1]), 0.1)
        found = _ID_GAIN * tf.gather(table, features[IDS][:, numbers:] - encoding.first_category_id)
        found = tf.transpose(found, [2, 0, 1, 3])
        parts.append(tf.reshape(found, [members, -1, sum(sizes[numbers:])]))
    # Decay draws the scale of a useless feature towards 0.
    scales = _weights("feature_scales", (len(sizes), 1, members), 0, 1 / _SCALE_GAIN)
    scales = tf.transpose(tf.gather(scales, np.repeat(np.arange(len(sizes)), sizes)))
    return tf.concat(parts, 2) * (_SCALE_GAIN * scales)


def _number_inputs(features: Features) -> tf.Tensor:
    """`[numbers, batch, 2 + frequencies]`: scaled, as an indicator, and as cosines of its rank."""
    scaled, missing, ranks = (
        tf.transpose(features[name])[:, :, tf.newaxis] for name in (NUMBERS, MISSING, RANKS)
    )
    waves = tf.cos(ranks * (math.pi * _FREQUENCIES)) * _AMPLITUDES
    return tf.concat([scaled, _MISSING_GAIN * missing, waves], axis=2)


def _weights(name: str, size: Sequence[int], deviation: float, mean: float = 0) -> tf.Variable:
    """Always float32."""
    with tf.name_scope(name):
        return tf.Variable(lambda: tf.random.normal(size, mean, deviation), name="kernel")


class _Dense(tf.keras.layers.Layer):
    """A dense layer for each member. Inputs come first, so that a warm start can match them."""

    def __init__(self, units: int, name: str, scale: float = 1.4, bias_gain: float = 1.0) -> None:
        super().__init__(name=name)
        self._units, self._scale, self._bias_gain = units, scale, bias_gain

    def build(self, input_shape: tf.TensorShape) -> None:
        count, _, inputs = input_shape
        start = tf.keras.initializers.RandomNormal(stddev=self._scale * inputs**-0.5)
        self.kernel = self.add_weight("kernel", (inputs, count, self._units), initializer=start)
        self.bias = self.add_weight("bias", (count, 1, self._units), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(x, tf.transpose(self.kernel, [1, 0, 2])) + self._bias_gain * self.bias
