"""The Monitor's work from end to end: score the rows, check the columns, and decide.

The status and its reasons come from what was measured, and from what has moved since the release:
the columns, the model's answers, and the rows as a whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low

import numpy as np

from tidegate.beam_jobs import Pipelines
from tidegate.checks import split_statistics
from tidegate.checks.inputs import check_input
from tidegate.columns import two_sample
from tidegate.columns.profiles import profiles
from tidegate.config import Drift
from tidegate.config.gate import Gate, limits
from tidegate.evaluation.gate import verdict
from tidegate.evaluation.monitor import Standards, measuring, quality
from tidegate.evaluation.monitor.measuring import Measures
from tidegate.evaluation.monitor.quality import FEWEST_ROWS, Quality
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import Check
from tidegate.records.explanation import Importance
from tidegate.records.findings import SERVED, ColumnFindings, Findings
from tidegate.records.manifest import Manifest
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import ColumnDrift, Figures, Histogram, Monitoring, Reference
from tidegate.targets import target_of
from tidegate.wording import count, first_lines, quote, some

_NO_PRIVATE_PART = (
    "The root's private/ folder lacks this version, so the columns and the answers are not "
    "compared with those at release. Restore it from a backup."
)
_TOO_OLD = (
    "This version is from before tidegate could monitor, so drift is not ranked by importance, "
    "its answers are not compared with those at release, and an estimate is rougher. The next "
    "version will have what that takes."
)
_MOST_SAID = 5
# A share of all columns' importance; and a distance at which the answers show harm regardless.
_LITTLE, _ANSWERS_UPSET = 0.1, 0.3
_WORTHLESS = "With broken columns an estimate of quality is worthless, so there is none."
_FEWEST_EARLIER_INPUTS = 3
_COPIED, _FEWEST_COPIES = 0.1, 10


def assess(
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
    moved, distance = (
        list(_changes_in_rows(dataset, standards.earlier_rows, standards.drift)),
        None,
    )
    if (now := measures.predictions) and release.predictions:
        distance, counts = _prediction_shift(now, release.predictions, standards.drift)
        if counts:
            change = target_of(manifest).change(now, manifest, release)
            moved.append(f"The model's answers have moved: {change} (distance {distance:.2f}).")

    importance = Importance.find(served)
    by_column = importance.by_column if importance else {}
    result = _decide(gate, manifest, release, measures, findings, by_column, moved, distance)
    lacking = [] if own else [_NO_PRIVATE_PART if Reference.FILE in manifest.private else _TOO_OLD]
    warnings = (*dataset.warnings, *result.warnings, *lacking)
    return result.model_copy(update={"warnings": warnings})


def _decide(
    gate: Gate,
    manifest: Manifest,
    release: Reference,
    measures: Measures,
    findings: Findings,
    importance: Mapping[str, float],
    moved: Sequence[str],
    prediction_distance: float | None = None,
) -> Monitoring:
    """`moved` are sentences on what has changed besides the columns."""
    features = [column for column in findings.columns if column.role == "feature"]
    drift = _ranked_drift(features, importance)
    # The size and format of images are checked too, but a model takes any.
    broken = [each.column for each in drift if each.broken and each.column in manifest.tensors]
    slight = broken if _count_for_little(broken, importance, prediction_distance) else []
    broken = [] if slight else broken
    measured = measures.measured if measures.labelled >= FEWEST_ROWS else None
    labels_tell = measured is not None and _tells(gate, measured, measures.rows)
    # The model is as sure of itself on values that it never saw.
    estimated = None if broken else measures.estimated

    checks = list(_outputs(measures))
    if measured:
        checks += [
            *_checks(gate, manifest, release, measured),
            *_slices(gate, manifest, release, measures),
        ]
    if estimated and not labels_tell and measures.rows >= FEWEST_ROWS:
        checks += _checks(gate, manifest, release, estimated)

    by_name = {column.name: column for column in findings.columns}
    label = _ranked_drift([c for c in findings.columns if c.role == "label"], {})
    shifts = (_column_shift(by_name[c.column]) for c in (*drift, *label) if not c.broken)
    unknowable = bool(broken) and not labels_tell
    breakage = [
        *first_lines(findings.problems, _MOST_SAID, " that are broken; see the report"),
        *([_blind(broken, measures)] if unknowable else []),
    ]
    changes = [
        *([_relied_on_little(slight)] if slight and estimated else []),
        *_unknown_classes(measures),
        *moved,
        *first_lines(shifts, _MOST_SAID, " that moved; see the report"),
    ]
    # Where the whole has fallen, that its slices have too would only bury the cause.
    has_fallen = any(check.kind == "comparison" and not check.passed for check in checks)
    missed = verdict.reasons([c for c in checks if not (has_fallen and c.kind == "slice")])
    reasons = (*missed, *breakage, *changes)
    return Monitoring(
        status="degraded"
        if missed
        else "stopped"
        if unknowable
        else "drifted"
        if reasons
        else "healthy",
        reasons=reasons,
        grave=len(missed) + len(breakage),
        passed=tuple(check.sentence for check in checks if check.passed),
        warnings=tuple(_warnings(gate, manifest, measures, broken if labels_tell else [])),
        metrics=measures.measured.values if measures.measured else {},
        figures=Figures(
            rows=measures.rows,
            labelled=measures.labelled,
            estimated=estimated.values if estimated else None,
            at_release=release.metrics,
            drift=tuple(drift),
            intervals=measures.measured.intervals if measures.measured else {},
            estimated_intervals=estimated.with_doubt_of(release) if estimated else {},
            prediction_distance=prediction_distance,
        ),
        reference=release,
        task=manifest.task,
        slices=tuple(table for _, table in measures.slices),
        missed_slices=tuple(check.slice for check in checks if check.slice and not check.passed),
        predictions=measures.predictions,
        columns=findings.columns,
        importance=dict(importance),
    )


def _tells(gate: Gate, measured: Quality, rows: int) -> bool:
    """Whether the labels alone decide. An estimate must not overrule those of most rows."""
    return gate.metric in measured.values and (measured.is_enough(gate) or 2 * measured.rows > rows)


def _count_for_little(
    columns: Sequence[str], importance: Mapping[str, float], prediction_distance: float | None
) -> bool:
    """A season can look like other units, and must not end the watch if the model hardly cares."""
    if not importance or prediction_distance is None or prediction_distance >= _ANSWERS_UPSET:
        return False
    weights = {name: max(value, 0) for name, value in importance.items()}
    return sum(weights.get(name, 0) for name in columns) < _LITTLE * sum(weights.values())


def _relied_on_little(columns: Sequence[str]) -> str:
    return f"The model relies little on {some(columns)}, so an estimate is still given."


def _checks(gate: Gate, manifest: Manifest, release: Reference, found: Quality) -> Iterator[Check]:
    compared = dict.fromkeys([gate.metric, *target_of(manifest).also_compared])
    yield from quality.against_limits(gate, found)
    yield from quality.against_release(gate, found, release, compared)


def _slices(
    gate: Gate, manifest: Manifest, release: Reference, measures: Measures
) -> Iterator[Check]:
    for slicing, table in measures.slices:
        yield from verdict.check_slices(slicing, table)[0]
        yield from verdict.check_gaps(gate, slicing, table)[0]
    tables = [table for _, table in measures.slices]
    first = target_of(manifest).default_metric
    yield from quality.slices_against_release(gate, tables, release, first)


def _outputs(measures: Measures) -> Iterator[Check]:
    if measures.not_finite:
        sentence = (
            f"The model's answers are not finite for {measures.not_finite:,} of the "
            f"{measures.rows:,} rows. Look for extreme values in them."
        )
        yield Check(kind="output", passed=False, sentence=sentence)


def _unknown_classes(measures: Measures) -> Iterator[str]:
    if unknown := measures.unknown_classes:
        yield (
            f"The model has no class for {sum(unknown.values()):,} of the labels "
            f"({some(sorted(unknown))}), so its answers there count as wrong."
        )


def _blind(broken: Sequence[str], measures: Measures) -> str:
    cure = f"Correct the data or, if the change is real, retrain with --accept for {some(broken)}."
    if measures.estimated:
        return f"{_WORTHLESS} {cure}"
    return f"Without enough labels there is no telling what this costs. {cure}"


def _warnings(
    gate: Gate, manifest: Manifest, measures: Measures, broken: Sequence[str]
) -> Iterator[str]:
    yield from measures.warnings
    if broken and measures.estimated:
        yield _WORTHLESS
    if measures.rows < FEWEST_ROWS:
        yield f"Quality is not judged on {count(measures.rows, 'row')}: it takes {FEWEST_ROWS}."
    elif 0 < measures.labelled < FEWEST_ROWS:
        few = count(measures.labelled, "label")
        yield f"The metrics are not judged on {few}: it takes {FEWEST_ROWS}."
    elif not measures.labelled and not target_of(manifest).estimated:
        yield "No row has a label, so only drift was checked. Regression error is not estimated."
    elif measures.measured:
        asked = dict.fromkeys([gate.metric, *(metric for _, metric, _ in limits(gate))])
        if undefined := [METRICS[m].title for m in asked if m not in measures.measured.values]:
            yield f"These labels are too alike to define {some(undefined, spell=str)}."
        for slicing, table in measures.slices:
            yield from verdict.check_slices(slicing, table)[1]
            yield from verdict.check_gaps(gate, slicing, table)[1]


def _ranked_drift(
    columns: Sequence[ColumnFindings], importance: Mapping[str, float]
) -> list[ColumnDrift]:
    """Those that have moved or broken. The model's most important come first, then the furthest."""
    moved = [
        ColumnDrift(
            column=column.name,
            distance=shift.distance if shift else 0,
            importance=importance.get(column.name),
            broken=column.stopped,
        )
        for column in columns
        for shift in [column.largest_shift(SERVED)]
        if column.stopped or (shift and shift.alarm)
    ]
    return sorted(moved, key=lambda each: (-max(each.importance or 0, 0), -each.distance))


def _column_shift(column: ColumnFindings) -> str:
    shift = column.largest_shift(SERVED)
    assert shift
    return (
        f"Column {quote(column.name)} has moved: {shift.new}, where training had {shift.old} "
        f"(distance {shift.distance:.2f})."
    )


def _prediction_shift(now: Histogram, then: Histogram, settings: Drift) -> tuple[float, bool]:
    """How far they lie apart, and whether that is beyond chance and far enough to count."""
    outcome = two_sample.chi_squared(np.array(then.counts, float), np.array(now.counts, float))
    distance, p_value = outcome or (0, 1)
    counts = distance >= settings.min_distance and p_value <= settings.significance
    return distance, settings.enabled and counts


def _changes_in_rows(dataset: Dataset, earlier: Sequence[int], settings: Drift) -> Iterator[str]:
    rows, repeats = dataset.size("eval"), dataset.repeats
    if len(earlier) >= _FEWEST_EARLIER_INPUTS:
        # Some inputs may always be small, as those of a Sunday are.
        usual = median_low(earlier)
        if rows < settings.min_rows_share * usual and rows < min(earlier):
            yield (
                f"The input looks cut short: {rows:,} rows, where the latest inputs had about "
                f"{usual:,} (drift.min_rows_share is {settings.min_rows_share:g})."
            )
    if repeats and repeats.copies >= _FEWEST_COPIES and repeats.copied_share >= _COPIED:
        yield (
            f"The input holds the same rows twice: {repeats.repeated:,} of its {rows:,} rows "
            "repeat another."
        )
