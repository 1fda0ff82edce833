"""The data check, from statistics to findings."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo
from tensorflow_metadata.proto.v0.schema_pb2 import Schema

from tidegate.components.data_checks import column_types, drift, schema_check, schema_file
from tidegate.components.data_checks.rules import Rules
from tidegate.components.data_checks.schema_check import Problem, Review
from tidegate.components.statistics.profiles import Profile, Statistics, pooled, profiles
from tidegate.components.statistics.splits import described_columns
from tidegate.config import Drift
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Column, Dataset, Split
from tidegate.records.findings import SERVED, ColumnFindings, Comparison, Findings, Shift
from tidegate.wording import quote

# Marks a column in the schema file. Without it, every later run would need the flag again.
EVAL_DIFFERS = "accepted: eval differs from train"


@dataclasses.dataclass(frozen=True)
class Evidence:
    dataset: Dataset
    splits: Mapping[Split, Statistics]
    inferred: Schema
    served: Statistics | None = None
    """Of the data that the served model was trained on."""


def check(evidence: Evidence, rules: Rules) -> tuple[Findings, Anomalies]:
    """Judges the data and, unless that leaves problems, brings the schema file up to date."""
    dataset, train = evidence.dataset, profiles(evidence.splits["train"])
    pairs: dict[Comparison, tuple[drift.Profiles, drift.Profiles]] = {}
    if evidence.served:
        pairs[SERVED] = profiles(evidence.served), train
    if "eval" in evidence.splits:
        pairs["eval"] = train, profiles(evidence.splits["eval"])
    shifts = drift.measure(dataset, pairs, rules.drift)

    persisted = schema_file.read(rules.schema_path)
    review = _review(persisted or Schema(), evidence, rules)
    _add_shifts(review, shifts, pairs, rules)
    problems = [problem.sentence for problem in review.problems]
    warnings = [*review.warnings, *_unknown_columns(rules.drift, train)]
    if rules.accept:
        problems, warnings = [], [*(f"Accepted: {problem}" for problem in problems), *warnings]

    changed = not problems and review.revised != persisted
    if changed:
        schema_file.write(rules.schema_path, review.revised)
    findings = Findings(
        problems=tuple(problems),
        warnings=tuple(warnings),
        accepted=rules.accept and bool(review.problems),
        compared_with_served=SERVED in pairs,
        schema_path=rules.schema_path,
        schema_change=("created" if persisted is None else "updated") if changed else None,
        columns=tuple(
            _describe(column, train[column.name], shifts.get(column.name, []), dataset, rules.drift)
            for column in described_columns(dataset)
        ),
    )
    return findings, _with_problems(review.anomalies, review.problems)


def _review(persisted: Schema, evidence: Evidence, rules: Rules) -> Review:
    sample = schema_check.TodaysData(
        pooled(evidence.dataset, evidence.splits),
        evidence.inferred,
        evidence.dataset.label,
        evidence.served,
        evidence.splits.get("eval"),
    )
    may_drift = {entry.name for entry in persisted.feature if not rules.drift.threshold(entry.name)}
    try:
        return schema_check.review(persisted, sample, rules.features_inferred, may_drift)
    except schema_check.InvalidSchemaError as error:
        raise InputError(f"{rules.schema_path}: {error}\n{schema_file.CURE}") from None


def _add_shifts(
    review: Review,
    shifts: Mapping[str, Sequence[Shift]],
    pairs: drift.Pairs,
    rules: Rules,
) -> None:
    for feature in review.revised.feature:
        name, tags = feature.name, feature.annotation.tag
        alarms = [shift for shift in shifts.get(name, ()) if shift.alarm]
        tolerated = rules.held_out_by_design or EVAL_DIFFERS in tags
        for shift in alarms:
            old, new = (side[name] for side in pairs[shift.comparison])
            sentence, about_missing = drift.sentence(shift, new), shift.aspect == "missing"
            filled_in = about_missing and new.missing / new.rows < old.missing / old.rows
            if (shift.comparison == "eval" and tolerated) or (
                shift.comparison == SERVED and filled_in
            ):
                review.warnings.append(sentence)
                continue
            if about_missing and shift.comparison == SERVED:
                # The schema says the same, but cannot say what the share used to be.
                review.problems = [
                    said
                    for said in review.problems
                    if not (said.about_missing and said.column == name)
                ]
            review.problems.append(Problem(name, sentence, about_missing))
        eval_differs = any(shift.comparison == "eval" for shift in alarms)
        if eval_differs and not tolerated:
            tags.append(EVAL_DIFFERS)
        elif not eval_differs and EVAL_DIFFERS in tags:
            tags.remove(EVAL_DIFFERS)
            if not feature.annotation.ListFields():
                feature.ClearField("annotation")


def _unknown_columns(settings: Drift, columns: drift.Profiles) -> Iterator[str]:
    for name in settings.columns:
        if name not in columns:
            hint = did_you_mean(name, columns)
            yield f"drift.columns: the model reads no column {quote(name)}.{hint}"


def _with_problems(anomalies: Anomalies, problems: Sequence[Problem]) -> Anomalies:
    """TFDV's anomalies, and the problems in columns where it found none."""
    noted = {info.path.step[0] for info in anomalies.anomaly_info.values()}
    for problem in problems:
        if problem.column and problem.column not in noted:
            info = anomalies.anomaly_info[problem.column]
            info.path.step[:] = [problem.column]
            info.severity = AnomalyInfo.ERROR
            info.short_description = "Changed data"
            info.description = f"{info.description} {problem.sentence}".lstrip()
    return anomalies


def _describe(
    column: Column, profile: Profile, shifts: Sequence[Shift], dataset: Dataset, settings: Drift
) -> ColumnFindings:
    roles = {dataset.label: "label", dataset.weight: "weight"}
    return ColumnFindings.model_validate(
        {
            "name": column.name,
            "type": column.type,
            "role": roles.get(column.name, "feature"),
            "rows": profile.rows,
            "missing": profile.missing,
            "exempt": drift.exemption(profile, dataset, settings),
            "shifts": shifts,
            **column_types.of(column.type).figures(profile),
        }
    )
