import numpy as np
import pytest
from sklearn import metrics

from tests.evaluation.gate.simulated import answers, classes_of, probabilities, regression_answers
from tidegate.errors import InputError
from tidegate.evaluation import slices
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.gate import floors

RANDOM = np.random.default_rng(0)
ACTUAL = (RANDOM.random(2000) < 0.3).astype(int)
LABELS = classes_of(ACTUAL, ("0", "1"), "1")
MODEL = answers(LABELS, ACTUAL, probabilities(ACTUAL, 2, 1.5))


def text(values):
    return slices.keep(np.array([str(value).encode() for value in values], object))


def test_on_dated_rows_the_guess_knows_only_the_earlier_shares():
    earlier = (np.arange(2000) < 200).astype(int)
    period = periods.measure(
        LABELS, answers(LABELS, earlier, probabilities(earlier, 2, 1)), ACTUAL * 1.0
    )
    first = floors.check_blind_guess("log_loss", MODEL, LABELS, [period], has_rival=False)
    assert first.threshold == pytest.approx(metrics.log_loss(ACTUAL, np.full(2000, 0.1)), rel=1e-3)
    later = floors.check_blind_guess("log_loss", MODEL, LABELS, [period], has_rival=True)
    assert (later.metric, later.threshold) == ("auc", 0.5)


@pytest.mark.parametrize("column", [text, np.float32], ids=["text", "numbers"])
@pytest.mark.parametrize(("wrong", "passes"), [(0.1, False), (0.3, True)])
def test_a_rule_that_names_classes_is_met_on_its_decisions(column, wrong, passes):
    rule = ACTUAL ^ (np.arange(2000) < 2000 * wrong)
    check = floors.check_rule("rule", column(rule), "log_loss", MODEL, LABELS)
    assert (check.metric, check.threshold, check.passed) == ("accuracy", 1 - wrong, passes)
    by_f1 = floors.check_rule("rule", column(rule), "f1", MODEL, LABELS)
    assert by_f1.threshold == pytest.approx(metrics.f1_score(ACTUAL, rule))


def test_a_rule_that_gives_probabilities_is_met_on_the_gates_metric():
    rule = probabilities(ACTUAL, 2, 1, seed=1)[:, 1].clip(0.01, 0.99)
    check = floors.check_rule("score", rule, "log_loss", MODEL, LABELS)
    assert check.passed and check.threshold == pytest.approx(metrics.log_loss(ACTUAL, rule), 1e-5)


def test_a_regression_meets_its_rule_on_the_rows_that_the_rule_answers():
    actual = RANDOM.normal(size=100)
    labels, model = regression_answers(actual, actual + np.repeat([1, 9], 50), 1)
    rule = [*(actual[:50] + 2), *[""] * 50]
    check = floors.check_rule("last year", text(rule), "mae", model, labels)
    assert check.passed and (check.value, check.threshold) == pytest.approx((1, 2))
    assert "on the 50 examples that have one" in check.sentence
    with pytest.raises(InputError, match='in "last year", not every value is a plain number'):
        floors.check_rule("last year", text(["high"] * 100), "mae", model, labels)
