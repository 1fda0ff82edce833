"""The data check from end to end, and its checks of the rows as a whole: too few rows, duplicates,
and eval rows in train."""

import dataclasses
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo
from tensorflow_metadata.proto.v0.schema_pb2 import Schema

from tidegate.checks import column_faults, drift, label_faults, movement, schema_check, schemas
from tidegate.checks.history import DataHistory, PastRun, outlines
from tidegate.checks.review import Problem, Review, Rules
from tidegate.columns.profiles import Statistics, pooled, profiles
from tidegate.dataset.stored import DatedRows
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import Dataset, Split
from tidegate.records.findings import (
    ACCEPT_COLUMN_FLAG,
    ACCEPT_FLAG,
    SERVED,
    Comparison,
    Findings,
)
from tidegate.records.history import MadeTable
from tidegate.wording import quote

_MOST_COLUMNS_SUGGESTED = 4

_RECENT_RUNS = 5
# Even a table that keeps only recent events hardly shrinks from one run to the next.
_OF_A_RELATED_TABLE = 0.8
_MORE_DUPLICATES = 0.1
_MOST_OVERLAP = 0.5
_LEAST_ROWS = 10


@dataclasses.dataclass(frozen=True)
class Evidence:
    dataset: Dataset
    splits: Mapping[Split, Statistics]
    inferred: Schema
    served: Statistics | None = None
    """Of the data that the served model was trained on."""
    sampled: label_faults.SampleScores = dataclasses.field(
        default_factory=label_faults.SampleScores
    )
    dated: DatedRows | None = None
    corrected: Collection[str] = ()
    """The digests of earlier data that was kept back, and whose labels have changed since."""


def check(evidence: Evidence, rules: Rules) -> tuple[Findings, Anomalies]:
    """Checks the data. If no problem stops the run, also updates the schema and the history."""
    dataset, train = evidence.dataset, profiles(evidence.splits["train"])
    pairs = _drift_pairs(evidence, train)
    persisted = schemas.read(rules.schema_path)
    history = DataHistory.for_label(rules.history, dataset.label, evidence.served)
    history = history.with_corrected(evidence.corrected)
    today = _history_entry(evidence, pairs, train, rules)
    usual = history.limits(dataset.size("eval") or dataset.size("train"), today)
    shifts = drift.measure(dataset, pairs, rules.drift, usual)
    if dataset.grouped and not (dataset.by_time or rules.has_own_eval):
        shifts = drift.without_eval_alarms(shifts)

    review = _against_schema(persisted or Schema(), evidence, history, rules)
    _check_wild_labels(review, dataset, history)
    if rules.drift.shift == "stop":
        drift.stop_on_shifts(review, shifts, pairs, rules)
    degraded = evidence.sampled.degraded_splits(history)
    column_faults.check(review, dataset, train, degraded, today, history, rules)
    if rules.drift.shift == "warn":
        drift.warn_of_shifts(review, shifts, pairs)
    _check_rows(review, dataset, history, rules)
    if dataset.made and rules.drift.enabled:
        review.problems[:0] = _related_problems(dataset.made, history, rules)
    label_faults.check(review, dataset.label, evidence.sampled, history)

    accepted = [problem for problem in review.problems if rules.accepts(problem)]
    problems = [problem for problem in review.problems if not rules.accepts(problem)]
    changed = not problems and review.revised != persisted
    if changed:
        schemas.write(rules.schema_path, review.revised)
    if not problems and rules.history:
        history.including(today, [problem.column for problem in accepted]).save(rules.history)

    stopped = {problem.column for problem in problems}
    findings = Findings(
        problems=tuple(problem.sentence for problem in problems),
        warnings=(
            *(f"Accepted: {problem.sentence}" for problem in accepted),
            *review.warnings,
            *_unknown_columns(rules, train, accepted),
        ),
        accepted=bool(accepted),
        accept_with=_ways_to_accept(problems),
        shifts_warn=rules.drift.shift == "warn",
        served=evidence.sampled.served_score(),
        compared_with_service=SERVED in pairs,
        schema_path=rules.schema_path,
        schema_change=("created" if persisted is None else "updated") if changed else None,
        columns=tuple(
            drift.of_column(column, train[column.name], shifts, stopped, dataset, rules.drift)
            for column in dataset.described_columns
        ),
    )
    return findings, _with_problems(review.anomalies, review.problems)


def _drift_pairs(evidence: Evidence, train: drift.Profiles) -> drift.Pairs:
    pairs: dict[Comparison, tuple[drift.Profiles, drift.Profiles]] = {}
    if evidence.served:
        pairs[SERVED] = profiles(evidence.served), train
    if "eval" in evidence.splits:
        pairs["eval"] = train, profiles(evidence.splits["eval"])
    return pairs


def _history_entry(
    evidence: Evidence, pairs: drift.Pairs, train: drift.Profiles, rules: Rules
) -> PastRun:
    repeats, dated = evidence.dataset.repeats, evidence.dated
    against = evidence.dataset, train, rules.drift
    held_out = pairs["eval"][1:] if dated and "eval" in pairs else ()
    return PastRun(
        label=evidence.dataset.label,
        splits=outlines(evidence.splits),
        related=evidence.dataset.made.related if evidence.dataset.made else {},
        copied=repeats.copied_share if repeats else None,
        telling=dict(evidence.sampled.leak_scores),
        leaks=evidence.sampled.leaks,
        auc_at_release=evidence.sampled.auc_at_release,
        movement=movement.measure(dated, *against) if dated else (),
        eval_movement=movement.distances(held_out, *against),
        data_digest=rules.data_digest,
    )


def _against_schema(
    persisted: Schema, evidence: Evidence, history: DataHistory, rules: Rules
) -> Review:
    data = schema_check.TodaysData(
        pooled(evidence.dataset, evidence.splits),
        evidence.inferred,
        evidence.dataset.label,
        evidence.served,
        evidence.splits.get("eval"),
    )
    # The history tells new values from recoded ones, which the schema's limit cannot.
    judged_later = rules.drift.shift == "warn" and bool(history.runs)
    names = (entry.name for entry in persisted.feature)
    may_drift = {name for name in names if judged_later or not rules.drift.threshold(name)}
    try:
        return schema_check.review(persisted, data, may_drift)
    except schema_check.InvalidSchemaError as error:
        raise InputError(f"{rules.schema_path}: {error}\n{schemas.CURE}") from None


def _check_wild_labels(review: Review, dataset: Dataset, history: DataHistory) -> None:
    """One that an earlier run had was accepted then."""
    spans = [past.span for past in history.column(dataset.label) if past.span]
    for wild in dataset.wild_labels:
        if any(low <= np.float32(wild.value) <= high for low, high in spans):
            review.warnings.append(wild.sentence)
        else:
            review.problems.append(Problem(dataset.label, wild.sentence))


def _check_rows(review: Review, dataset: Dataset, history: DataHistory, rules: Rules) -> None:
    stops = [*_too_few_rows(dataset, history, rules), *_eval_in_train(dataset)]
    earlier = [run.copied for run in history.runs if run.copied is not None]
    copies = _duplicates(dataset, usual=max(earlier, default=0))
    (stops if earlier else review.warnings).extend(copies)
    review.problems += [Problem(None, sentence) for sentence in stops]


def _related_problems(made: MadeTable, history: DataHistory, rules: Rules) -> Iterator[Problem]:
    for table, rows in made.related.items():
        usual = _usual_rows(history.related_rows(table))
        if table in made.problems:
            yield Problem(table, made.problems[table])
        elif rows < max(rules.drift.min_rows_share, _OF_A_RELATED_TABLE) * usual:
            found = f"{rows:,} rows, where earlier runs had {usual:,}"
            yield Problem(table, f"The table {table} looks cut short: {found}.")


def _usual_rows(earlier: Sequence[int]) -> int:
    """One unusually large export does not make the next one short."""
    recent = earlier[-_RECENT_RUNS:] or [0]
    return min(recent[-1], statistics.median_low(recent))


def _too_few_rows(dataset: Dataset, history: DataHistory, rules: Rules) -> Iterator[str]:
    least_share = rules.drift.min_rows_share
    own_files: tuple[Split, ...] = ("train",) if rules.held_out_by_design else ("train", "eval")
    for split in own_files:
        usual, rows = _usual_rows(history.rows(split)), dataset.size(split)
        if rows < least_share * usual:
            yield (
                f"The data looks cut short: {rows:,} rows in the {split} split, where earlier "
                f"runs had {usual:,} (drift.min_rows_share is {least_share:g})."
            )
            return


def _duplicates(dataset: Dataset, usual: float) -> Iterator[str]:
    repeats = dataset.repeats
    if not repeats or repeats.copies < _LEAST_ROWS:
        return
    if repeats.copied_share >= usual + _MORE_DUPLICATES:
        yield (
            f"The data holds the same rows twice: {repeats.repeated:,} of the {repeats.rows:,} "
            "rows of data.train repeat another."
        )


def _eval_in_train(dataset: Dataset) -> Iterator[str]:
    if not (repeats := dataset.repeats) or not repeats.eval_in_train:
        return
    shared, size = repeats.eval_in_train, dataset.size("eval")
    # A new row equals a training row by chance about as often as training rows equal each other.
    by_chance = max(repeats.with_twin - 2 * repeats.copies, 0) / repeats.rows
    fresh = size * (1 - by_chance)
    if fresh >= _LEAST_ROWS and size - shared <= (1 - _MOST_OVERLAP) * fresh:
        yield (
            f"{shared:,} of the {size:,} eval rows are also training rows, so the gate would "
            "score the model on what it has learnt. Take them out of data.train or data.eval."
        )


def _ways_to_accept(problems: Sequence[Problem]) -> tuple[tuple[str, ...], ...]:
    """The lists of flags that would each accept all the problems, the narrowest first."""

    def by_name(chosen: Sequence[Problem]) -> tuple[str, ...]:
        names = dict.fromkeys(problem.column for problem in chosen if problem.column)
        return tuple(word for name in names for word in (ACCEPT_COLUMN_FLAG, name))

    critical = [problem for problem in problems if problem.critical]
    wide = (*by_name(critical), *([ACCEPT_FLAG] if len(critical) < len(problems) else []))
    named = {problem.column for problem in problems}
    if None in named or len(named) > _MOST_COLUMNS_SUGGESTED:
        return (wide,)
    return (by_name(problems),) if critical else (by_name(problems), wide)


def _unknown_columns(
    rules: Rules, known: Collection[str], accepted: Sequence[Problem]
) -> Iterator[str]:
    used = {problem.column for problem in accepted}
    unused = [name for name in rules.accepted_columns if name not in used]
    for place, names in {"drift.columns": rules.drift.columns, ACCEPT_COLUMN_FLAG: unused}.items():
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known)
                yield f"{place}: the model reads no column {quote(name)}.{hint}"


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
