"""Each verdict that needs a person says what to do about its own cause."""

import typing

import pytest

from tidegate.pipeline.report import advice
from tidegate.pipeline.report.explanations import Explained
from tidegate.pipeline.result import MonitorResult, Result
from tidegate.records.evaluation import Check, Evaluation
from tidegate.records.explanation import Explanation, Importance, Loss
from tidegate.records.findings import ColumnFindings, DataRejected, Findings, Shift
from tidegate.records.monitoring import ColumnDrift, Figures, Monitoring, Reference

KINDS = typing.get_args(Check.model_fields["kind"].annotation)
SHIFT = {"aspect": "values", "old": "1", "new": "9", "distance": 1, "threshold": 0, "p_value": 0}


def column(name, alarm=False, **more):
    shift = Shift(comparison="service", alarm=alarm, **SHIFT)
    return ColumnFindings(name=name, type="number", rows=9, missing=0, shifts=[shift], **more)


def refused(*kinds, served=None, findings=None, explained=None, changed=None):
    missed = {"passed": False, "sentence": "No.", "metric": "auc", "threshold": 0.9}
    checks = [Check(kind=kind, **missed) for kind in kinds]
    evaluation = Evaluation(passed=False, metrics={"auc": 0.8}, checks=checks, served=served)
    found = advice.Evidence(evaluation, findings, explained, changed)
    steps = advice.after_run(Result(status="refused", run=7, version=3), found).steps
    return " ".join(step.text for step in steps)


def test_each_kind_of_check_has_advice_of_its_own():
    texts = {kind: refused(kind) for kind in KINDS}
    assert texts.pop("gap") == texts["slice"]
    assert all(texts.values()) and len(set(texts.values())) == len(texts)
    # It would be refused again by the others.
    skippable = {kind for kind, text in texts.items() if "CONFIG 7 --skip-comparison" in text}
    assert skippable == {"leak", "new_rows", "comparison"}
    assert "--skip-comparison" not in refused("comparison", "floor")


def test_a_worse_model_is_put_down_to_the_settings_that_changed_or_else_to_the_data():
    then = {"data": {"train": "1.csv"}, "features": {"a": {"type": "number", "optional": True}}}
    same = then | {"data": {"train": "2.csv"}, "gate": {"metric": "f1"}}
    other = same | {"features": {"b": {"type": "text"}}, "train": {"epochs": 1}}
    findings = Findings(columns=[column("calm"), column("price", alarm=True)])

    def text(now):
        return refused("comparison", findings=findings, changed=advice.changed_settings(now, then))

    assert 'changed in "features.b", "train.epochs", "features.a".' in text(other)
    assert "those of version 3" in text(same) and 'first at "price", which' in text(same)


def test_a_leak_is_sought_in_the_column_that_gained_and_not_in_the_most_important():
    def importance(**values):
        columns = {name: Loss(value=v, interval=(v, v)) for name, v in values.items()}
        return Importance(metric="auc", rows=9, columns=columns)

    old, new = importance(age=0.3, refund=0.01), importance(age=0.25, refund=0.2)
    assert 'with "refund"' in refused("leak", explained=Explained(Explanation(served=old), new))


def test_a_floor_that_the_served_model_misses_too_points_to_the_data():
    assert "misses this limit too" in refused("floor", served={"auc": 0.85})
    assert "misses this limit too" not in refused("floor", served={"auc": 0.95})


def test_a_stopped_run_has_each_problem_once_and_the_flags_that_accept_them():
    findings = Findings(problems=("A moved.", "B moved."), accept_with=[("--accept", "a")])
    result = Result.of_error(DataRejected(findings))
    problems, (step,) = advice.after_run(result, advice.Evidence(None, findings, None, None))
    assert (tuple(problems), step.section) == (findings.problems, "data")
    assert step.text.endswith("run again with --accept a.")


@pytest.mark.parametrize(
    ("status", "figures", "found", "first", "can_go_back"),
    [
        ("degraded", {"labelled": 9, "version": 3}, {}, "labels are complete", False),
        ("degraded", {"labelled": 9}, {"missed_slices": [[("a", "b")]]}, "some slices", True),
        ("degraded", {}, {}, "an estimate", True),
        ("degraded", {"labelled": 9}, {"columns": [column("a", stopped=True)]}, 'broke "a"', True),
        ("stopped", {}, {"columns": [column("a", stopped=True)]}, 'broke "a"', False),
        ("drifted", {"drift": [ColumnDrift(column="a", distance=1)]}, {}, 'in "a" is real', False),
    ],
)
def test_the_monitor_names_the_cause_first(status, figures, found, first, can_go_back):
    empty = {"reasons": (), "passed": (), "warnings": (), "metrics": {}, "figures": Figures()}
    record = Monitoring(
        status=status, grave=1, reference=Reference(metrics={}), task="regression", **empty, **found
    )
    result = MonitorResult(status=status, **{"version": 5, **figures})
    # After rollbacks, the version just before is a withdrawn one.
    steps = advice.after_monitor(result, record, {5: 2, 3: None}[result.version]).steps
    assert first in steps[0].text
    assert ("--version 2" in steps[-1].text, "rollback" in steps[-1].text) == (can_go_back,) * 2
