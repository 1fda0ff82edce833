"""The status of a model that is only a column of probabilities, in a job whose weeks differ."""

import dataclasses
import datetime
from collections import Counter

import numpy as np
import pytest
from scipy.special import expit, softmax

from tidegate.config import Drift, Gate
from tidegate.evaluation.monitor import measuring, status
from tidegate.evaluation.monitor.quality import Quality
from tidegate.records.dataset import NO_CLASS, Dataset, Spread
from tidegate.records.findings import Findings
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets import target_of
from tidegate.targets.classification.answers import Scores
from tidegate.targets.regression.metrics import Scores as Numbers

ROWS = 3000
CLASSIFIER = Manifest(kind="table", classes=("no", "yes"), positive="yes", tensors={})
REGRESSOR = Manifest(kind="table", task="regression", classes=(), tensors={})


def week(manifest, random, change=lambda labels, random: labels, swing=0.15, offset=0.0):
    """Each week has a level and a strength of its own, of which the model knows nothing."""
    signal, (level, strength) = random.normal(size=ROWS), random.normal(0, swing, 2)
    truth = signal * (1 + strength) + level + offset
    if manifest is REGRESSOR:
        actual = change(10 + truth + random.normal(size=ROWS), random)
        scores, counts = Numbers(10 + signal, 8 + signal, 12 + signal), {NO_CLASS: ROWS}
    else:
        names = change(np.where(random.random(ROWS) < expit(truth - 1), "yes", "no"), random)
        said, counts = expit(signal - 1).astype(np.float32), Counter(names.tolist())
        actual = np.char.encode(names).astype(object)
        scores = Scores((said > 0.5).astype(np.intp), np.column_stack([1 - said, said]))
    spread = Spread.of(signal + 10)
    dataset = Dataset(kind="table", label="y", columns=(), counts={"eval": counts}, spread=spread)
    labels = target_of(manifest).monitored_labels(dataset, manifest)
    return labels.mark(scores, actual, manifest), labels


def released(manifest, record, **more):
    """`record` is "backtest", "undated" or "older"."""
    random = np.random.default_rng(0)
    weeks = [week(manifest, random, **more) for _ in range(10)]
    found, (answers, labels) = [Quality.measured(*each) for each in weeks], weeks[-1]
    release = Reference(
        metrics=found[-1].values,
        intervals=found[-1].intervals,
        predictions=labels.histogram(answers),
        calibration=labels.calibration(answers),
        levels={} if record == "older" else found[-1].period.levels,
    )
    dated = {"last": datetime.datetime(2024, 1, 1)}
    periods = [each.period.model_copy(update=dated) for each in found if record == "backtest"]
    return status.Version(manifest, release, periods, {})


def judged(version, answers, labels, metric=None):
    measures = dataclasses.replace(
        measuring.Measures(ROWS, ROWS, Quality.measured(answers, labels)),
        released_errors=measuring.released_errors(labels, answers, version.release),
    )
    gate = (Gate(metric=metric) if metric else Gate()).for_task(version.manifest.task)
    return status.decide(gate, Drift(), version, measures, Findings())


def alarms(version, metric=None, **more):
    random = np.random.default_rng(1)
    each = (judged(version, *week(version.manifest, random, **more), metric) for _ in range(40))
    return sum(result.status != "healthy" for result in each)


@pytest.mark.parametrize(("manifest", "metric"), [(CLASSIFIER, "f1"), (REGRESSOR, "mae")])
def test_weeks_that_differ_as_usual_are_healthy_where_sampling_noise_would_object(manifest, metric):
    assert alarms(released(manifest, "backtest", swing=0.3), metric, swing=0.3) <= 4
    assert alarms(released(manifest, "undated", swing=0.3), metric, swing=0.3) >= 8


@pytest.mark.parametrize(
    ("manifest", "record"),
    [(CLASSIFIER, "undated"), (CLASSIFIER, "older"), (REGRESSOR, "undated")],
)
def test_a_model_is_held_to_the_calibration_that_it_was_released_with(manifest, record):
    steady = {"swing": 0, "offset": 0.7}
    assert alarms(released(manifest, record, **steady), **steady) <= 2


def late(labels, random):
    if labels.dtype == float:
        return labels - 1.5
    return np.where(random.random(ROWS) < 0.7, "no", labels)


@pytest.mark.parametrize("record", ["backtest", "undated", "older"])
@pytest.mark.parametrize("manifest", [CLASSIFIER, REGRESSOR])
def test_a_label_that_has_sunk_is_degraded_although_the_ranking_holds(manifest, record):
    answers, labels = week(manifest, np.random.default_rng(2), late)
    result = judged(released(manifest, record), answers, labels)
    assert result.status == "degraded" and "Labels may be late" in " ".join(result.reasons)
    (level,) = result.figures.calibration.values()
    assert level.expected - 0.15 > level.actual == pytest.approx(answers.actual.mean())


@pytest.mark.parametrize("manifest", [CLASSIFIER, REGRESSOR])
def test_shuffled_labels_are_degraded_although_calibration_holds(manifest):
    shuffled = week(manifest, np.random.default_rng(3), lambda y, random: random.permutation(y))
    result = judged(released(manifest, "backtest"), *shuffled)
    assert "AUC" in result.reasons[0] and "model expected" in " ".join(result.passed)
    assert result.status == "degraded" and 0.55 < result.figures.limits["auc"] < 0.8


@pytest.mark.parametrize("record", ["backtest", "undated", "older"])
@pytest.mark.parametrize("names", [["no"], ["yes"], ["N", "Y"]])
def test_labels_of_one_class_or_of_none_that_the_model_knows_are_degraded(names, record):
    rows = week(CLASSIFIER, np.random.default_rng(4), lambda _, random: random.choice(names, ROWS))
    assert judged(released(CLASSIFIER, record), *rows, "auc").status == "degraded"


def test_a_version_with_costs_is_held_to_them_whatever_the_gates_metric():
    version = released(CLASSIFIER, "backtest", swing=0)
    answers, labels = week(CLASSIFIER, np.random.default_rng(1), swing=0)
    usual, dearer = (dataclasses.replace(answers, stakes=np.full(ROWS, n)) for n in (100.0, 150.0))
    then = Quality.measured(usual, labels)
    version = version._replace(
        manifest=CLASSIFIER.model_copy(update={"costs": {"false_positive": "amount"}}),
        release=version.release.model_copy(
            update={"metrics": then.values, "intervals": then.intervals}
        ),
    )
    assert judged(version, usual, labels).status == "healthy"
    (reason,) = judged(version, dearer, labels).reasons
    assert reason.startswith(f"Cost is {150 * np.mean(~answers.correct):.3f}, against")


@pytest.mark.parametrize(
    ("threshold", "metric", "expected"),
    [(0.3, "log_loss", "healthy"), (0.3, "accuracy", "degraded"), (None, "log_loss", "degraded")],
)
def test_a_threshold_may_cost_accuracy_unless_that_is_the_gates_metric(threshold, metric, expected):
    version = released(CLASSIFIER, "undated", swing=0)
    then = version.release.metrics | {"accuracy": 0.8}
    version = version._replace(
        manifest=CLASSIFIER.model_copy(update={"threshold": threshold}),
        release=version.release.model_copy(
            update={"metrics": then, "intervals": {"accuracy": (0.79, 0.81)}}
        ),
    )
    rows = week(CLASSIFIER, np.random.default_rng(1), swing=0)
    assert judged(version, *rows, metric).status == expected


@pytest.mark.parametrize(("harder", "expected"), [(1, "healthy"), (0.5, "degraded")])
def test_a_diffident_model_of_many_classes_is_judged_by_its_estimated_accuracy(harder, expected):
    names, random = tuple("abcdefgh"), np.random.default_rng(0)
    manifest = Manifest(kind="table", classes=names, tensors={})
    target, truth = target_of(manifest), random.normal(0, 4, (ROWS, len(names)))
    labels, gate = target.sampling_labels(manifest, ROWS), Gate(metric="log_loss")
    scores, later = (Scores(truth.argmax(1), softmax(truth / 3 * n, 1)) for n in (1, harder))
    actual = np.char.encode(names).astype(object)[
        (truth + random.gumbel(size=truth.shape)).argmax(1)
    ]
    then = Quality.measured(answers := labels.mark(scores, actual, manifest), labels)
    curve = labels.calibration(answers)
    release = Reference(metrics=then.values, intervals=then.intervals, calibration=curve)

    drawn = labels.mark(later, target.sample_labels(later, manifest, release, random), manifest)
    estimated = Quality.estimated(drawn, labels, ROWS, ["accuracy", "auc", "log_loss"])
    assert estimated.values["log_loss"] > then.intervals["log_loss"][1]
    measures = measuring.Measures(ROWS, 0, estimated=estimated)
    version = status.Version(manifest, release, [], {})
    assert status.decide(gate, Drift(), version, measures, Findings()).status == expected


def answers_status(measured, served):
    """The status of unlabelled rows, of which only the answers are known."""
    then = Histogram.by_tenths(measured)
    version = status.Version(REGRESSOR, Reference(metrics={}, predictions=then), [], {})
    measures = measuring.Measures(ROWS, 0, predictions=Histogram.of(served, then.edges))
    gate = Gate().for_task("regression")
    return status.decide(gate, Drift(), version, measures, Findings()).status


def logits(shape, random, shift=0.0):
    noise = random.normal(size=ROWS) + shift
    return {
        "spread": noise - 1,
        "mostly small": np.where(noise > 1.2, 1, -4.5) + random.normal(0, 0.4, ROWS),
        "two clusters": np.where(noise > 0, 8, -8) + random.normal(0, 0.5, ROWS),
        "four values": np.floor(noise).clip(-2, 1),
    }[shape]


@pytest.mark.parametrize(
    ("shape", "sharper"),
    [("spread", 1.05), ("mostly small", 1.15), ("two clusters", 1.3), ("four values", 1.05)],
)
def test_a_refits_sharper_answers_are_no_drift_but_other_rows_are(shape, sharper):
    random = np.random.default_rng(0)
    measured = expit(logits(shape, random))
    assert answers_status(measured, expit(sharper * logits(shape, random) - 0.01)) == "healthy"
    assert answers_status(measured, expit(logits(shape, random, shift=0.7))) == "drifted"
