"""Released functions of the Trainer that today's code has no use for."""

from tidegate.modules.estimator.model_fn import Classifier
from tidegate.modules.learners.estimator import predictor
from tidegate.modules.saved_model import export as saved_model


def export(
    classifier: Classifier, checkpoint: str | None, threshold: float | None, folder: str
) -> None:
    task = classifier.task
    wanted, task.head.threshold = task.head.threshold, threshold
    try:
        saved_model.export(task, predictor(classifier, checkpoint, threshold), folder)
    finally:
        task.head.threshold = wanted
