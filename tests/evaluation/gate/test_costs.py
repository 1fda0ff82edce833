import dataclasses

import numpy as np
import pytest

from tests.evaluation.gate.simulated import answers, classes_of
from tidegate.config import Gate
from tidegate.evaluation.gate import verdict
from tidegate.evaluation.gate.comparison import Served

RANDOM = np.random.default_rng(0)
CHANCES = RANDOM.beta(1, 4, 5000).astype(np.float32)
ACTUAL = (RANDOM.random(5000) < CHANCES).astype(int)
LABELS = dataclasses.replace(classes_of(ACTUAL, ("good", "bad"), "bad"), has_costs=True)
STAKES = np.where(ACTUAL, 500.0, 100.0)


def deciding_from(threshold):
    plain = answers(LABELS, ACTUAL, np.column_stack([1 - CHANCES, CHANCES]))
    return dataclasses.replace(plain, predicted=np.int32(threshold < CHANCES), stakes=STAKES)


@pytest.mark.parametrize("metric", ["cost", "auc"])
def test_the_cheaper_rule_passes_and_the_dearer_does_not_whatever_the_metric(metric):
    gate, cheap, accurate = Gate(metric=metric), deciding_from(1 / 6), deciding_from(0.5)
    better = verdict.decide(gate, LABELS, cheap, Served(accurate))
    assert better.passed and better.metrics["accuracy"] < better.served["accuracy"] - 0.1
    (reason,) = verdict.decide(gate, LABELS, deciding_from(0.3), Served(cheap)).reasons[-1:]
    assert reason.startswith("Cost is") and "for the version in service" in reason


def test_a_model_must_cost_less_than_deciding_every_row_alike():
    found = verdict.decide(Gate(metric="auc"), LABELS, deciding_from(0.6))
    (reason,) = found.reasons
    assert 'always deciding "bad"' in reason
    own, _, always, never = found.rule_costs
    assert own.cost == pytest.approx(found.metrics["cost"])
    assert always.cost == always.false_positives == pytest.approx(100 * (1 - ACTUAL.mean()))
    assert never.cost == never.false_negatives == pytest.approx(500 * ACTUAL.mean())
