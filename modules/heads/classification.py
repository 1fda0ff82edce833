"""Classes: how labels become indices, what a mistake costs, and what an export answers."""

from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import wording
from tidegate.errors import InputError, did_you_mean
from tidegate.modules.task import Features, Task
from tidegate.records.manifest import LABEL, PROBABILITIES
from tidegate.targets.classification import Scores


class Head:
    label_type = tf.string

    def __init__(self, task: Task) -> None:
        self.classes = task.classes
        self.width = len(self.classes)
        self._indices = {name.encode(): index for index, name in enumerate(self.classes)}
        self.class_weights = _class_weights(task)
        self.positive = _positive(task)
        self.threshold = task.train.threshold

    def encode(self, labels: npt.NDArray[Any]) -> npt.NDArray[np.int32]:
        """The index of each label, or -1 for a class that training lacks."""
        return np.array([self._indices.get(label, -1) for label in labels], np.int32)

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits, name="cross_entropy")

    def weights(self, labels: tf.Tensor) -> tf.Tensor | None:
        """What each example's loss is multiplied by on account of its label."""
        return tf.gather(self.class_weights, labels) if self.class_weights else None

    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(logits, name=PROBABILITIES)

    def mean(self, members: tf.Tensor) -> tf.Tensor:
        """The logits of the mean of several models' probabilities, along the first axis."""
        return tf.reduce_logsumexp(tf.nn.log_softmax(members), axis=0)

    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> Features:
        right = tf.equal(tf.argmax(logits, axis=1), labels)
        return {"accuracy": tf.reduce_mean(tf.cast(right, tf.float32))}

    def outputs(self, logits: tf.Tensor, best_threshold: float | None) -> Features:
        """The tensors that an export answers with."""
        probabilities, threshold = self.predictions(logits), self._threshold(best_threshold)
        if threshold is None:
            chosen = tf.argmax(probabilities, axis=1)
        else:
            others = tf.argmax(probabilities - 2 * tf.one_hot(self.positive, self.width), axis=1)
            reached = probabilities[:, self.positive] >= threshold
            chosen = tf.where(reached, tf.constant(self.positive, tf.int64), others)
        return {LABEL: tf.gather(self.classes, chosen, name=LABEL), PROBABILITIES: probabilities}

    def manifest_fields(self, best_threshold: float | None) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "positive": None if self.positive is None else self.classes[self.positive],
            "threshold": self._threshold(best_threshold),
        }

    def warnings(self, best_threshold: float | None) -> list[str]:
        if self.threshold != "auto" or best_threshold is not None:
            return []
        return [
            "train.threshold: auto needs validation examples of the positive class and of another. "
            "The likeliest class is predicted instead."
        ]

    def distances(self, one: Scores, other: Scores) -> npt.NDArray[np.float32]:
        """For each example, the share of probability that two exports place differently."""
        return np.asarray(np.abs(one.probabilities - other.probabilities).sum(axis=1) / 2)

    def losses(self, scores: Scores, labels: npt.NDArray[np.int32]) -> npt.NDArray[np.float32]:
        """`loss` times `weights` for an export's answers, less those of unknown classes."""
        (rows,) = np.nonzero(labels >= 0)
        chances = np.maximum(scores.probabilities[rows, labels[rows]], 1e-7)
        weights = np.asarray(self.class_weights or np.ones(self.width), np.float32)
        return np.asarray(-np.log(chances) * weights[labels[rows]])

    def _threshold(self, best: float | None) -> float | None:
        return best if self.threshold == "auto" else self.threshold


def _class_weights(task: Task) -> tuple[float, ...] | None:
    weights = task.train.class_weights
    if weights is None:
        return None
    if weights == "balanced":
        counts = [task.dataset.counts["train"].get(name, 0) for name in task.classes]
        even_share = sum(counts) / sum(map(bool, counts))
        return tuple(even_share / count if count else 1.0 for count in counts)
    for name in weights:
        if name not in task.classes:
            raise InputError(
                f'train.class_weights: "{name}" is not a class.{did_you_mean(name, task.classes)}\n'
                f"Spell it as the data does: {wording.some(task.classes, 20, str)}."
            )
    return tuple(weights.get(name, 1.0) for name in task.classes)


def _positive(task: Task) -> int | None:
    if task.dataset.positive in task.classes:
        return task.classes.index(task.dataset.positive)
    if task.train.threshold is not None:
        raise InputError(
            "train.threshold is set, but no class of the training data is the positive one.\n"
            "Name it in data.positive, or remove the threshold."
        )
    return None
