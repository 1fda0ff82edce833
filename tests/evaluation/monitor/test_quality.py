"""Measured and estimated quality, on models that are only a column of probabilities."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from tests.evaluation.gate.simulated import answers, classes_of
from tidegate.config import Gate
from tidegate.evaluation.monitor import quality
from tidegate.evaluation.monitor.quality import Quality
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Reference
from tidegate.targets import TARGETS
from tidegate.targets.classification.answers import Scores

NAMES = ("no", "yes")
TARGET = TARGETS["classification"]


def marked(actual, table, names=NAMES):
    labels = classes_of(actual, names, "yes" if names == NAMES else None)
    return answers(labels, actual, table), labels


def sample(rows, random, spread=2.0, skill=1.0):
    """The model is twice as sure as it should be."""
    logits = random.normal(0, spread, rows)
    said = expit(2 * logits).astype(np.float32)
    actual = (random.random(rows) < expit(skill * logits)).astype(int)
    return actual, np.column_stack([1 - said, said])


def released(actual, table, names=NAMES):
    given, labels = marked(actual, table, names)
    found, curve = Quality.measured(given, labels), labels.calibration(given)
    return Reference(metrics=found.values, intervals=found.intervals, calibration=curve)


def estimate(table, release, random, names=NAMES):
    manifest = Manifest(kind="table", classes=names, tensors={})
    again = table.repeat(5, axis=0)
    scores, labels = Scores(again.argmax(axis=1), again), TARGET.sampling_labels(manifest, 1)
    drawn = labels.mark(scores, TARGET.sample_labels(scores, manifest, release, random), manifest)
    return Quality.estimated(drawn, labels, len(table), TARGET.estimated)


def test_the_estimate_follows_a_harder_mix_although_the_model_is_overconfident():
    random = np.random.default_rng(0)
    release = released(*sample(20_000, random))
    actual, table = sample(20_000, random, spread=0.8)
    found, accuracy = estimate(table, release, random), np.mean(table.argmax(axis=1) == actual)
    assert release.metrics["accuracy"] - accuracy > 0.1
    assert table.max(axis=1).mean() - accuracy > 0.08
    assert found.values["accuracy"] == pytest.approx(accuracy, abs=0.012)
    assert found.values["auc"] == pytest.approx(roc_auc_score(actual, table[:, 1]), abs=0.012)


def test_of_many_classes_it_follows_roughly_since_only_the_confidence_is_calibrated():
    random, names = np.random.default_rng(1), tuple("abcde")

    def drawn(spread):
        logits = random.normal(0, spread, (20_000, 5))
        actual = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        return actual, softmax(2 * logits, axis=1).astype(np.float32)

    release, (actual, table) = released(*drawn(2), names), drawn(1.4)
    accuracy = np.mean(table.argmax(axis=1) == actual)
    assert release.metrics["accuracy"] - accuracy > 0.08
    found = estimate(table, release, random, names)
    assert found.values["accuracy"] == pytest.approx(accuracy, abs=0.03)


def test_the_estimates_interval_holds_the_truth_about_19_times_in_20():
    random, inside = np.random.default_rng(2), 0
    for _ in range(200):
        release, (actual, table) = released(*sample(500, random)), sample(500, random, 1.5)
        low, high = estimate(table, release, random).widened_intervals(release)["accuracy"]
        inside += low <= np.mean(table.argmax(axis=1) == actual) <= high
    assert 176 <= inside <= 198


@pytest.mark.parametrize(("skill", "least", "most"), [(1.0, 0, 8), (0.4, 290, 300)])
def test_chance_is_rarely_taken_for_a_loss_and_a_loss_rarely_for_chance(skill, least, most):
    random, alarms = np.random.default_rng(3), 0
    for _ in range(300):
        then = Quality.measured(*marked(*sample(800, random)))
        release = Reference(metrics=then.values, intervals=then.intervals)
        now = Quality.measured(*marked(*sample(800, random, skill=skill)))
        checks = quality.against_release(Gate(), now, release, ["accuracy", "auc"])
        alarms += not all(check.passed for check in checks)
    assert least <= alarms <= most


def test_where_less_is_better_the_allowance_is_a_share():
    release = Reference(metrics={"rmse": 1000}, intervals={"rmse": (999, 1001)})

    def passed(rmse):
        now = Quality({"rmse": rmse}, {"rmse": (rmse - 1, rmse + 1)}, rows=10**6)
        return next(quality.against_release(Gate(max_regression=0.05), now, release, ["rmse"]))

    assert [passed(rmse).passed for rmse in (900, 1049, 1051)] == [True, True, False]


def test_on_few_rows_only_a_clear_miss_of_a_floor_counts():
    def verdicts(rows, interval):
        found = Quality({"accuracy": 0.75}, {"accuracy": interval}, rows)
        return [check.passed for check in quality.against_limits(Gate(min_accuracy=0.8), found)]

    assert verdicts(40, (0.6, 0.86)) == []
    assert verdicts(40, (0.7, 0.79)) == verdicts(150, (0.67, 0.81)) == [False]
