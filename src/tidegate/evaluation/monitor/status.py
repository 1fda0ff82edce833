"""The Monitor from end to end: score the rows, check the columns, and decide the status.

The status rests on the model's measured or estimated quality, and on what has changed since its
release: the columns, the predictions, and the rows as a whole.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from tidegate.beam_jobs import Pipelines
from tidegate.checks import split_statistics
from tidegate.checks.inputs import check_input
from tidegate.columns import two_sample
from tidegate.columns.profiles import profiles
from tidegate.config import Drift
from tidegate.config.gate import Gate, limits
from tidegate.evaluation.gate import verdict
from tidegate.evaluation.monitor import Standards, measuring, past, quality
from tidegate.evaluation.monitor.measuring import Measures
from tidegate.evaluation.monitor.quality import FEWEST_ROWS, Quality
from tidegate.records.backtest import Backtest, Period
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import Check
from tidegate.records.explanation import Importance
from tidegate.records.findings import SERVED, ColumnFindings, Findings
from tidegate.records.manifest import Manifest
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import (
    ColumnDrift,
    Figures,
    Monitoring,
    Reference,
    Status,
)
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
_MOST_LISTED = 5
# Broken columns matter if they have this share of all importance, or predictions moved this far.
_IMPORTANT_SHARE, _LARGE_PREDICTION_SHIFT = 0.1, 0.3
_NO_ESTIMATE = "With broken columns an estimate of quality is worthless, so there is none."
_FEWEST_EARLIER_INPUTS = 3
_COPIED, _FEWEST_COPIES = 0.1, 10


class Version(NamedTuple):
    """What is known of the version that is judged."""

    manifest: Manifest
    release: Reference
    periods: Sequence[Period]
    """Those of its backtest, if limits can be drawn from them."""
    importance: Mapping[str, float]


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
    moved = list(_changes_in_rows(dataset, standards.earlier_rows, standards.drift))
    importance = Importance.find(served)
    by_column = importance.by_column if importance else {}
    version = Version(manifest, release, past.usual_periods(Backtest.find(served)), by_column)
    result = decide(gate, standards.drift, version, measures, findings, moved)
    lacking = [] if own else [_NO_PRIVATE_PART if Reference.FILE in manifest.private else _TOO_OLD]
    wild = (label.sentence for label in dataset.wild_labels)
    warnings = (*wild, *dataset.warnings, *result.warnings, *lacking)
    figures = result.figures.model_copy(update={"dates": dataset.dates})
    return result.model_copy(update={"warnings": warnings, "figures": figures})


def decide(
    gate: Gate,
    settings: Drift,
    version: Version,
    measures: Measures,
    findings: Findings,
    moved: Sequence[str] = (),
) -> Monitoring:
    """`moved` are sentences on what has changed in the rows as a whole."""
    manifest, release, _, importance = version
    prediction_distance, answers_moved = _prediction_shift(version, measures, findings, settings)
    features = [column for column in findings.columns if column.role == "feature"]
    drift = _ranked_drift(features, importance)
    # The size and format of images are checked too, but a model takes any.
    broken = [each.column for each in drift if each.broken and each.column in manifest.tensors]
    minor = broken if _are_minor(broken, importance, prediction_distance) else []
    broken = [] if minor else broken
    measured = measures.measured if measures.labelled >= FEWEST_ROWS else None
    labels_suffice = measured is not None and _labels_suffice(gate, measured, measures.rows)
    # An estimate rests on the model's confidence, which broken values do not lower.
    estimated = None if broken else measures.estimated

    checks = list(_output_checks(measures))
    if measured:
        checks += [
            *_overall_checks(gate, version, measured),
            *_period_checks(gate, version, measured, measures),
            *_slice_checks(gate, version, measures),
        ]
    if estimated and not labels_suffice and measures.rows >= FEWEST_ROWS:
        checks += _overall_checks(gate, version, _calibrated_part(estimated, manifest))

    by_name = {column.name: column for column in findings.columns}
    label = _ranked_drift([c for c in findings.columns if c.role == "label"], {})
    shifts = (_column_shift(by_name[c.column]) for c in (*drift, *label) if not c.broken)
    unknowable = bool(broken) and not labels_suffice
    breakage = [
        *first_lines(findings.problems, _MOST_LISTED, " that are broken; see the report"),
        *([_unknowable_sentence(broken, measures)] if unknowable else []),
    ]
    changes = [
        *([_minor_sentence(minor)] if minor and estimated else []),
        *_unknown_classes(measures),
        *moved,
        *answers_moved,
        *first_lines(shifts, _MOST_LISTED, " that moved; see the report"),
    ]
    # If the overall score has fallen, listing each slice too would only hide the cause.
    has_fallen = any(check.kind == "comparison" and not check.passed for check in checks)
    missed = verdict.reasons([c for c in checks if not (has_fallen and c.kind == "slice")])
    reasons = (*missed, *breakage, *changes)
    return Monitoring(
        status=_status(missed, unknowable, reasons),
        reasons=reasons,
        grave=len(missed) + len(breakage),
        passed=tuple(check.sentence for check in checks if check.passed),
        warnings=tuple(_warnings(gate, manifest, measures, broken if labels_suffice else [])),
        metrics=measures.measured.values if measures.measured else {},
        figures=Figures(
            rows=measures.rows,
            labelled=measures.labelled,
            estimated=estimated.values if estimated else None,
            at_release=release.metrics,
            calibration=past.expectations(measured.period) if measured and measured.period else {},
            limits={
                check.metric: check.threshold
                for check in checks
                if check.kind == "comparison" and check.metric and check.threshold is not None
            },
            drift=tuple(drift),
            intervals=measures.measured.intervals if measures.measured else {},
            estimated_intervals=estimated.widened_intervals(release) if estimated else {},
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


def _status(missed: Sequence[str], unknowable: bool, reasons: Sequence[str]) -> Status:
    if missed:
        return "degraded"
    if unknowable:
        return "stopped"
    return "drifted" if reasons else "healthy"


def _calibrated_part(estimated: Quality, manifest: Manifest) -> Quality:
    """Of many classes, only the predicted one's probability is calibrated. By its other estimates,
    a model that doubts itself too much would be degraded on the very rows of its release."""
    if len(manifest.classes) <= 2:
        return estimated
    values = {name: value for name, value in estimated.values.items() if name == "accuracy"}
    return dataclasses.replace(estimated, values=values)


def _labels_suffice(gate: Gate, measured: Quality, rows: int) -> bool:
    """Whether the labels alone decide. An estimate must not overrule those of most rows."""
    return gate.metric in measured.values and (measured.is_enough(gate) or 2 * measured.rows > rows)


def _are_minor(
    columns: Sequence[str], importance: Mapping[str, float], prediction_distance: float | None
) -> bool:
    """A season can look like a change of units. That is no reason to stop, in a minor column."""
    if (
        not importance
        or prediction_distance is None
        or prediction_distance >= _LARGE_PREDICTION_SHIFT
    ):
        return False
    weights = {name: max(value, 0) for name, value in importance.items()}
    return sum(weights.get(name, 0) for name in columns) < _IMPORTANT_SHARE * sum(weights.values())


def _minor_sentence(columns: Sequence[str]) -> str:
    return f"The model relies little on {some(columns)}, so an estimate is still given."


def _overall_checks(gate: Gate, version: Version, found: Quality) -> Iterator[Check]:
    manifest = version.manifest
    estimated = target_of(manifest).estimated
    has_rule = manifest.threshold is not None or manifest.costs or manifest.class_weights
    if has_rule and len(manifest.classes) == 2:
        # A rule gives up accuracy on purpose, and a refit with the same rule may give up more.
        estimated = tuple(name for name in estimated if name != "accuracy")
    compared = dict.fromkeys([gate.metric, found.loss, *estimated])
    if version.periods and not found.is_estimate:
        # The backtest has limits of its own for these.
        compared = {} if gate.metric in ("auc", found.loss) else {gate.metric: None}
    if manifest.costs:
        compared = {"cost": None, **compared}
    between = past.overdispersion(version.periods)
    yield from quality.against_limits(gate, found)
    yield from quality.against_release(gate, found, version.release, compared, between)


def _period_checks(
    gate: Gate, version: Version, found: Quality, measures: Measures
) -> Iterator[Check]:
    assert found.period
    if version.periods:
        return past.against_periods(gate, found.period, version.periods, found.loss)
    return past.against_release(found.period, measures.released_errors)


def _slice_checks(gate: Gate, version: Version, measures: Measures) -> Iterator[Check]:
    for slicing, table in measures.slices:
        yield from verdict.check_table(gate, slicing, table)[0]
    tables = [table for _, table in measures.slices]
    first = target_of(version.manifest).default_metric
    between = past.overdispersion(version.periods)
    yield from quality.slices_against_release(gate, tables, version.release, first, between)


def _output_checks(measures: Measures) -> Iterator[Check]:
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


def _unknowable_sentence(broken: Sequence[str], measures: Measures) -> str:
    cure = f"Correct the data or, if the change is real, retrain with --accept for {some(broken)}."
    if measures.estimated:
        return f"{_NO_ESTIMATE} {cure}"
    return f"Without enough labels there is no telling what this costs. {cure}"


def _warnings(
    gate: Gate, manifest: Manifest, measures: Measures, broken: Sequence[str]
) -> Iterator[str]:
    yield from measures.warnings
    if broken and measures.estimated:
        yield _NO_ESTIMATE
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
            yield from verdict.check_table(gate, slicing, table)[1]


def _ranked_drift(
    columns: Sequence[ColumnFindings], importance: Mapping[str, float]
) -> list[ColumnDrift]:
    """The columns that have drifted or broken, by importance and then by distance."""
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
        f"(distance {shift.distance:.2f}, limit {shift.threshold:.2f})."
    )


def _prediction_shift(
    version: Version, measures: Measures, findings: Findings, settings: Drift
) -> tuple[float | None, list[str]]:
    """The distance, and a sentence if it is significant and further than any column may move."""
    manifest, now, then = version.manifest, measures.predictions, version.release.predictions
    if not (now and then):
        return None, []
    shifts = (s for column in findings.columns if column.role == "feature" for s in column.shifts)
    limit = max([settings.min_distance, *(shift.threshold for shift in shifts)])
    outcome = two_sample.chi_squared(np.array(then.counts, float), np.array(now.counts, float))
    distance, p_value = outcome or (0, 1)
    if not (settings.enabled and distance >= limit and p_value <= settings.significance):
        return distance, []
    change = target_of(manifest).describe_drift(now, manifest, version.release)
    return distance, [f"The model's answers have moved: {change} (distance {distance:.2f})."]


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
