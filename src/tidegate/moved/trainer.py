"""Released functions of the Trainer that today's code has no use for."""

import functools
from typing import Any

import tensorflow as tf

from tidegate.config import Train
from tidegate.modules.estimator.model_fn import Classifier
from tidegate.modules.learners.estimator import predictor
from tidegate.modules.saved_model import export as saved_model
from tidegate.modules.tables import canned
from tidegate.modules.tables.wide_deep import Shape


def export(
    classifier: Classifier, checkpoint: str | None, threshold: float | None, folder: str
) -> None:
    task = classifier.task
    head: Any = task.head
    wanted, head.threshold = head.threshold, threshold
    try:
        saved_model.export(task, predictor(classifier, checkpoint, threshold), folder)
    finally:
        head.threshold = wanted


def classifier(
    shape: Shape, classes: int, weight: str | None, train: Train, scratch: str
) -> tf.estimator.Estimator:
    kind = functools.partial(tf.estimator.DNNLinearCombinedClassifier, n_classes=classes)
    return canned.estimator(kind, shape, weight, train, scratch)
