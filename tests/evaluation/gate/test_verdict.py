import numpy as np
import pydantic
import pytest

from tests.evaluation.gate.simulated import answers, classes_of, probabilities
from tidegate.config.gate import Gate, Slicing
from tidegate.errors import InputError
from tidegate.evaluation.gate import verdict
from tidegate.records.evaluation import Slice, SliceTable
from tidegate.targets.classification.evaluation import ClassLabels

TWO = np.repeat([0, 1], [950, 50])
SEVEN = np.repeat(np.arange(7), [400, 200, 100, 100, 100, 50, 50])
CASES = [
    *((TWO, "b", metric) for metric in ("accuracy", "auc", "precision", "recall", "f1")),
    *((SEVEN, None, m) for m in ("top5", "mean_class_accuracy", "precision", "recall", "f1")),
    (TWO, "b", "average_precision"),
    (SEVEN, None, "average_precision"),
]


def judge(actual, table, positive=None, **settings):
    classes = classes_of(actual, "abcdefg"[: table.shape[1]], positive)
    return verdict.decide(Gate(**settings), classes, answers(classes, actual, table))


def always(guess, actual):
    """Ranks the other classes by their share, which is the best that top-5 can do blind."""
    row = np.bincount(actual) / len(actual)
    row[guess] += 1
    return np.tile(row / 2, (len(actual), 1)).astype(np.float32)


@pytest.mark.parametrize(("actual", "positive", "metric"), CASES)
def test_no_constant_guess_passes_the_default_floor(actual, positive, metric):
    width = actual.max() + 1
    guesses = [judge(actual, always(k, actual), positive, metric=metric) for k in range(width)]
    assert not any(guess.passed for guess in guesses)
    # The bar is no higher than it need be: the best guess just reaches it.
    best = max(guesses, key=lambda guess: guess.metrics[metric])
    assert best.checks[0].threshold == pytest.approx(best.metrics[metric])
    assert judge(actual, probabilities(actual, width, 4), positive, metric=metric).passed


@pytest.mark.parametrize("metric", ["log_loss", "brier"])
@pytest.mark.parametrize("actual", [TWO, SEVEN])
def test_giving_each_class_its_share_just_fails_the_default_ceiling(actual, metric):
    shares = np.tile(np.bincount(actual) / len(actual), (len(actual), 1)).astype(np.float32)
    blind = judge(actual, shares, metric=metric)
    assert not blind.passed and blind.checks[0].threshold == pytest.approx(blind.metrics[metric])
    assert judge(actual, probabilities(actual, shares.shape[1], 4), metric=metric).passed


def test_a_ceiling_is_a_floor_for_an_error():
    coin = np.full((len(TWO), 2), 0.5, np.float32)
    assert judge(TWO, coin, ceilings={"log_loss": 0.7, "brier": 0.25}).passed
    assert judge(TWO, coin, ceilings={"log_loss": 0.6}).reasons == (
        "Log loss is 0.6931, above the ceiling of 0.6 (gate.ceilings.log_loss).",
    )


@pytest.mark.parametrize("floor", [{"min_accuracy": 0}, {"floors": {"f1": 0}}])
def test_any_floor_replaces_the_default(floor):
    assert judge(TWO, always(0, TWO), "b", **floor).passed


def test_each_missed_floor_is_a_reason():
    result = judge(TWO, always(0, TWO), "b", min_accuracy=0.95, floors={"f1": 0.6, "auc": 0.7})
    assert result.reasons == (
        "F1 is 0.0000, below the floor of 0.6 (gate.floors.f1).",
        "AUC is 0.5000, below the floor of 0.7 (gate.floors.auc).",
    )


def test_a_narrow_miss_shows_enough_digits():
    (floor,) = verdict.check_limits(Gate(min_accuracy=0.85), {"accuracy": 0.849996})
    assert "0.849996, below the floor of 0.85" in floor.sentence


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "auc"}, "gate.metric: AUC .* only one class"),
        ({"floors": {"f1": 0.5}}, 'gate.floors.f1: F1 .* positive class, "b"'),
        ({"slices": [{"by": "x", "floors": {"top5": 1}}]}, "gate.slices: Top-5"),
    ],
)
def test_a_rule_on_an_undefined_metric_is_bad_input(settings, message):
    with pytest.raises(InputError, match=message):
        verdict.require_decidable(Gate(**settings), ClassLabels.of({"a": 9}, "b", "ab"))


def slice_table(count, size=50):
    parts = [
        Slice(
            values=(str(i),),
            size=size,
            metrics={"accuracy": 0.5 - i / 100, "brier": i / 100},
            interval=(0, 1),
        )
        for i in range(count)
    ]
    return SliceTable(columns=("shop",), slices=parts, min_size=30)


def test_many_weak_slices_make_a_short_list_with_the_worst_first():
    checks, _ = verdict.check_slices(Slicing(by="shop", min_accuracy=0.6), slice_table(20))
    reasons = verdict.reasons(checks)
    assert len(checks) == 20 and len(reasons) == 6
    assert 'shop is "19" (50 examples) is 0.3100' in reasons[0] and "15 more" in reasons[-1]


def test_the_slices_over_a_ceiling_come_worst_first():
    checks, _ = verdict.check_slices(Slicing(by="shop", ceilings={"brier": 0.17}), slice_table(20))
    assert [(check.value, check.passed) for check in checks] == [(0.19, False), (0.18, False)]


def test_a_slice_floor_that_checks_nothing_says_so():
    checks, (small,) = verdict.check_slices(Slicing(by="shop", min_accuracy=1), slice_table(3, 29))
    assert not checks and 'No slice by "shop" has 30' in small
    checks, (lacking,) = verdict.check_slices(Slicing(by="shop", floors={"auc": 1}), slice_table(3))
    assert not checks and "not defined on 3 of 3 slices" in lacking


@pytest.mark.parametrize(
    "slicing",
    [
        [],
        ["a", "b", "c"],
        ["a", "a"],
        {"by": "a", "buckets": {"b": [1]}},
        {"by": "a", "buckets": {"a": [2, 1]}},
    ],
)
def test_a_slicing_that_makes_no_sense_is_refused(slicing):
    with pytest.raises(pydantic.ValidationError):
        Gate(slices=[slicing])
