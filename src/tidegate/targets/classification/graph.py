"""A classifier's head: how labels become indices, what a mistake costs, and the outputs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from scipy import special

from tidegate.config.train import Train
from tidegate.errors import InputError
from tidegate.records.dataset import Dataset
from tidegate.records.manifest import LABEL, PROBABILITIES
from tidegate.targets.answers import Floats, Indices, Mask
from tidegate.targets.classification.answers import Scores
from tidegate.targets.classification.evaluation import ClassTally
from tidegate.targets.classification.rule import Rule
from tidegate.targets.graph import Head, SuspectLabel, highest, to_logits
from tidegate.targets.objectives import CrossEntropy

# How likely a label must be to be wrong, for it to be a suspect.
SURE = 0.7
_INVERSE_TEMPERATURES = np.geomspace(1, 4, 15)
_NOISE_RATES = np.geomspace(1e-6, 0.4, 50)[:, np.newaxis]
# In log likelihood: a gap that comes by chance about one time in six.
_SIGNIFICANT = 1.0
# Labels of a class with fewer examples are never suspects.
_LEAST_IN_A_CLASS = 5


class ClassificationHead(Head):
    label_type = tf.string
    steady_metric = "accuracy"

    def __init__(self, dataset: Dataset, train: Train, classes: tuple[str, ...]) -> None:
        self.classes = classes
        self.width = len(self.classes)
        self._indices = {name.encode(): index for index, name in enumerate(self.classes)}
        self.rule = Rule.of(dataset, classes, train)
        self.positive = self.rule.positive

    def encode(self, labels: npt.NDArray[Any]) -> npt.NDArray[np.int32]:
        """The index of each label, or -1 for a class that training lacks."""
        return np.array([self._indices.get(label, -1) for label in labels], np.int32)

    def is_known(self, encoded: npt.NDArray[np.int32]) -> Mask:
        return encoded >= 0

    def from_bits(self, bits: tf.Tensor) -> tf.Tensor:
        return tf.cast(bits, tf.int64)

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits, name="cross_entropy")

    def objective(self) -> CrossEntropy:
        return CrossEntropy(self.width)

    def monotone_sign(self) -> int:
        if self.width != 2 or self.positive is None:
            raise InputError(
                f"`monotone` needs two classes or a regression, and the label has {self.width:,} "
                "classes.\nRemove it from the features, or merge the classes into two."
            )
        return 1 if self.positive else -1

    def canned(self) -> Callable[..., tf.estimator.Estimator]:
        return functools.partial(tf.estimator.DNNLinearCombinedClassifier, n_classes=self.width)

    def from_canned(self, predictions: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """It has one logit for two classes."""
        return to_logits(self.objective(), predictions["logits"])

    def predictions(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(logits, name=PROBABILITIES)

    def mean(self, members: tf.Tensor) -> tf.Tensor:
        return tf.reduce_logsumexp(tf.nn.log_softmax(members), axis=0)

    def batch_metrics(self, logits: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        right = tf.equal(tf.argmax(logits, axis=1), labels)
        return {"accuracy": tf.reduce_mean(tf.cast(right, tf.float32))}

    def tally(self) -> ClassTally:
        return ClassTally(self.width, self.rule)

    def suspect_labels(self, predictions: Floats, labels: Indices) -> list[SuspectLabel]:
        chances = label_error_probabilities(predictions, labels)
        chances[np.bincount(labels)[labels] < _LEAST_IN_A_CLASS] = 0
        others = np.where(labels[:, np.newaxis] == np.arange(self.width), -1, predictions)
        return [
            SuspectLabel(row, self.classes[labels[row]], self.classes[others[row].argmax()])
            for row in highest(chances, SURE)
        ]

    def outputs(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """The label is the likeliest class, until the Decider adds another rule."""
        # In float32 the last digit would depend on a row's place in its batch.
        exact = tf.nn.softmax(tf.cast(logits, tf.float64))
        probabilities = tf.identity(tf.cast(exact, tf.float32), name=PROBABILITIES)
        label = tf.gather(self.classes, tf.argmax(probabilities, axis=1), name=LABEL)
        return {LABEL: label, PROBABILITIES: probabilities}

    def manifest_fields(self) -> dict[str, Any]:
        positive = None if self.positive is None else self.classes[self.positive]
        return {"classes": self.classes, "positive": positive}

    def distances(self, one: Scores, other: Scores) -> npt.NDArray[np.float32]:
        """The share of probability that two exports place differently."""
        return np.asarray(np.abs(one.probabilities - other.probabilities).sum(axis=1) / 2)

    def losses(self, scores: Scores, labels: npt.NDArray[np.int32]) -> npt.NDArray[np.float32]:
        (rows,) = np.nonzero(self.is_known(labels))
        chances = np.maximum(scores.probabilities[rows, labels[rows]], 1e-7)
        return np.asarray(-np.log(chances))


def label_error_probabilities(probabilities: Floats, labels: Indices) -> Floats:
    """For each label, how likely it is to be wrong, rather than that of a hard example.

    The labels are taken to be the truth, but for a share that went to another class at random.
    That noise rate is fitted by maximum likelihood, together with a temperature.
    """
    logits, rows = np.log(np.maximum(probabilities, 1e-12)), np.arange(len(labels))

    def best_fit(inverse_temperature: float) -> tuple[float, Floats]:
        sharpened = special.softmax(inverse_temperature * logits.astype(np.float64), axis=1)
        true = sharpened[rows, labels]
        flipped = _NOISE_RATES * (1 - true) / (logits.shape[1] - 1)
        either = (1 - _NOISE_RATES) * true + flipped
        likelihoods = np.log(either).sum(axis=1)
        return likelihoods.max(), (flipped / either)[likelihoods.argmax()]

    # Where every example is easy, an underconfident model explains wrong labels as well as a
    # confident one. So take the lowest temperature whose likelihood is not significantly worse.
    fits = list(map(best_fit, _INVERSE_TEMPERATURES))
    least = max(likelihood for likelihood, _ in fits) - _SIGNIFICANT
    return next(chances for likelihood, chances in reversed(fits) if likelihood >= least)
