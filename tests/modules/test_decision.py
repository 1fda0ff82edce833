"""The Decider, on the Trainer's real exports."""

import dataclasses
import json
import shutil
from collections import Counter
from contextlib import closing

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pydantic
import pytest
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from scipy import special
from sklearn.metrics import f1_score, precision_recall_curve

from tests.evaluation.gate import exports
from tests.modules.learners.made import table_task, with_model
from tidegate.config import Config, Gate, Train
from tidegate.config.decision import Decision
from tidegate.errors import InputError
from tidegate.evaluation.explain.reasons import Explainer
from tidegate.evaluation.monitor import measuring
from tidegate.modules import decision, trainer
from tidegate.modules.devices import Devices
from tidegate.modules.fitting import Fitting
from tidegate.pipeline.serve.version import LoadedVersion
from tidegate.records.explanation import Background
from tidegate.records.monitoring import Labelled, Reference
from tidegate.records.training import MEASURED_FOLDER, REFIT_FOLDER
from tidegate.releases import smoke_test
from tidegate.scoring import Scorer
from tidegate.targets import target_of
from tidegate.targets.answers import Ranking
from tidegate.targets.classification.rule import Rule

COSTS = {"false_positive": 600, "false_negative": "0.75 * credit"}
FEATURES = {"x": "number", "credit": "number", "debt": "number"}


def table(seed, rows):
    random = np.random.default_rng(seed)
    x, credit = random.normal(size=rows), np.round(random.lognormal(8, 1, rows))
    is_bad = random.random(rows) < special.expit(1.5 * x - 2)
    debt = np.where(np.arange(rows) == 3, np.nan, credit)
    numbers = {"x": x, "credit": credit, "debt": debt}
    return {n: np.float32(v) for n, v in numbers.items()} | {"y": np.where(is_bad, "bad", "good")}


VALIDATION, UNSEEN = table(1, 500), table(2, 2000)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decision")
    made = table_task(folder, table(0, 1500), FEATURES, validation=VALIDATION, eval=UNSEEN)
    dataset = made.dataset.model_copy(update={"positive": "bad"})
    dataset.save(made.examples)
    return dataclasses.replace(made, dataset=dataset)


def fitted(task, folder, **train):
    task = dataclasses.replace(task, train=Train(**train))
    fitting = Fitting(task, Devices(), str(folder / "work"), str(folder / "run"))
    trainer.train(fitting, str(folder / "model" / MEASURED_FOLDER))
    return folder / "model"


@pytest.fixture(scope="module")
def trees(task, tmp_path_factory):
    few = with_model(task, name="trees", effort="quick")
    return fitted(few, tmp_path_factory.mktemp("trees"), refit=True)


@pytest.fixture(scope="module")
def undertrained(task, tmp_path_factory):
    return fitted(with_model(task, name="linear"), tmp_path_factory.mktemp("linear"), max_steps=3)


def decided(task, model, folder, costs=None, **train):
    shutil.copytree(model, folder / "model")
    return decision.decide(task.examples, str(folder / "model"), Decision(train=train, costs=costs))


def scored(model, rows=UNSEEN, export=MEASURED_FOLDER):
    with closing(Scorer(str(model / export))) as scorer:
        return scorer.score(rows), scorer.manifest


def test_each_row_gets_its_least_expected_cost_and_the_metric_is_the_mean_loss(
    task, trees, tmp_path
):
    decided(task, trees, tmp_path, COSTS)
    for export in (REFIT_FOLDER, MEASURED_FOLDER):
        scores, manifest = scored(tmp_path / "model", export=export)
        chance = scored(trees, export=export)[0].probabilities[:, 0]
        declined = chance * 0.75 * UNSEEN["credit"] > (1 - chance) * 600
        np.testing.assert_array_equal(scores.probabilities[:, 0], chance)
        np.testing.assert_array_equal(scores.predicted == 0, declined)
    assert manifest.costs == COSTS and 0.2 < declined.mean() < 0.6

    is_bad, labels = (
        UNSEEN["y"] == "bad",
        target_of(manifest).labels_of(task.dataset, manifest, None),
    )

    def mean_loss(declined):
        return np.mean(600 * (declined & ~is_bad) + 0.75 * UNSEEN["credit"] * (~declined & is_bad))

    answers = labels.mark(scores, UNSEEN["y"].astype(bytes), manifest)
    assert labels.measure(answers)["cost"] == pytest.approx(mean_loss(declined))
    alike = min(mean_loss(np.full(len(is_bad), each)) for each in (True, False))
    assert labels.blind_guess("cost", answers)[0] == pytest.approx(alike)
    plain = labels.mark(*scored(trees)[:1], UNSEEN["y"].astype(bytes), manifest)
    assert "cost" not in labels.measure(plain)
    cost = labels.measure(plain.with_costs_of(answers))["cost"]
    assert cost == pytest.approx(mean_loss(chance >= 0.5))


def test_every_signature_decides_and_says_where_a_cost_is_unknown(task, trees, tmp_path):
    decided(task, trees, tmp_path, COSTS)
    export = str(tmp_path / "model" / MEASURED_FOLDER)
    assert smoke_test.check(export)["label"] in ("bad", "good")
    sent = {"x": ["0"] * 4, "credit": ["10", "1e6", "", "-5"], "debt": [""] * 4}
    found = tf.saved_model.load(export).signatures["text"](
        **{n: tf.constant(v) for n, v in sent.items()}
    )
    assert found["label"].numpy()[:2].tolist() == [b"good", b"bad"]
    assert found["costs_known"].numpy().tolist() == [True, True, False, False]
    usual = 0.75 * table(0, 1500)["credit"].mean()
    assert found["costs"].numpy()[:, 1] == pytest.approx([7.5, 7.5e5, usual, usual], rel=0.02)
    request = json.dumps({"signature_name": "text", "inputs": sent}).encode()
    over_http = json.loads(LoadedVersion(1, export).predict(request))["outputs"]
    assert json.dumps(over_http["costs_known"]) == "[true, true, false, false]"
    assert over_http["costs"][0] == [600, 7.5]


@pytest.mark.parametrize(
    ("cost", "message"),
    [("debt", "in 3 rows of 4,000, such as one where debt is missing"), ("x", "where x is -")],
)
def test_a_cost_that_is_missing_or_negative_in_a_row_is_refused_before_training(
    task, cost, message
):
    with pytest.raises(InputError, match=rf"costs\.false_negative: .*{message}"):
        decision.require_decidable(task.examples, Decision(costs=COSTS | {"false_negative": cost}))


def test_the_amount_is_a_reason_where_it_decides_and_a_row_without_one_is_refused(
    task, trees, tmp_path
):
    decided(task, trees, tmp_path, COSTS)
    export = str(tmp_path / "model" / MEASURED_FOLDER)
    Background(columns={name: UNSEEN[name][4:20].tolist() for name in FEATURES}).save(export)
    rows = {
        "x": np.float32([-1, 0]),
        "credit": np.float32([1e6, np.nan]),
        "debt": np.float32([9, 9]),
    }
    with closing(Scorer(export)) as model:
        scores, manifest = model.score(rows), model.manifest
        found = pa.table(Explainer(model).columns(rows, scores, 3)).to_pylist()[0]
    assert manifest.classes[scores.predicted[0]] == "bad" and scores.probabilities[0, 0] < 0.1
    assert (found["reason_1"], float(found["value_1"])) == ("credit", 1e6)
    total = found["baseline"] + sum(found[f"effect_{n}"] for n in (1, 2, 3))
    assert total == pytest.approx(scores.probabilities[0, 0], abs=1e-5)
    with pytest.raises(InputError, match=r'row "b" cannot be decided, since its cost, 0\.75'):
        target_of(manifest).refuse_undecided(scores, manifest, pa.array(["a", "b"]))


def test_a_network_is_calibrated_before_costs_decide(task, undertrained, tmp_path):
    record = decided(task, undertrained, tmp_path, {"false_positive": 1, "false_negative": 4})
    (before, _), (after, manifest) = scored(undertrained), scored(tmp_path / "model")
    share = np.mean(UNSEEN["y"] == "bad")
    assert "Platt" in record.summary and manifest.threshold == 0.2
    assert abs(after.probabilities[:, 0].mean() - share) < 0.03
    assert abs(before.probabilities[:, 0].mean() - share) > 0.1
    np.testing.assert_array_equal(after.predicted == 0, after.probabilities[:, 0] > 0.2)


def test_probabilities_that_are_true_are_left_alone():
    random = np.random.default_rng(0)
    chances = random.random(5000)
    outcomes = random.random(5000) < chances
    assert decision.fit_platt(Ranking(chances, outcomes)) == ()
    distorted = special.expit(2 * special.logit(chances) + 1)
    assert decision.fit_platt(Ranking(distorted, outcomes)) == pytest.approx((0.5, -0.5), abs=0.1)


def test_class_weights_move_the_label_and_not_the_probabilities(task, trees, tmp_path):
    decided(task, trees, tmp_path, class_weights={"bad": 3})
    (before, _), (after, _) = scored(trees), scored(tmp_path / "model")
    np.testing.assert_array_equal(after.probabilities, before.probabilities)
    np.testing.assert_array_equal(after.predicted == 0, after.probabilities[:, 0] >= 0.25)


def test_class_weights_that_a_threshold_overrules_are_told(task, trees, tmp_path):
    (warning,) = decided(task, trees, tmp_path, class_weights="balanced", threshold=0.3).warnings
    assert "class_weights do nothing, since each row is decided by train.threshold" in warning


def test_monitor_says_how_many_rows_it_prices_at_the_mean(task, trees, tmp_path):
    decided(task, trees, tmp_path, COSTS)
    credit = np.concatenate([[np.nan, -5], UNSEEN["credit"][2:]])
    examples = exports.table(tmp_path / "input", UNSEEN | {"credit": credit}, FEATURES, label="y")
    Labelled(counts=Counter(UNSEEN["y"].tolist())).save(examples)
    found = measuring.measure(
        examples,
        str(tmp_path / "model" / MEASURED_FOLDER),
        Reference(metrics={}),
        Gate(),
        str(tmp_path),
        lambda: beam.Pipeline(options=PipelineOptions(exports.BEAM_ARGS)),
    )
    assert "0.75 * credit is negative or missing in 2 rows of 2,000" in found.warnings[0]


def test_a_blend_takes_its_threshold_from_its_folds(task, trees, tmp_path):
    assert not decided(task, trees, tmp_path, threshold={"min_recall": 0.8}).warnings
    scores, manifest = scored(tmp_path / "model")
    is_selected = scores.predicted == 0
    np.testing.assert_array_equal(is_selected, scores.probabilities[:, 0] >= manifest.threshold)
    assert 0.76 < is_selected[UNSEEN["y"] == "bad"].mean() < 0.88


def test_a_network_takes_the_best_f1_of_the_validation_split(task, undertrained, tmp_path):
    decided(task, undertrained, tmp_path, threshold="auto")
    scores, is_bad = scored(tmp_path / "model", VALIDATION)[0], VALIDATION["y"] == "bad"
    precision, recall, _ = precision_recall_curve(is_bad, scores.probabilities[:, 0])
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert f1_score(is_bad, scores.predicted == 0) == pytest.approx(best)


def test_a_goal_out_of_reach_is_told():
    rule = Rule(0, threshold=Train(threshold={"min_precision": 0.9}).threshold)
    ranking = Ranking(np.repeat(np.float32([0.2, 0.8]), 40), np.arange(80) >= 60)
    (warning,) = rule.warnings(rule.choose_threshold(*ranking), *ranking)
    assert "precision of 0.9" in warning and "with 0.500" in warning


def config(**settings):
    data = {"train": "rows.csv", "label": "y", **settings.pop("data", {})}
    features = settings.pop("features", {"x": "number", "town": "category"})
    return Config(name="job", data=data, features=features, **settings)


def test_only_a_setting_that_steers_training_reaches_the_trainer():
    plain = trainer.settings(config())
    for changed in ({"costs": COSTS}, {"train": {"threshold": 0.2, "class_weights": "balanced"}}):
        assert trainer.settings(config(**changed)) == plain and config(**changed).decision
    assert config().decision is None
    assert config(train={"threshold": 0.2, "monitor": "f1"}).for_fitting.threshold == 0.2
    assert [column.name for column in config(costs=COSTS).columns] == ["x", "town", "credit"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"costs": COSTS | {"false_positive": "-600"}}, "-600 is no cost"),
        ({"costs": COSTS | {"false_positive": "1 / 0"}}, "is no cost"),
        ({"costs": COSTS | {"false_positive": None}}, "give a number"),
        ({"costs": COSTS | {"false_positive": "5 $"}}, "not arithmetic"),
        ({"costs": {"false_positive": 600}}, "give false_negative too"),
        ({"costs": dict.fromkeys(COSTS, 0)}, "both are 0"),
        ({"costs": COSTS | {"false_positive": "y"}}, "is data.label"),
        ({"costs": COSTS | {"false_positive": "2 * town"}}, "one type"),
        ({"costs": COSTS, "train": {"threshold": 0.3}}, "would both decide"),
        ({"costs": COSTS, "train": {"monitor": "cost"}}, "only after training"),
        ({"train": {"monitor": "mase"}}, "only after training"),
        ({"costs": COSTS, "data": {"task": "regression"}}, "are for classes"),
        ({"gate": {"ceilings": {"cost": 5}}}, "there are no `costs`"),
        ({"train": {"threshold": {}}}, "either min_precision or min_recall"),
        ({"train": {"threshold": {"min_precision": 0.7, "min_recall": 0.7}}}, "either min_pre"),
        ({"train": {"threshold": 0.3}, "data": {"task": "regression"}}, "is for classes"),
        ({"train": {"class_weights": "balanced"}, "data": {"task": "regression"}}, "is for class"),
    ],
)
def test_settings_that_cannot_decide_are_refused(settings, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        config(**settings)


def test_a_cost_may_read_a_column_whose_type_is_left_to_the_data():
    features = {"own": {"function": "own.py:own", "columns": ["credit"]}}
    assert config(costs=COSTS, features=features).costs.columns == {"credit": "number"}
    features["own"]["columns"] = {"credit": "category"}
    with pytest.raises(pydantic.ValidationError, match="one type"):
        config(costs=COSTS, features=features)


def test_costs_read_categories_and_dates_as_a_client_spells_them(tmp_path):
    rows = table(0, 300) | {"plan": ["gold", "basic"] * 150, "due": ["2024-01-11"] * 300}
    features = FEATURES | {"plan": "category", "due": "date"}
    task = table_task(tmp_path, rows, features, name="trees", trees={"rounds": 2})
    task.dataset = task.dataset.model_copy(update={"positive": "bad"})
    task.dataset.save(task.examples)
    costs = dict(
        zip(COSTS, ['1 + 9 * (plan == "gold")', 'days_between("2024-01-01", due)'], strict=True)
    )
    decided(task, fitted(task, tmp_path / "fitted"), tmp_path, costs)
    sent = {"plan": [" gold", "basic"], "due": ["2024-01-04", "2024-02-01"]}
    sent = {name: rows[name][:2] for name in FEATURES} | {
        n: np.array(v, object) for n, v in sent.items()
    }
    assert scored(tmp_path / "model", sent)[0].costs.tolist() == [[10, 3], [1, 31]]
