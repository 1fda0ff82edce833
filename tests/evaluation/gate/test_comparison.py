import numpy as np
import pydantic
import pytest
from scipy import stats

from tests.evaluation.gate.simulated import answers, classes_of, probabilities
from tidegate.config.gate import Gate
from tidegate.evaluation.gate import comparison, verdict
from tidegate.records.evaluation import Standing

ACTUAL = np.arange(1000) % 2
CLASSES = classes_of(ACTUAL, "ab", "b")


def wrong_on(rows):
    predicted = ACTUAL.copy()
    predicted[rows] ^= 1
    return answers(CLASSES, ACTUAL, np.float32([[0.8, 0.2], [0.2, 0.8]])[predicted])


def decide(candidate, served, unseen=None, standing=None, split="random", **settings):
    gate = Gate(**settings)
    fair = None if unseen is None else comparison.fair_rows(gate, CLASSES, candidate, unseen)
    return verdict.decide(
        gate, CLASSES, candidate, served, fair=fair, standing=standing, split=split
    )


def standing_of(result):
    return Standing(metrics=result.metrics, shortfall=result.shortfall)


def test_a_model_gets_no_credit_for_the_rows_that_it_learnt_from():
    honest, by_heart = wrong_on(np.s_[::5]), wrong_on(np.s_[:200:4])
    assert not decide(honest, by_heart).passed

    result = decide(honest, by_heart, unseen=np.arange(1000) < 200)
    assert result.passed and (result.size, result.compared) == (1000, 200)
    assert result.served["accuracy"] == 0.75 and result.difference.value == pytest.approx(0.05)
    assert "on the 200 eval examples that neither learnt from" in result.checks[-1].sentence
    assert [each.served_recall for each in result.classes] == [0.5, 1]


@pytest.mark.parametrize(
    "unseen", [np.arange(1000) < 0, np.arange(1000) < 29, ACTUAL == 0], ids=["0", "29", "one class"]
)
@pytest.mark.parametrize(("at_release", "passes"), [(0.8, True), (0.85, False)])
def test_with_too_few_new_rows_the_score_at_release_is_the_bar(unseen, at_release, passes):
    standing = Standing(metrics={"auc": at_release})
    result = decide(wrong_on(np.s_[::5]), wrong_on(0), unseen, standing, metric="auc")

    assert result.passed == passes and (result.compared, result.served) == (0, None)
    assert f"{at_release:.4f} for the version in service when it was" in result.checks[-1].sentence
    assert "Too few eval examples are new" in result.warnings[0]


def test_to_match_a_model_on_its_own_training_rows_is_enough():
    standing, none = Standing(metrics={"accuracy": 0.99}), np.zeros(1000, bool)
    assert decide(wrong_on(np.s_[::5]), wrong_on(np.s_[::4]), none, standing).passed
    assert not decide(wrong_on(np.s_[::4]), wrong_on(np.s_[::5]), none).passed


@pytest.mark.parametrize(
    ("was", "now", "new_rows", "every", "passes"),
    [
        ("random", "date", 200, 3, True),
        ("random", "group", 0, 3, True),
        ("random", "date", 200, 2, False),
        ("random", "date", 950, 3, False),
        ("date", "date", 200, 3, False),
        ("date", "random", 200, 3, False),
    ],
)
def test_a_model_that_knows_the_eval_days_bars_only_a_gross_loss(was, now, new_rows, every, passes):
    standing, unseen = Standing(metrics={"accuracy": 0.8}, split=was), np.arange(1000) < new_rows
    result = decide(wrong_on(np.s_[::every]), wrong_on(np.s_[::5]), unseen, standing, now)
    assert result.checks[-1].passed == passes


@pytest.mark.parametrize("confidence", [0.9, 0.95, 0.99])
def test_confidence_refuses_where_a_paired_t_test_does(confidence):
    served, verdicts = wrong_on(np.s_[:100]), set()
    for end in range(210, 245, 3):
        candidate = wrong_on(np.s_[100:end])
        pair = (each.correct.astype(float) for each in (candidate, served))
        beyond_chance = stats.ttest_rel(*pair, alternative="less").pvalue < 1 - confidence
        assert decide(candidate, served, confidence=confidence).passed != beyond_chance
        verdicts.add(beyond_chance)
    assert verdicts == {True, False}


def test_a_sure_drop_within_the_allowance_still_passes():
    worse, served = wrong_on(np.s_[:40]), wrong_on(np.s_[:20])
    assert decide(worse, served, confidence=0.95, max_regression=0.02).passed
    (reason,) = decide(worse, served, confidence=0.95).reasons
    assert "more than the 0.005 allowed" in reason and "that chance explains" in reason


def test_drops_that_each_pass_for_chance_do_not_add_up():
    def week(number):
        """Puts 10 old mistakes right, and makes 14 new ones."""
        return wrong_on(np.s_[10 * number : 100 + 14 * number])

    standing, passed = None, []
    for number in range(1, 8):
        assert decide(week(number), week(number - 1), confidence=0.95).passed
        result = decide(week(number), week(number - 1), standing=standing, confidence=0.95)
        standing = standing_of(result)
        passed.append(result.passed)
    assert passed == [True] * 5 + [False] * 2
    assert "Accuracy is behind its best by 0.0280" in result.reasons[0]

    assert decide(week(7), week(7), standing=standing, confidence=0.95).passed
    assert decide(week(0), week(7), standing=standing, confidence=0.95).shortfall is None
    other = decide(week(8), week(7), standing=standing, confidence=0.95, metric="auc")
    assert other.shortfall.total == pytest.approx(0.004)


def test_equal_models_are_seldom_refused_over_many_weeks():
    def auc(*seed):
        given = answers(CLASSES, ACTUAL, probabilities(ACTUAL, 2, 1, seed))
        return CLASSES.estimate("auc", given)

    standing, refused, refused_without = None, 0, 0
    for week in range(1000):
        new, old = auc(week, 0), auc(week, 1)
        found = comparison.paired(Gate(metric="auc", confidence=0.95), new, old, standing)
        standing = Standing(metrics={}, shortfall=found.shortfall) if found.passed else standing
        refused += not found.passed
        refused_without += not comparison.paired(Gate(metric="auc"), new, old, None).passed
    assert refused < 100 and refused_without > 350


def test_where_less_is_better_the_allowance_is_a_share_of_the_served_error():
    gate = Gate(metric="log_loss", max_regression=0.1)
    assert comparison.check_drop(gate, 0.1, 0.2).passed
    assert comparison.check_drop(gate, 0.22, 0.2).passed
    refused = comparison.check_drop(gate, 0.23, 0.2)
    assert not refused.passed and refused.threshold == pytest.approx(0.22)
    assert "a rise of 0.0300, more than the 10% allowed" in refused.sentence


def test_too_few_examples_get_no_release():
    assert decide(wrong_on(0), None, min_examples=1000).passed
    (reason,) = decide(wrong_on(0), None, min_examples=1001).reasons
    assert "1,000 eval examples" in reason and "gate.min_examples asks for 1,001" in reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"confidence": 95}, "less than 1"),
        ({"confidence": 0.05}, "greater than or equal to 0.5"),
        ({"min_examples": 0}, "greater than 0"),
        ({"floors": {"log_loss": 0.3}}, "belongs under `ceilings`"),
        ({"slices": [{"by": "x", "ceilings": {"auc": 0.9}}]}, "belongs under `floors`"),
    ],
)
def test_a_setting_that_makes_no_sense_is_refused(settings, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        Gate(**settings)
