import numpy as np
import pytest
from sklearn import metrics as sklearn

from tests.evaluation.gate.simulated import (
    answers,
    classes_of,
    probabilities,
    regression_answers,
    sliced,
)
from tidegate.config.gate import Gate
from tidegate.errors import InputError
from tidegate.evaluation.gate import verdict
from tidegate.targets.classification.evaluation import ClassLabels

GROUPS = np.repeat(["east", "north", "south", "tiny"], [500, 500, 500, 20])
ACTUAL = np.random.default_rng(1).integers(2, size=len(GROUPS))
CHANCES = probabilities(ACTUAL, 2, np.repeat([2, 1, 3, -5], [500, 500, 500, 20]))
CLASSES = classes_of(ACTUAL, "ab", "b")
FORMULAS = {
    "accuracy": sklearn.accuracy_score,
    "recall": sklearn.recall_score,
    "precision": sklearn.precision_score,
    "selected": lambda actual, predicted: predicted.mean(),
}


def judge(max_gap, groups=GROUPS, labels=CLASSES, given=None, confidence=None, **more):
    given = given or answers(CLASSES, ACTUAL, CHANCES)
    gate = Gate(confidence=confidence, slices=[{"by": "region", "max_gap": max_gap, **more}])
    gate = gate.for_task("classification" if isinstance(labels, ClassLabels) else "regression")
    verdict.require_decidable(gate, labels)
    return verdict.decide(gate, labels, given, slices=sliced(gate, groups, labels, given))


def gap_of(figure):
    parts = (name == GROUPS for name in ("east", "north", "south"))
    return np.ptp([FORMULAS[figure](ACTUAL[rows], CHANCES[rows].argmax(axis=1)) for rows in parts])


@pytest.mark.parametrize("figure", FORMULAS)
def test_a_model_is_refused_just_past_the_gap_between_large_slices(figure):
    gap = gap_of(figure)
    assert judge({figure: gap}).passed
    (reason,) = judge({figure: gap - 0.001}).reasons
    assert f"a gap of {gap:.4f}, more than" in reason


def test_a_bare_number_is_about_the_gates_metric_and_the_reason_names_both_ends():
    (reason,) = judge(0.1).reasons
    assert reason.startswith("Log loss")
    assert reason.index('region is "north"') < reason.index('region is "south"')
    assert not judge(0).passed


def test_chance_parts_small_slices_and_refuses_no_model():
    shops = [f"shop {row % 38}" for row in range(len(GROUPS))]
    refused = {None: 0, 0.99: 0}
    for seed in range(12):
        alike = answers(CLASSES, ACTUAL, probabilities(ACTUAL, 2, 1.5, seed))
        for confidence in refused:
            result = judge({"accuracy": 0.1}, shops, given=alike, confidence=confidence)
            refused[confidence] += not result.passed
    assert refused == {None: 12, 0.99: 0}
    assert "that chance explains" in result.checks[-1].sentence
    # A real gap between large slices is found, though a small one lies further out.
    assert not judge({"accuracy": 0.1}, confidence=0.99).passed


def test_a_small_slice_counts_once_min_size_lets_it():
    assert judge({"accuracy": 0.5}).passed
    assert 'region is "tiny" (20 examples)' in judge({"accuracy": 0.5}, min_size=20).reasons[0]


def test_a_gap_that_cannot_be_measured_is_not_passed_in_silence():
    assert "max_gap was not checked" in judge(0.1, ["all"] * len(GROUPS)).warnings[0]
    without_positives = np.where((GROUPS == "east") & (ACTUAL == 0), "west", GROUPS)
    assert "not defined on 1 of 4" in judge({"recall": 1}, without_positives).warnings[0]
    with pytest.raises(InputError, match=r"data\.positive names no class"):
        judge({"selected": 0.1}, labels=classes_of(ACTUAL, "ab"))


@pytest.mark.parametrize("max_gap", [{"recall": 10}, {"selected": 10}])
def test_a_percentage_is_not_taken_for_a_share(max_gap):
    with pytest.raises(ValueError, match="could never refuse"):
        judge(max_gap)


def test_a_regression_that_is_too_high_for_one_group_is_refused_on_its_bias():
    actual = np.random.default_rng(0).integers(1000, 9000, len(GROUPS)).astype(float)
    labels, given = regression_answers(actual, actual + np.where(GROUPS == "east", 200, -200), 300)

    assert judge(5, labels=labels, given=given).passed
    (reason,) = judge({"bias": 250}, labels=labels, given=given).reasons
    assert reason.startswith('Bias is 200.00 where region is "east"') and "gap of 400.00" in reason
