"""What the gate leaves in a version, for `monitor` to compare new data with."""

from tidegate.components.monitoring import targets
from tidegate.records.evaluation import Evaluation
from tidegate.records.monitoring import Calibration, Reference
from tidegate.targets import Answers, Labels


def of(evaluation: Evaluation, labels: Labels, answers: Answers) -> Reference:
    """`answers` are the candidate's, on the whole eval split."""
    if not answers.finite.all():  # The gate has refused it.
        return of_evaluation(evaluation)
    code = targets.of(labels.target)
    finer = {
        "predictions": code.predictions_at_release(answers, labels),
        "calibration": code.calibration(answers, labels),
    }
    return of_evaluation(evaluation).model_copy(update=finer)


def of_evaluation(evaluation: Evaluation) -> Reference:
    """As much as the gate's own record tells, which is all that an older version has."""
    calibration = None
    if evaluation.curves.calibration:
        said, seen, _ = zip(*evaluation.curves.calibration, strict=True)
        calibration = Calibration(about=evaluation.curves_class, said=said, seen=seen)
    return Reference(
        metrics=evaluation.metrics,
        intervals=evaluation.intervals,
        slices=evaluation.slices,
        calibration=calibration,
    )
