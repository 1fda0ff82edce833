"""The Monitor's work from end to end: check the columns, score the rows, and decide."""

from tidegate.beam_jobs import Pipelines
from tidegate.checks import split_statistics
from tidegate.checks.inputs import check_input
from tidegate.columns.profiles import profiles
from tidegate.evaluation.monitor import judging, measuring, movement
from tidegate.evaluation.monitor.settings import Standards
from tidegate.records.dataset import Dataset
from tidegate.records.explanation import Importance
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Monitoring, Reference
from tidegate.targets import target_of

_NO_PRIVATE_PART = (
    "The root's private/ folder lacks this version, so the columns and the answers are not "
    "compared with those at release. Restore it from a backup."
)
_TOO_OLD = (
    "This version is from before tidegate could monitor, so drift is not ranked by importance, "
    "its answers are not compared with those at release, and an estimate is rougher. The next "
    "version will have what that takes."
)


def watch(
    examples: str,
    statistics: str,
    served: str,
    standards: Standards,
    scratch: str,
    pipelines: Pipelines,
) -> Monitoring:
    dataset, manifest = Dataset.load(examples), Manifest.load(served)
    gate, own = standards.gate.for_task(manifest.task), Reference.find(served)
    release = own or standards.older_release or Reference(metrics=manifest.metrics)
    measures = measuring.measure(examples, served, release, gate, scratch, pipelines)

    found = profiles(split_statistics.load_all(statistics)["eval"])
    findings = check_input(served, found, standards.drift, standards.history, dataset.label)
    moved, distance = list(movement.of_rows(dataset, standards.earlier_rows, standards.drift)), None
    if (now := measures.predictions) and release.predictions:
        distance, counts = movement.of_predictions(now, release.predictions, standards.drift)
        if counts:
            change = target_of(manifest).change(now, manifest, release)
            moved.append(f"The model's answers have moved: {change} (distance {distance:.2f}).")

    importance = Importance.find(served)
    by_column = importance.by_column if importance else {}
    result = judging.decide(gate, manifest, release, measures, findings, by_column, moved, distance)
    lacking = [] if own else [_NO_PRIVATE_PART if manifest.private else _TOO_OLD]
    warnings = (*dataset.warnings, *result.warnings, *lacking)
    return result.model_copy(update={"warnings": warnings})
