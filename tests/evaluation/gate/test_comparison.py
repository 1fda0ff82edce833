import dataclasses

import numpy as np
import pydantic
import pytest
from scipy import special, stats

from tests.evaluation.gate.simulated import answers, classes_of, probabilities
from tidegate.config.gate import Gate
from tidegate.evaluation.backtest import periods
from tidegate.evaluation.gate import comparison, verdict
from tidegate.records.backtest import Reading
from tidegate.records.evaluation import SKIP_FLAG, Standing

ACTUAL = np.arange(1000) % 2
CLASSES = classes_of(ACTUAL, "ab", "b")


def wrong_on(rows):
    predicted = ACTUAL.copy()
    predicted[rows] ^= 1
    return answers(CLASSES, ACTUAL, np.float32([[0.8, 0.2], [0.2, 0.8]])[predicted])


def decide(candidate, served, unseen=None, standing=None, split="random", **settings):
    gate = Gate(**{"metric": "accuracy", "confidence": None} | settings)
    fair = None if unseen is None else comparison.fair_rows(gate, CLASSES, candidate, unseen)
    in_service = served and comparison.Served(served, fair, standing)
    return verdict.decide(gate, CLASSES, candidate, in_service, split=split)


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


def test_too_few_new_rows_do_not_make_all_the_others_learnt():
    half_new_but_of_one_class = ACTUAL == 0
    result = decide(
        wrong_on(np.s_[::5]), wrong_on(np.s_[::4]), half_new_but_of_one_class, metric="auc"
    )
    said = "for the version in service on all 1,000 eval examples."
    assert result.passed and said in result.checks[-1].sentence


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


@pytest.mark.parametrize("confidence", [0.9, 0.99])
def test_chance_is_a_paired_test_widened_by_the_luck_of_training(confidence):
    served, verdicts = wrong_on(np.s_[:100]), set()
    for end in range(210, 245, 3):
        candidate = wrong_on(np.s_[100:end])
        drops = served.correct.astype(float) - candidate.correct
        luck = 0.01 * 0.1
        beyond = drops.mean() > stats.norm.ppf(confidence) * np.hypot(
            stats.sem(drops, ddof=0), luck
        )
        assert decide(candidate, served, confidence=confidence).checks[1].passed != beyond
        verdicts.add(beyond)
    assert verdicts == {True, False}


def test_a_sure_drop_within_the_allowance_still_passes():
    worse, served = wrong_on(np.s_[:40]), wrong_on(np.s_[:20])
    assert decide(worse, served, confidence=0.95, max_regression=0.02).passed
    (reason,) = decide(worse, served, confidence=0.95).reasons
    assert "more than the 0.005 allowed" in reason and "that chance explains" in reason


def test_a_drop_of_exactly_the_allowance_passes():
    assert decide(wrong_on(np.s_[:150]), wrong_on(np.s_[:145])).passed
    assert not decide(wrong_on(np.s_[:151]), wrong_on(np.s_[:145])).passed


def scaled(factor, rows=200_000):
    """Of a model whose log loss is 0.3 times the factor, on so many rows that noise is nothing."""
    actual, sure = np.arange(rows) % 2, np.exp(-0.3 * factor)
    return answers(CLASSES, actual, np.float32([[sure, 1 - sure], [1 - sure, sure]])[actual])


@pytest.mark.parametrize(
    ("rise", "reads_images", "passes"),
    [(0.022, False, True), (0.03, False, False), (0.06, True, True), (0.08, True, False)],
)
def test_luck_remains_however_many_examples_there_are(rise, reads_images, passes):
    served = comparison.Served(scaled(1), reads_images=reads_images)
    assert (
        comparison.compare(Gate(), CLASSES, scaled(1 + rise), served, [], "random").passed == passes
    )


@pytest.mark.parametrize(("usual", "passes"), [(0, False), (0.08, True)])
def test_the_handicap_that_a_candidate_usually_has_is_allowed(usual, passes):
    period = periods.measure(CLASSES, wrong_on(0), np.zeros(1000))
    earlier = [
        period.model_copy(update={"changes": {"log_loss": Reading(value=usual + off, noise=0)}})
        for off in (-0.004, 0, 0.004) * 2
    ]
    served = comparison.Served(scaled(1, 1000))
    assert (
        comparison.compare(Gate(), CLASSES, scaled(1.08, 1000), served, earlier, "date").passed
        == passes
    )


RARE = (np.random.default_rng(0).random(4000) < 0.1).astype(int)


def cut_at(threshold):
    """One calibrated model, under a threshold."""
    signal = np.random.default_rng(1).normal(2 * RARE - 1)
    chance = special.expit(2 * signal + special.logit(0.1))
    given = answers(CLASSES, RARE, np.float32([1 - chance, chance]).T)
    return dataclasses.replace(given, predicted=(chance >= threshold).astype(np.int32))


@pytest.mark.parametrize("metric", ["log_loss", "auc", "recall", "precision"])
@pytest.mark.parametrize(("threshold", "fallen"), [(0.002, "Accuracy"), (0.97, "F1")])
def test_a_ruinous_threshold_is_refused_whatever_the_metric(metric, threshold, fallen):
    result = decide(cut_at(threshold), cut_at(0.15), metric=metric, confidence=0.99)
    assert f"Its decisions are far worse: {fallen} is" in result.reasons[-1]


def test_a_ruinous_threshold_is_refused_on_the_very_data_that_the_served_refit_learnt():
    released = decide(cut_at(0.4), None)
    none, standing = np.zeros(len(RARE), bool), Standing(metrics=released.metrics)
    settings = {"metric": "log_loss", "confidence": 0.99}
    (reason,) = decide(cut_at(0.002), cut_at(0.4), none, standing, **settings).reasons
    assert "decisions are far worse" in reason and "when it was released" in reason


def test_accuracy_may_be_traded_for_the_rare_class():
    result = decide(cut_at(0.2), cut_at(0.85), metric="log_loss", confidence=0.99)
    assert result.passed and result.differences["accuracy"].value < 0


@pytest.mark.parametrize(("same_recipe", "skill", "passes"), [(1, 1.3, 1), (1, 3, 0), (0, 3, 1)])
def test_a_gain_that_no_new_recipe_explains_needs_a_person(same_recipe, skill, passes):
    old, new = (answers(CLASSES, ACTUAL, probabilities(ACTUAL, 2, each)) for each in (1, skill))
    result = verdict.decide(Gate(), CLASSES, new, comparison.Served(old, same_recipe=same_recipe))
    assert result.passed == passes
    assert passes or ("suggests a leak" in result.reasons[0] and SKIP_FLAG in result.reasons[0])


@pytest.mark.parametrize(
    ("at_release", "split", "is_routine", "passes"),
    [
        (0.95, "random", True, False),
        (0.95, "group", True, False),
        (0.85, "random", True, True),
        (0.95, "random", False, True),
        (0.95, "date", True, True),
    ],
)
def test_undated_labels_that_have_turned_noisy_are_refused(at_release, split, is_routine, passes):
    both = wrong_on(np.arange(1000) % 8 < 2)  # An AUC of 0.75.
    standing = Standing(metrics={}, ranking=at_release, split=split)
    served = comparison.Served(both, None, standing, same_recipe=is_routine)
    result = verdict.decide(Gate(), CLASSES, both, served, split=split)
    assert result.passed == passes
    assert passes or "AUC is 0.750, against 0.950 for the version" in result.reasons[0]


@pytest.mark.parametrize(
    ("auc_then", "is_routine", "passes"),
    [(0.76, True, True), (0.82, True, False), (0.76, False, False)],
)
def test_a_loss_may_rise_since_release_if_the_same_recipe_ranks_as_well(
    auc_then, is_routine, passes
):
    standing = Standing(metrics={"log_loss": 0.4}, ranking=auc_then)
    served = comparison.Served(wrong_on(0), np.zeros(1000, bool), standing, is_routine)
    result = verdict.decide(Gate(), CLASSES, wrong_on(np.arange(1000) % 8 < 2), served)
    assert result.passed == passes
    assert "against 0.4000 for the version in service when" in result.checks[-1].sentence


@pytest.mark.parametrize(
    ("auc_then", "is_routine", "passes"),
    [(0.8, True, True), (0.95, True, False), (0.8, False, False)],
)
def test_corrected_labels_count_if_the_same_recipe_ranks_as_well(auc_then, is_routine, passes):
    corrected = np.arange(1000) < 150
    standing = Standing(metrics={}, ranking=auc_then)
    served = comparison.Served(wrong_on(corrected), ~corrected, standing, is_routine)
    result = verdict.decide(Gate(), CLASSES, wrong_on(np.s_[-100:]), served)
    assert (result.passed, result.compared) == ((True, 1000) if passes else (False, 850))


def test_a_leak_in_changed_rows_is_not_excused_by_the_unchanged():
    changed = np.arange(1000) < 800
    served = comparison.Served(wrong_on(np.s_[:300]), same_recipe=True, unchanged=~changed)
    (reason,) = verdict.decide(Gate(), CLASSES, wrong_on(0), served).reasons
    assert "suggests a leak" in reason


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
