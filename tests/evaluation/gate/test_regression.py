"""The gate's rules, for a regression."""

import numpy as np
import pytest

from tests.evaluation.gate.simulated import regression_answers
from tidegate.config.gate import Gate
from tidegate.errors import InputError
from tidegate.evaluation.gate import verdict
from tidegate.evaluation.gate.comparison import Served
from tidegate.targets.regression.metrics import RegressionLabels

ACTUAL = np.random.default_rng(0).gamma(3, size=2000)
NOISE = np.random.default_rng(1).normal(0, 0.5, len(ACTUAL))
REACH = np.quantile(abs(NOISE), 0.9)


def judge(predicted, served=None, scale=1.0, reach=REACH, actual=ACTUAL, **settings):
    labels, new = regression_answers(scale * actual, scale * predicted, scale * reach)
    old = (
        None
        if served is None
        else regression_answers(scale * actual, scale * served, scale * reach)[1]
    )
    return verdict.decide(Gate(**settings).for_task("regression"), labels, new, old and Served(old))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e15])
@pytest.mark.parametrize("metric", ["rmse", "mae", "r2"])
def test_a_constant_is_refused_and_a_model_passes(metric, scale):
    (reason,) = judge(np.full(len(ACTUAL), ACTUAL.mean()), scale=scale, metric=metric).reasons
    assert "always guessing the eval data's" in reason
    assert judge(ACTUAL + NOISE, scale=scale, metric=metric).passed


@pytest.mark.parametrize("scale", [1e-9, 1, 1e15])
def test_the_error_may_rise_by_a_share_of_that_in_service(scale):
    served = ACTUAL + NOISE
    assert judge(ACTUAL + 1.019 * NOISE, served, scale, confidence=None).passed
    (reason,) = judge(ACTUAL + 1.021 * NOISE, served, scale, confidence=None).reasons
    assert reason.startswith("RMSE") and "more than the 2% allowed" in reason


def test_a_wild_training_row_does_not_lower_the_bar():
    _, ruined = regression_answers(ACTUAL, ACTUAL + 1e5, REACH)
    result = verdict.decide(Gate().for_task("regression"), RegressionLabels(mean=1e6), ruined)
    assert not result.passed and result.checks[0].threshold == pytest.approx(ACTUAL.std())


def test_one_enormous_error_does_not_pass_for_chance():
    result = judge(np.append(60, (ACTUAL + NOISE)[1:]), ACTUAL + NOISE)
    assert [check.kind for check in result.checks if not check.passed] == ["comparison"]


def test_a_ceiling_refuses_just_above_it():
    mae = abs(NOISE).mean()
    assert judge(ACTUAL + NOISE, ceilings={"mae": 1.001 * mae}).passed
    (reason,) = judge(ACTUAL + NOISE, ceilings={"mae": 0.999 * mae}).reasons
    assert "above the ceiling" in reason


def test_narrow_intervals_warn_and_refuse_only_under_a_floor():
    assert not judge(ACTUAL + NOISE).warnings
    narrow = judge(ACTUAL + NOISE, reach=REACH / 2)
    assert narrow.passed and f"{np.mean(abs(NOISE) <= REACH / 2):.1%}" in narrow.warnings[0]
    assert not judge(ACTUAL + NOISE, reach=REACH / 2, floors={"coverage": 0.85}).passed


def test_wide_intervals_around_a_blind_guess_do_not_pass_on_coverage():
    guess = np.full(len(ACTUAL), ACTUAL.mean())
    assert not judge(guess, reach=100, floors={"coverage": 0.85}).passed


def test_an_answer_that_is_not_finite_is_refused():
    (reason,) = judge(np.append(np.inf, (ACTUAL + NOISE)[1:])).reasons
    assert "not finite for 1 of 2,000" in reason


def test_one_value_throughout_defines_no_r2():
    same = np.ones(len(ACTUAL))
    assert "r2" not in judge(same + NOISE, actual=same).metrics
    with pytest.raises(InputError, match="R² is not defined"):
        judge(same + NOISE, actual=same, metric="r2")
