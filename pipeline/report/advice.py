"""What to do next, for the cause of a verdict. A failed check's own sentence is not repeated."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.pipeline import overrides
from tidegate.pipeline.report.explanations import Explained
from tidegate.pipeline.result import MonitorResult, Result
from tidegate.records.evaluation import Check, Evaluation
from tidegate.records.findings import SERVED, ColumnFindings, Findings
from tidegate.records.metrics import METRICS
from tidegate.records.monitoring import Monitoring
from tidegate.wording import quote, some

_SHAPE_THE_MODEL = ("data", "related", "series", "features", "model", "train", "tune", "costs")
_DIFFERS_EACH_RUN = re.compile(r"data\.(train|eval)|related\..*\.source")
# The checks that a person may overrule, and when.
_SKIPPABLE = {
    "leak": "No later run clears this by itself. If the gain is real",
    "new_rows": "If they are right, release this model now",
    "comparison": "To release it all the same",
}


class Step(NamedTuple):
    text: str
    section: str = ""
    """The part of the page that has the evidence."""


class Advice(NamedTuple):
    problems: Sequence[str]
    """The result's reasons, less a remedy that is now among the steps."""
    steps: Sequence[Step]


class Evidence(NamedTuple):
    """What a run has left that can point to a cause."""

    evaluation: Evaluation | None
    findings: Findings | None
    explained: Explained | None
    changed: Sequence[str] | None
    """The settings that are not those of the served model. None if there is no telling."""


def changed_settings(now: Mapping[str, Any], then: Mapping[str, Any] | None) -> list[str] | None:
    if then is None:
        return None
    new, old = overrides.flat(now), overrides.flat(then)
    keys = (key for key in new | old if new.get(key) != old.get(key))
    keys = (key for key in keys if key.partition(".")[0] in _SHAPE_THE_MODEL)
    keys = (key for key in keys if not _DIFFERS_EACH_RUN.fullmatch(key))
    # A feature is named once, whatever of it has changed.
    return list(dict.fromkeys(k.rsplit(".", 1)[0] if _is_of_a_feature(k) else k for k in keys))


def _is_of_a_feature(key: str) -> bool:
    return key.startswith("features.") and key.count(".") > 1


def after_run(result: Result, found: Evidence) -> Advice:
    if result.status in ("stopped", "failed"):
        return _after_error(result, found.findings)
    if result.status == "held":
        return Advice(result.reasons, [Step(f"To put it in service: {_promote(result)}.")])
    failed = [c for c in (found.evaluation.checks if found.evaluation else ()) if not c.passed]
    steps = [
        step
        for kind, advise in _BY_CHECK.items()
        if (checks := [check for check in failed if check.kind == kind])
        for step in advise(checks, result, found)
    ]
    kinds = {check.kind for check in failed}
    if kinds and kinds <= _SKIPPABLE.keys() and not result.refusals:
        when = next(text for kind, text in _SKIPPABLE.items() if kind in kinds)
        steps.append(Step(f"{when}: {_promote(result, skip=True)}."))
    if kinds & {"floor", "slice", "gap", "size"}:
        again = f"{_promote(result)} judges this model again, without training"
        steps.append(Step(f"To relax a limit, change it under `gate`. Then {again}."))
    if refusing := [remark.step for remark in result.remarks if remark.refuses]:
        text = f"Correct what your own step {some(refusing)} objects to, and run again."
        steps.append(Step(text))
    return Advice(result.reasons, list(dict.fromkeys(steps)))


def after_monitor(result: MonitorResult, found: Monitoring | None, previous: int | None) -> Advice:
    """`previous` is the version that a rollback would restore."""
    if found is None:
        return _after_error(result, None)
    if result.status == "healthy":
        return Advice(result.reasons, [])
    steps, moved = [], some(each.column for each in result.drift)
    if broken := [column.name for column in found.columns if column.stopped]:
        text = f"Find out what broke {some(broken)} where the data is made, and monitor it again."
        steps.append(Step(text, "drift"))
    if result.status == "degraded":
        steps += _after_a_fall(result, found, is_explained=bool(broken))
        if previous:
            text = (
                f"Try the model before with `tidegate monitor CONFIG INPUT --version {previous}`. "
                "If it does better, go back with `tidegate rollback CONFIG`."
            )
            steps.append(Step(text))
    elif result.status == "drifted" and not broken:
        what = f"the change in {moved}" if moved else "the change"
        retrain = "If it is, retrain on data that includes it; if not, correct the input."
        steps.append(Step(f"Check whether {what} is real. {retrain}", "drift" if moved else ""))
    if result.status == "drifted" and not result.labelled:
        steps.append(Step("Monitor these rows again once they have labels, to measure the cost."))
    return Advice(result.reasons, steps)


def _after_a_fall(result: MonitorResult, found: Monitoring, is_explained: bool) -> Iterator[Step]:
    if found.missed_slices and len(found.missed_slices) >= found.grave:
        yield Step("Only some slices are worse. Check their rows and labels first.", "slices")
    elif not result.labelled:
        yield Step("The fall is an estimate. Monitor these rows again once they have labels.")
    elif not is_explained:
        yield Step("Check that this input's labels are complete: late ones look like a fall.")
    yield Step("If the data is right, retrain on data that includes these rows.")


def _after_error(result: Result, findings: Findings | None) -> Advice:
    """An `InputError` has its problems on a line each, and its remedy on the last."""
    if result.status == "failed":
        again = Step("Run again: the steps that have finished are not repeated.")
        log = [Step(f"If it fails again, the traceback is in {result.log}.")] if result.log else []
        return Advice(result.reasons, [again, *log])
    lines = [line for reason in result.reasons for line in reason.splitlines()]
    if len(lines) < 2:
        return Advice(lines, [Step("Correct this, and run the same command again.")])
    return Advice(lines[:-1], [Step(lines[-1], "data" if findings and findings.problems else "")])


def _promote(result: Result, skip: bool = False) -> str:
    if skip:
        return f"`tidegate promote CONFIG {result.run} --skip-comparison`"
    return f"`tidegate promote CONFIG {result.run}`"


def _leak(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    suspect = "the most important columns"
    if found.explained and (importance := found.explained.importance) and importance.columns:
        before = old.by_column if (old := found.explained.record.served) else {}
        gains = {name: value - before.get(name, 0) for name, value in importance.by_column.items()}
        suspect = f"{quote(max(gains, key=gains.__getitem__))}, whose importance has grown most"
    yield Step(
        f"Start with {suspect}. Correct a column that is filled in after the outcome, or take it "
        "out of `features`, and run again.",
        "importance",
    )


def _new_rows(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    text = "Check the labels of the newest rows at their source. Correct them, and run again."
    yield Step(text, "backtest")


def _output(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    yield Step("Look at each column's range for a value that cannot be right.", "data")


def _size(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    yield Step("Compare the size of each split with what the source should hold.", "data")


def _guess(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    if all(check.metric and METRICS[check.metric].of_decisions for check in checks):
        text = (
            "If the model ranks well, its threshold or the gate's metric is at fault: set `costs` "
            "or train.threshold, or judge it by gate.metric: log_loss."
        )
        yield Step(text, "scores")
    yield Step(
        "Check that the labels belong to their rows, and that no telling column was left out. "
        "If both hold, it takes better features or more rows.",
        "importance",
    )


def _comparison(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    served = f"version {result.version}" if result.version else "the version in service"
    if not any(check.metric for check in checks):
        yield Step(f"Give the data the columns that {served} reads, and run again.")
    elif found.changed:
        settings = some(found.changed, 8)
        yield Step(f"Since {served}, the config has changed in {settings}. Try without that.")
    else:
        same = f"The settings are those of {served}, so look" if found.changed == [] else "Look"
        if moved := _moved(found.findings.ranked_columns if found.findings else ()):
            yield Step(f"{same} at the data, and first at {some(moved)}, which moved.", "data")
        else:
            yield Step(f"{same} for wrong labels or lost rows in the new data.", "mistakes")


def _moved(columns: Iterable[ColumnFindings]) -> list[str]:
    return [c.name for c in columns if (shift := c.largest_shift(SERVED)) and shift.alarm]


def _floor(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    assert found.evaluation
    old = found.evaluation.served or {}
    limits = [(c.metric, c.threshold) for c in checks if c.metric and c.threshold is not None]
    if all(name in old and METRICS[name].drop(old[name], limit) > 0 for name, limit in limits):
        text = "The version in service misses this limit too"
        yield Step(f"{text}: either the limit is too strict, or the eval data has changed.", "data")
    else:
        text = "Look at the worst mistakes for wrong labels, or for what a new feature would tell."
        yield Step(text, "mistakes")


def _slices(checks: Sequence[Check], result: Result, found: Evidence) -> Iterator[Step]:
    text = "Check the labels of the weak slices, and whether training has enough of their rows."
    yield Step(text, "slices")


# By kind of check, the one that a person must act on first.
_BY_CHECK: dict[str, Callable[[Sequence[Check], Result, Evidence], Iterator[Step]]] = {
    "leak": _leak,
    "new_rows": _new_rows,
    "output": _output,
    "size": _size,
    "guess": _guess,
    "comparison": _comparison,
    "floor": _floor,
    "slice": _slices,
    "gap": _slices,
}
