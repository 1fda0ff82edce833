"""The gate on real exports."""

import base64
import io
import os
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from PIL import Image
from sklearn import metrics
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx.components.util import model_utils
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.types import standard_artifacts

from tests.components.regions import COLUMNS, GOOD, NO_YES, REGION, WORSE, YES, X
from tests.evaluation.gate.exports import BEAM_ARGS, export, gate, images, table, yes_if
from tidegate import files
from tidegate.checks.label_faults import answer_sample
from tidegate.components.evaluator import Evaluator
from tidegate.errors import InputError
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.history import MadeTable
from tidegate.records.manifest import STATISTICS_FILE, Manifest


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    types = {"x": "number", "sign": "number"}
    return table(tmp_path_factory.mktemp("examples"), COLUMNS, types, positive="yes")


def test_a_first_model_is_measured_on_every_example(examples, good, tmp_path):
    result = gate(examples, good, tmp_path)

    assert result.passed and result.served is None and result.size == len(X)
    assert result.metrics["accuracy"] == GOOD
    assert result.metrics["auc"] == pytest.approx(metrics.roc_auc_score(YES, X))
    assert result.metrics["f1"] == pytest.approx(metrics.f1_score(YES, X > 0))
    assert result.confusion.counts == tuple(map(tuple, metrics.confusion_matrix(YES, X > 0)))
    assert Evaluation.load(str(tmp_path)) == result
    assert not (tmp_path / "Score").exists()
    wrong = X[(X > 0) != YES]
    surest = wrong[np.argsort(-abs(wrong))][: len(result.mistakes)]
    assert [np.float32(mistake.values["x"]) for mistake in result.mistakes] == list(surest)


def test_a_worse_model_that_clears_the_floor_is_refused(examples, good, worse, tmp_path):
    result = gate(examples, worse, tmp_path, served=good, min_accuracy=0.7, metric="accuracy")

    assert [(check.kind, check.passed) for check in result.checks] == [
        ("floor", True),
        ("comparison", False),
    ]
    (reason,) = result.reasons
    assert f"{WORSE:.4f}" in reason and f"{GOOD:.4f}" in reason
    assert result.difference.interval[0] < WORSE - GOOD < result.difference.interval[1] < 0


def test_a_better_model_passes(examples, good, worse, tmp_path):
    result = gate(examples, good, tmp_path, served=worse)
    assert result.passed and result.served["accuracy"] == WORSE
    assert result.compared == len(X) and "kept no record of its rows" in result.warnings[0]


def test_mistakes_name_the_entity_of_a_made_row(good, tmp_path):
    made = MadeTable(rows=len(X), columns=("x",), about=("region",))
    result = gate(table(tmp_path / "examples", COLUMNS, {"x": "number"}, made=made), good, tmp_path)
    assert list(result.mistakes[0].values) == ["region", "x"]
    assert {mistake.values["region"] for mistake in result.mistakes} == {"north"}


def test_a_sample_is_bounded_and_spread_over_the_shards(examples, good):
    classes, found = answer_sample(good, examples, ["train", "eval"], most=30)
    rows = np.r_[:10, 200:220]  # The second of three shards is empty.
    assert list(found) == ["eval"] and classes.names == NO_YES
    assert found["eval"].actual.tolist() == YES[rows].tolist()
    assert found["eval"].predicted.tolist() == (X[rows] > 0).tolist()


def test_decisions_are_judged_whatever_the_metric(examples, good, worse, tmp_path):
    # The two rank the examples alike and differ only in where they cut.
    (reason,) = gate(examples, worse, tmp_path, served=good, metric="auc").reasons
    assert reason.startswith(f"Its decisions are far worse: Accuracy is {WORSE:.4f}")


def test_the_baseline_is_any_column_of_the_eval_data(examples, good, tmp_path):
    (reason,) = gate(examples, good, tmp_path, baseline="Oracle").reasons
    assert 'no better than the 1.0000 of the answers in "Oracle"' in reason
    assert gate(examples, good, tmp_path, baseline="sign").passed  # As probabilities, too sure.


@pytest.mark.parametrize(
    ("slicing", "passes"),
    [
        ("region", True),
        ({"by": "Region", "min_accuracy": 0.8}, False),
        ({"by": "region", "min_accuracy": 0.8, "min_size": 150}, True),
    ],
)
def test_a_weak_slice_refuses_only_under_a_floor(examples, good, tmp_path, slicing, passes):
    result = gate(examples, good, tmp_path, slices=[slicing])

    north = np.mean(((X > 0) == YES)[REGION == "north"])
    assert result.slices[0].slices[0].metrics["accuracy"] == north < 0.6
    assert result.passed == passes
    if not passes:
        (reason,) = result.reasons
        assert '"north"' in reason and f"{north:.4f}" in reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slices": ["regoin"]}, 'no column "regoin".*Did you mean "region"'),
        ({"slices": [{"by": "region", "buckets": {"region": [1]}}]}, '"region" has buckets'),
        ({"baseline": "orakle"}, 'gate.baseline: .* no column "orakle".*Did you mean "oracle"'),
        ({"baseline": "region"}, 'in "region", there is "north".*Give one of the classes'),
        ({"baseline": "answer"}, '"answer" is the label'),
        ({"metric": "top5"}, "gate.metric: Top-5 accuracy is not defined"),
    ],
)
def test_a_rule_that_cannot_be_applied_stops_the_run(examples, good, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        gate(examples, good, tmp_path, **settings)


def test_classes_are_matched_by_name_and_text_becomes_numbers(examples, good, tmp_path):
    def logits(raw):
        return tf.stack([raw["X as text"] * 3, raw["X as text"] * 0 - 99, raw["X as text"] * 0], 1)

    old = export(tmp_path / "old", {"X as text": "number"}, ("yes", "gone", "no"), logits)
    result = gate(examples, good, tmp_path, served=old)
    assert result.served == pytest.approx(result.metrics)


def with_categories(folder, column, values):
    statistics = statistics_pb2.DatasetFeatureStatisticsList()
    feature = statistics.datasets.add().features.add()
    feature.path.step.append(column)
    for value in values:
        feature.string_stats.rank_histogram.buckets.add(label=value)
    files.write(os.path.join(folder, STATISTICS_FILE), statistics.SerializeToString())


def test_a_number_becomes_a_category_only_in_the_spelling_the_model_knows(examples, good, tmp_path):
    def logits(raw):
        return yes_if(tf.where(tf.equal(raw["sign"], "1"), 1.0, -1.0))

    old = export(tmp_path / "old", {"sign": "category"}, NO_YES, logits)
    with_categories(old, "sign", ["0", "1"])
    assert gate(examples, good, tmp_path, served=old).served["accuracy"] == GOOD

    with_categories(old, "sign", ["00", "01"])
    (reason,) = gate(examples, good, tmp_path, served=old).reasons
    assert 'reads "sign" as a category' in reason


def reading(column, kind="number", classes=NO_YES, **more):
    def logits(raw):
        return yes_if(raw[column] if kind == "number" else tf.strings.to_number(raw[column]))

    return lambda folder, good: export(folder, {column: kind}, classes, logits, **more)


def damaged(name):
    def build(folder, good):
        shutil.copytree(good, folder)
        (folder / name).write_bytes(b"\x00garbage")
        return str(folder)

    return build


@pytest.mark.parametrize(
    ("build", "why"),
    [
        (reading("income"), 'it reads "income", for which the eval data has no values'),
        (reading("region"), 'it reads "region" as a number'),
        (reading("x", "date"), 'it reads "x" as a date'),
        (reading("answer", "category"), "which is now the label"),
        (reading("region", "category"), "could not correctly convert"),
        (reading("x", classes=("cat", "dog")), "it knows none of today's classes"),
        (
            lambda folder, _: export(
                folder, {"image": "category"}, NO_YES, lambda _: tf.zeros([1, 2]), "images"
            ),
            "it reads images, not a table",
        ),
        (damaged("saved_model.pb"), "it will not load"),
        (damaged(Manifest.FILE), "missing or damaged"),
    ],
)
def test_a_version_that_cannot_score_todays_data_refuses(examples, good, tmp_path, build, why):
    result = gate(examples, good, tmp_path, served=build(tmp_path / "old", good))

    (reason,) = result.reasons
    assert why in reason and "--skip-comparison" in reason
    assert result.metrics["accuracy"] == GOOD and result.served is None
    assert answer_sample(str(tmp_path / "old"), examples, ["eval"], 30) == (None, {})


def test_skipping_the_comparison_keeps_the_floors(examples, good, worse, tmp_path):
    released = gate(examples, worse, tmp_path, served=good, skip=True)
    assert released.passed and "not compared" in released.warnings[0]
    assert not gate(examples, worse, tmp_path, served=good, skip=True, min_accuracy=0.99).passed


def test_unknown_classes_are_wrong_and_nan_is_refused(good, tmp_path):
    columns = {"x": [1.0, -1.0, 1.0, None], "answer": ["yes", "no", "maybe", "yes"]}
    examples = table(tmp_path / "examples", columns, {"x": "number"})
    result = gate(examples, good, tmp_path, min_accuracy=0)

    assert result.metrics["accuracy"] == 0.5
    assert '1 of the eval examples ("maybe")' in result.warnings[0]
    (reason,) = result.reasons
    assert "not finite for 1 of 4" in reason


def test_images_come_in_small_batches_and_mistakes_have_thumbnails(tmp_path):
    def logits(raw):
        def grey(png):
            return tf.cast(tf.io.decode_png(png, 1)[0, 0, 0], tf.float32)

        with tf.control_dependencies([tf.debugging.assert_less_equal(tf.size(raw["image"]), 32)]):
            greys = tf.map_fn(grey, raw["image"], fn_output_signature=tf.float32)
        return -abs(greys[:, None] / 20 - tf.range(7.0))

    classes = tuple("abcdefg")
    model = export(tmp_path / "model", {"image": "category"}, classes, logits, "images")
    greys, labels = [20 * (i % 7) for i in range(70)], list(classes * 10)
    greys[0] = 120
    examples = images(tmp_path / "examples", greys, labels)
    result = gate(
        examples,
        model,
        tmp_path,
        model,
        slices=[{"by": "class", "min_size": 10, "min_accuracy": 1}],
    )

    assert result.metrics["accuracy"] == result.metrics["top5"] == 69 / 70
    assert [check.slice for check in result.checks if not check.passed] == [(("class", "a"),)]
    (mistake,) = result.mistakes
    assert (mistake.actual, mistake.predicted, mistake.values) == ("a", "g", {"file": "0.png"})
    thumbnail = Image.open(io.BytesIO(base64.b64decode(mistake.thumbnail))).convert("RGB")
    assert thumbnail.size == (224, 168) and thumbnail.getpixel((0, 0)) == (120, 120, 120)


def test_tfma_reads_the_results(examples, good, worse, tmp_path):
    slicing = {"by": ["region", "sign"], "min_accuracy": 0.7}
    result = gate(examples, worse, tmp_path, served=good, slices=[slicing], metric="accuracy")

    loaded = tfma.load_eval_result(str(tmp_path))
    overall = loaded.get_metrics_for_slice()
    assert overall["accuracy"]["doubleValue"] == WORSE
    assert overall["accuracy_diff"]["doubleValue"] == WORSE - GOOD
    west = loaded.get_metrics_for_slice((("region", "west"), ("sign", "1")))
    assert west["example_count"]["doubleValue"] == np.sum((REGION == "west") & (X > 0))
    baseline = tfma.load_eval_result(str(tmp_path), model_name="baseline")
    assert baseline.get_metrics_for_slice()["accuracy"]["doubleValue"] == GOOD

    validation = tfma.load_validation_result(str(tmp_path))
    failures = [f.message for s in validation.metric_validations_per_slice for f in s.failures]
    assert not validation.validation_ok and failures == list(result.reasons)


@pytest.mark.parametrize("in_service", [False, True])
def test_the_component_blesses_as_the_stock_one_does(examples, good, worse, tmp_path, in_service):
    def artifact(kind, uri):
        made = kind()
        made.uri = str(uri)
        return [made]

    inputs = {
        "examples": artifact(standard_artifacts.Examples, examples),
        "model": artifact(standard_artifacts.Model, os.path.dirname(worse)),
        "baseline": artifact(standard_artifacts.Model, good if in_service else tmp_path),
    }
    outputs = {
        "evaluation": artifact(standard_artifacts.ModelEvaluation, tmp_path / "evaluation"),
        "blessing": artifact(standard_artifacts.ModelBlessing, tmp_path / "blessing"),
    }
    context = BaseBeamExecutor.Context(beam_pipeline_args=BEAM_ARGS)
    executor = Evaluator.EXECUTOR_SPEC.executor_class(context)
    executor.Do(inputs, outputs, {"gate": '{"metric": "accuracy"}', "request": "{}"})

    assert model_utils.is_model_blessed(outputs["blessing"][0]) != in_service
    marks = [path.name for path in (tmp_path / "blessing").glob("*BLESSED")]
    assert marks == ["NOT_BLESSED" if in_service else "BLESSED"]
    assert Standing.load(str(tmp_path / "blessing")).metrics["accuracy"] == WORSE
    assert tfma.load_validation_result(str(tmp_path / "evaluation")).validation_ok != in_service
