"""DataCheck: stops a run, before it trains, on data that is not what it used to be.

The stock ExampleValidator checks data against a schema inferred from that same data, and its
anomalies stop nothing. This step has a memory: the schema file, and the version in service.
"""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence

from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils, standard_artifacts

from tidegate import files
from tidegate.components import schema as schemas
from tidegate.components import statistics_gen
from tidegate.components.data_checks import drift as drifts
from tidegate.components.data_checks import schema_check, schema_file
from tidegate.components.data_checks.schema_check import Problem, Review
from tidegate.components.statistics.profiles import (
    Numbers,
    Profile,
    Statistics,
    Texts,
    pooled,
    profiles,
)
from tidegate.config import Drift
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Column, Dataset, Split, split_folder
from tidegate.records.findings import (
    ColumnFindings,
    Comparison,
    DataRejected,
    Findings,
    Shift,
    quote,
)
from tidegate.records.manifest import STATISTICS_FILE

# Marks a column in the schema file. Without it, every later run would need the flag again.
EVAL_DIFFERS = "accepted: eval differs from train"


@dataclasses.dataclass(frozen=True)
class Evidence:
    dataset: Dataset
    splits: Mapping[Split, Statistics]
    inferred: schema_pb2.Schema
    service: Statistics | None = None
    """Of the data that the version in service was trained on."""


@dataclasses.dataclass(frozen=True)
class Rules:
    schema_path: str
    drift: Drift = dataclasses.field(default_factory=Drift)
    accept: bool = False
    held_out_by_design: bool = False
    """The eval split may differ from train because of how it was cut."""
    features_inferred: bool = False
    """The config lists no features, so a column that goes was not dropped by the user."""


@component
def DataCheck(
    examples: InputArtifact[standard_artifacts.Examples],
    statistics: InputArtifact[standard_artifacts.ExampleStatistics],
    schema: InputArtifact[standard_artifacts.Schema],
    baseline: InputArtifact[standard_artifacts.Model],
    anomalies: OutputArtifact[standard_artifacts.ExampleAnomalies],
    drift: Parameter[str],
    schema_path: Parameter[str],
    accept: Parameter[int] = 0,
    held_out_by_design: Parameter[int] = 0,
    features_inferred: Parameter[int] = 0,
) -> None:
    served = os.path.join(baseline.uri, STATISTICS_FILE)
    evidence = Evidence(
        Dataset.load(examples.uri),
        statistics_gen.load_all(statistics.uri),
        schemas.load(schema.uri),
        Statistics.FromString(files.read(served)) if files.is_file(served) else None,
    )
    flags = map(bool, (accept, held_out_by_design, features_inferred))
    findings, found = check(evidence, Rules(schema_path, Drift.model_validate_json(drift), *flags))
    findings.save(anomalies.uri)
    difference = os.path.join(split_folder(anomalies.uri, "train"), "SchemaDiff.pb")
    files.write(difference, found.SerializeToString())
    anomalies.split_names = artifact_utils.encode_split_names(["train"])
    if findings.problems:
        raise DataRejected(findings)


def check(evidence: Evidence, rules: Rules) -> tuple[Findings, Anomalies]:
    """Judges the data and, unless that leaves problems, brings the schema file up to date."""
    dataset, train = evidence.dataset, profiles(evidence.splits["train"])
    pairs: dict[Comparison, tuple[drifts.Profiles, drifts.Profiles]] = {}
    if evidence.service:
        pairs["service"] = profiles(evidence.service), train
    if "eval" in evidence.splits:
        pairs["eval"] = train, profiles(evidence.splits["eval"])
    shifts = drifts.measure(dataset, pairs, rules.drift)

    persisted = schema_file.read(rules.schema_path)
    review = _review(persisted or schema_pb2.Schema(), evidence, rules)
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
        compared_with_service="service" in pairs,
        schema_path=rules.schema_path,
        schema_change=("created" if persisted is None else "updated") if changed else None,
        columns=tuple(
            _describe(column, train[column.name], shifts.get(column.name, []), dataset, rules.drift)
            for column in statistics_gen.described_columns(dataset)
        ),
    )
    return findings, _with_problems(review.anomalies, review.problems)


def _review(persisted: schema_pb2.Schema, evidence: Evidence, rules: Rules) -> Review:
    sample = schema_check.TodaysData(
        pooled(evidence.dataset, evidence.splits),
        evidence.inferred,
        evidence.dataset.label,
        evidence.service,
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
    pairs: Mapping[Comparison, tuple[drifts.Profiles, drifts.Profiles]],
    rules: Rules,
) -> None:
    for feature in review.revised.feature:
        name, tags = feature.name, feature.annotation.tag
        alarms = [shift for shift in shifts.get(name, ()) if shift.alarm]
        tolerated = rules.held_out_by_design or EVAL_DIFFERS in tags
        for shift in alarms:
            old, new = (side[name] for side in pairs[shift.comparison])
            sentence, about_missing = drifts.sentence(shift, new), shift.aspect == "missing"
            filled_in = about_missing and new.missing / new.rows < old.missing / old.rows
            if (shift.comparison == "eval" and tolerated) or (
                shift.comparison == "service" and filled_in
            ):
                review.warnings.append(sentence)
                continue
            if about_missing and shift.comparison == "service":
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


def _unknown_columns(settings: Drift, columns: drifts.Profiles) -> Iterator[str]:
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
    figures: dict[str, object] = {}
    if isinstance(profile, Texts):
        figures = {"distinct": profile.distinct, "top": list(profile.counts.items())[:10]}
    elif isinstance(profile, Numbers) and profile.present:
        stats = profile.stats
        figures = {
            "mean": stats.mean,
            "std": stats.std_dev,
            "minimum": stats.min,
            "median": stats.median,
            "maximum": stats.max,
            "histogram": [bucket.sample_count for bucket in stats.histograms[0].buckets],
        }
    roles = {dataset.label: "label", dataset.weight: "weight"}
    return ColumnFindings.model_validate(
        {
            "name": column.name,
            "type": column.type,
            "role": roles.get(column.name, "feature"),
            "rows": profile.rows,
            "missing": profile.missing,
            "exempt": drifts.exemption(profile, dataset, settings),
            "shifts": shifts,
            **figures,
        }
    )
