"""Classes: how labels become indices, what a mistake costs, and what an export answers."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import wording
from tidegate.config.train import Goal
from tidegate.errors import InputError, did_you_mean
from tidegate.metrics.held_out import Tally, best_cut, cut_reaching
from tidegate.modules.fitting import Fitted, Predictor
from tidegate.modules.task import Features, Task
from tidegate.records.manifest import LABEL, PROBABILITIES
from tidegate.targets.classification import Scores
from tidegate.targets.objectives import CrossEntropy


class Head:
    label_type, encoded_type = tf.string, tf.int64
    steady_metric = "accuracy"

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

    def is_known(self, encoded: npt.NDArray[np.int32]) -> npt.NDArray[np.bool_]:
        return encoded >= 0

    def from_bits(self, bits: tf.Tensor) -> tf.Tensor:
        return tf.cast(bits, tf.int64)

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits, name="cross_entropy")

    def weights(self, labels: tf.Tensor) -> tf.Tensor | None:
        return tf.gather(self.class_weights, labels) if self.class_weights else None

    def objective(self) -> CrossEntropy:
        return CrossEntropy(self.width)

    def for_own_code(self, logits: tf.Tensor) -> tf.Tensor:
        return logits

    def canned(self) -> Callable[..., tf.estimator.Estimator]:
        return functools.partial(tf.estimator.DNNLinearCombinedClassifier, n_classes=self.width)

    def from_canned(self, predictions: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """It has one logit for two classes."""
        return self.objective().to_logits(predictions["logits"])

    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(logits, name=PROBABILITIES)

    def mean(self, members: tf.Tensor) -> tf.Tensor:
        return tf.reduce_logsumexp(tf.nn.log_softmax(members), axis=0)

    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> Features:
        right = tf.equal(tf.argmax(logits, axis=1), labels)
        return {"accuracy": tf.reduce_mean(tf.cast(right, tf.float32))}

    def tally(self) -> Tally:
        return Tally(self.width, self.positive, self._cut)

    def calibrated(self, predictor: Predictor, measured: Predictor | None = None) -> Predictor:
        if measured and predictor.threshold is None:
            return dataclasses.replace(predictor, threshold=measured.threshold)
        return predictor

    def outputs(self, logits: tf.Tensor, best_threshold: float | None) -> Features:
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

    def warnings(self, calibrated: Fitted) -> list[str]:
        wanted = self.threshold
        if wanted and self._threshold(calibrated.predictor.threshold) is None:
            named = f"min_{wanted.metric}" if isinstance(wanted, Goal) else wanted
            return [
                f"train.threshold: {named} needs validation examples of the positive class and of "
                "another. The likeliest class is predicted instead."
            ]
        if not isinstance(wanted, Goal):
            return []
        if (reached := calibrated.metrics.get(wanted.metric, 0)) >= wanted.least:
            return []
        return [
            f"train.threshold: no threshold reliably gives a {wanted.metric} of {wanted.least:g} "
            f"on held-out examples, so the best is used, with {reached:.3f}. "
            f"To refuse such a model, set gate.floors.{wanted.metric}."
        ]

    def distances(self, one: Scores, other: Scores) -> npt.NDArray[np.float32]:
        """For each example, the share of probability that two exports place differently."""
        return np.asarray(np.abs(one.probabilities - other.probabilities).sum(axis=1) / 2)

    def losses(self, scores: Scores, labels: npt.NDArray[np.int32]) -> npt.NDArray[np.float32]:
        (rows,) = np.nonzero(self.is_known(labels))
        chances = np.maximum(scores.probabilities[rows, labels[rows]], 1e-7)
        weights = np.asarray(self.class_weights or np.ones(self.width), np.float32)
        return np.asarray(-np.log(chances) * weights[labels[rows]])

    def _cut(self, chances: npt.NDArray[Any], is_positive: npt.NDArray[Any]) -> float | None:
        wanted = self.threshold
        if isinstance(wanted, Goal):
            return cut_reaching(wanted.metric, wanted.least, chances, is_positive)
        return best_cut(chances, is_positive) if wanted == "auto" else wanted

    def _threshold(self, best: float | None) -> float | None:
        wanted = self.threshold
        return wanted if wanted is None or isinstance(wanted, float) else best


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
