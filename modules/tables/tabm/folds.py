"""The network as a member of a blend. One Estimator trains all folds, as members of one ensemble.

A member's loss leaves out the rows of its fold, so its answers to those rows are out of fold.
"""

import dataclasses
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.config import Train
from tidegate.modules.learners import Fitting, Predictor, estimator
from tidegate.modules.tables.encoding import Encoding
from tidegate.modules.tables.row_cache import Rows
from tidegate.modules.tables.tabm.task import TabmTask
from tidegate.modules.task import WEIGHT, Features
from tidegate.records.dataset import GROUP, Split

Folds = npt.NDArray[np.integer[Any]]

# The trust of each fold's members, and the most steps, by `model.effort`.
_EFFORTS = {
    "quick": ((1.3,), 400),
    "normal": ((0.6, 2.5), 600),
    "best": ((0.35, 0.7, 1.5, 4.0), 3000),
}
# Past this many rows the penalty matters little, and a step is better spent on one member a fold.
_PLENTY_OF_ROWS = 10_000
_VALIDATION_ROWS, _CELLS_IN_A_BATCH = 4096, 100_000
# The blend sees to these itself.
_NOT_FOR_A_MEMBER = {"class_weights", "threshold", "monitor", "export_latest", "refit"}


def fit(
    fitting: Fitting,
    rows: Rows,
    folds: Folds,
    encoding: Encoding,
    effort: str = "normal",
    progress: Callable[[float, float], None] = lambda share, loss: None,
    noise: float = 1.0,
) -> tuple[npt.NDArray[np.float32], Predictor]:
    """Each row's out-of-fold logits, and the mean of all members.

    A row whose fold is -1 is never held out, and its logits are 0. The rows' weights are used as
    they are. There is no warm start, since the served model may know the held-out rows.
    The default penalty is multiplied by `noise`, as `Objective.noise` gives it.
    """
    by_fold = dataclasses.replace(rows, groups=folds.astype(np.float32))
    task = _task(fitting, by_fold, encoding, effort, noise)
    alone = Fitting(
        task,
        dataclasses.replace(fitting.devices, workers=1),
        fitting.folder,
        os.path.join(fitting.folder, "board"),
        progress=lambda step, steps, loss: progress(step / steps, loss),
    )
    predictor = Predictor(estimator.fit(alone).predictor.logits)
    return _out_of_fold(task, predictor), predictor


@dataclasses.dataclass(kw_only=True)
class _FoldsTask(TabmTask):
    given: Rows
    """Their groups are their folds."""
    given_encoding: Encoding
    folds: int
    most_steps: int
    noise: float

    @property
    def encoding(self) -> Encoding:
        return self.given_encoding

    def defaults(self) -> Train:
        usual = super().defaults()
        assert usual.epochs and usual.batch_size and usual.l2
        epoch = len(self.given) / usual.batch_size
        steps = max(self.most_steps, math.ceil(3 * epoch))
        return usual.model_copy(update={"max_steps": steps, "l2": usual.l2 * self.noise})

    def prepare(self, features: Features) -> Features:
        fold = {GROUP: features[GROUP]} if GROUP in features else {}
        return {**super().prepare(features), **fold}

    def batches(self, index: Folds) -> Iterator[Folds]:
        size = _CELLS_IN_A_BATCH // len(self.encoding.slots) + 1
        return (index[start : start + size] for start in range(0, len(index), size))

    def _together(self, logits: tf.Tensor, inputs: Features) -> tf.Tensor:
        """A row that has a fold is answered by the members that did not learn from it."""
        if GROUP not in inputs:
            return self.head.mean(logits)
        by_fold = tf.reshape(logits, [-1, self.folds, tf.shape(logits)[1], logits.shape[2]])
        by_row = tf.transpose(self.head.mean(by_fold), [1, 0, 2])
        return tf.gather(by_row, tf.cast(inputs[GROUP], tf.int32), batch_dims=1)

    def _member_weights(self, features: Features) -> tf.Tensor:
        fold = np.arange(len(self.trust), dtype=np.float32)[:, np.newaxis] % self.folds
        learns = tf.cast(tf.not_equal(features[GROUP], fold), tf.float32)
        return learns * super()._member_weights(features)

    def _rows(self, split: Split, worker: int, workers: int) -> Iterator[npt.NDArray[np.int32]]:
        index = np.arange(len(self.given))
        if split == "validation":
            shuffled = np.random.default_rng(0).permutation(index[self.given.groups >= 0])
            index = shuffled[:_VALIDATION_ROWS]
        return (self.given.take(batch).packed() for batch in self.batches(index))


def _task(
    fitting: Fitting, rows: Rows, encoding: Encoding, effort: str, noise: float
) -> _FoldsTask:
    task, folds = fitting.task, int(rows.groups.max()) + 1
    trust, most_steps = _EFFORTS[effort]
    if len(rows) > _PLENTY_OF_ROWS and folds > 1 and effort == "normal":
        trust = _EFFORTS["quick"][0]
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
        trust=tuple(np.repeat(trust, folds)),
        given=rows,
        given_encoding=encoding,
        folds=folds,
        most_steps=most_steps,
        noise=noise,
    )


def _out_of_fold(task: _FoldsTask, predictor: Predictor) -> npt.NDArray[np.float32]:
    v1, rows = tf.compat.v1, task.given
    columns = {**rows.features, GROUP: rows.groups}
    found = np.zeros((len(rows), task.head.width), np.float32)
    config = v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        v1.train.create_global_step()
        fed = {name: v1.placeholder(c.dtype, (None, *c.shape[1:])) for name, c in columns.items()}
        logits = predictor.logits(fed, session)
        for batch in task.batches(np.flatnonzero(rows.groups >= 0)):
            found[batch] = session.run(logits, {fed[n]: c[batch] for n, c in columns.items()})
    return found
