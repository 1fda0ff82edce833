"""The gate on real exports. `x` decides the answer, except in the north, where it is luck."""

import base64
import collections
import datetime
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

from tests.evaluation.gate.exports import BEAM_ARGS, export, gate, images, table, yes_if
from tidegate import files
from tidegate.checks.label_faults import answer_sample
from tidegate.components.evaluator import Evaluator
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.evaluation.gate.unseen_rows import EvalRows
from tidegate.records import seen_rows
from tidegate.records.backtest import Backtest, Period, Reading
from tidegate.records.dataset import TIME, DateSpan, Repeats
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.history import MadeTable
from tidegate.records.manifest import EXTRAS_FOLDER, STATISTICS_FILE, Manifest
from tidegate.scoring import Scorer

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=600).astype(np.float32)
REGION = RANDOM.choice(["north", "south", "west"], len(X), p=[0.2, 0.4, 0.4])
YES = np.where(REGION == "north", RANDOM.random(len(X)) < 0.5, X > 0)
COLUMNS = {
    "x": X,
    "sign": (X > 0).astype(float),
    "region": REGION,
    "x as text": [f" {value:.9g}" for value in X],
    "oracle": np.where(YES, "yes", "no"),
    "answer": np.where(YES, "yes", "no"),
}
GOOD, WORSE = np.mean((X > 0) == YES), np.mean((X > 0.3) == YES)
NO_YES = ("no", "yes")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    types = {"x": "number", "sign": "number"}
    return table(tmp_path_factory.mktemp("examples"), COLUMNS, types, positive="yes")


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good") / "Format-Serving"
    return export(folder, {"x": "number"}, NO_YES, lambda raw: yes_if(3 * raw["x"]))


@pytest.fixture(scope="module")
def worse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worse") / "Format-Serving"
    return export(folder, {"x": "number"}, NO_YES, lambda raw: yes_if(raw["x"] - 0.3))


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


IDS = np.random.default_rng(1).integers(2**63, size=len(X), dtype=np.uint64)


def with_ids(folder, rows=slice(None), x=X, id_columns=("x",), ids=IDS, **more):
    columns, ids = (
        {"x": x[rows], "region": REGION[rows], "answer": COLUMNS["answer"][rows]},
        ids[rows],
    )
    examples = table(folder, columns, {"x": "number"}, id_columns=id_columns, **more)
    for shard, own in enumerate(np.split(ids, [len(ids) // 3] * 2)):
        seen_rows.write_ids(examples, "eval", str(shard), own)
    return examples


def as_refit(model, gated, learnt, id_columns=("x",)):
    """A version that serves `model`, with the scores that the gate left in the folder `gated`."""
    refit = str(shutil.copytree(model, gated / "refit"))
    files.copy_folder(str(gated / EXTRAS_FOLDER), f"{refit}/{EXTRAS_FOLDER}")
    seen_rows.SeenRows.of(id_columns, len(learnt), [learnt]).save(refit)
    return refit


@pytest.mark.parametrize("overlap", [0, 1])
def test_a_refit_is_scored_on_new_rows_and_its_measured_model_answers_for_the_old(
    overlap, good, worse, tmp_path, monkeypatch
):
    repeats = Repeats(rows=1, repeated=0, with_twin=0, copies=0, eval_in_train=overlap)
    old = np.arange(len(X)) % 4 > 0
    gate(with_ids(tmp_path / "then", np.flatnonzero(old)[::-1], repeats=repeats), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS[old])
    scored, score = collections.Counter(), Scorer.score

    def counted(model, columns):
        scored[model.folder] += len(columns["x"])
        return score(model, columns)

    monkeypatch.setattr(Scorer, "score", counted)
    result = gate(with_ids(tmp_path / "now"), good, tmp_path / "second", served=refit)
    assert scored == {good: len(X), refit: np.sum(~old)}
    right, fair = np.where(old, X > 0, X > 0.3) == YES, ~old if overlap else old | True
    assert result.compared == fair.sum() and result.served["accuracy"] == right[fair].mean()


def test_with_no_new_rows_a_worse_model_is_refused_beside_a_refit(good, worse, tmp_path):
    gate(examples := with_ids(tmp_path / "examples"), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS)

    result = gate(examples, worse, tmp_path / "second", served=refit, metric="accuracy")
    assert not result.passed and not result.warnings
    assert result.compared == len(X) and result.served["accuracy"] == GOOD


def test_a_stored_score_is_dropped_when_an_input_outside_the_row_ids_changes(good, worse, tmp_path):
    same, outside = np.arange(len(X)) % 4 > 0, ("region",)
    gate(with_ids(tmp_path / "then", x=np.where(same, X, -X), id_columns=outside), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS, outside)

    examples = with_ids(tmp_path / "now", id_columns=outside)
    result = gate(examples, good, tmp_path / "second", served=refit)
    assert result.compared == same.sum()
    assert result.served["accuracy"] == np.mean(((X > 0) == YES)[same])


def test_a_stored_score_is_kept_when_its_input_is_no_longer_a_feature(good, worse, tmp_path):
    gate(with_ids(tmp_path / "then", id_columns=("region",)), good, tmp_path)
    refit = as_refit(worse, tmp_path, IDS, ("region",))

    columns = {"x": COLUMNS["x as text"], "sign": COLUMNS["sign"], "answer": COLUMNS["answer"]}
    examples = table(tmp_path / "now", columns, {"sign": "number"}, id_columns=("region",))
    for shard, own in enumerate(np.split(IDS, [len(IDS) // 3] * 2)):
        seen_rows.write_ids(examples, "eval", str(shard), own)
    model = export(tmp_path / "m", {"sign": "number"}, NO_YES, lambda raw: yes_if(raw["sign"]))
    result = gate(examples, model, tmp_path / "second", served=refit)
    assert result.compared == len(X) and result.served["accuracy"] == GOOD


@pytest.mark.parametrize("is_served", [False, True])
def test_a_warm_start_has_learnt_what_the_refit_before_it_did(is_served, good, tmp_path):
    old = np.arange(len(X)) % 2 > 0
    gate(examples := with_ids(tmp_path / "examples"), good, tmp_path, warm_start=is_served)
    refit = as_refit(good, tmp_path, IDS[old])

    result = gate(examples, good, tmp_path / "second", served=refit, warm_start=not is_served)
    assert result.compared == np.sum(~old)


@pytest.mark.parametrize("own_eval", [None, "eval.csv"])
def test_a_refit_knows_the_groups_of_new_rows(own_eval, good, tmp_path):
    old = np.arange(len(X)) % 4 > 0
    gate(with_ids(tmp_path / "then", old, grouped=True), good, tmp_path)
    refit = as_refit(good, tmp_path, IDS[old])
    facts = {"refit": True, "config": {"data": {"eval": own_eval}}}
    Manifest.load(refit).model_copy(update=facts).save(refit)

    result = gate(with_ids(tmp_path / "now", grouped=True), good, tmp_path / "second", served=refit)
    assert result.compared == (len(X) if own_eval else old.sum())


def as_default_refit(model, gated, learnt):
    refit = as_refit(model, gated, learnt)
    Manifest.load(refit).model_copy(update={"refit": True}).save(refit)
    result = Evaluation.load(str(gated))
    Standing(metrics=result.metrics, split=result.split).save(refit)
    return refit


def customers(folder, ids, rows=slice(None), **more):
    keys = np.array([f"C{number}" for number in range(len(X))])
    columns = {"x": X[rows], "id": keys[rows], "answer": COLUMNS["answer"][rows]}
    examples = table(folder, columns, {"x": "number"}, key="id", **{"id_columns": ("x",), **more})
    for shard, own in enumerate(np.split(ids[rows], [len(ids[rows]) // 3] * 2)):
        seen_rows.write_ids(examples, "eval", str(shard), own)
    return examples


@pytest.mark.parametrize("id_columns", [("x",), ("x", "renamed")])
def test_a_refit_knows_a_key_whose_row_has_changed(id_columns, good, tmp_path):
    old, changed = np.arange(len(X)) % 4 > 0, np.arange(len(X)) % 4 == 1
    gate(customers(tmp_path / "then", IDS, old), good, tmp_path)
    refit = as_default_refit(good, tmp_path, IDS[old])

    examples = customers(tmp_path / "now", IDS + changed.astype(np.uint64), id_columns=id_columns)
    result = gate(examples, good, tmp_path / "second", served=refit)
    assert result.compared == np.sum(~changed if id_columns == ("x",) else ~old)


def by_heart(raw):
    place = tf.argmin(tf.abs(raw["x"][:, tf.newaxis] - X), axis=1)
    return yes_if(tf.gather(np.where(YES, 9, -9).astype(np.float32), place))


@pytest.mark.parametrize(("changed", "compared"), [(600, 0), (300, 300), (30, None)])
def test_with_no_key_changed_rows_look_new(changed, compared, good, worse, tmp_path):
    """The refit knows them all. With few old rows gone, the others are taken to be new."""
    then = np.arange(len(X)) < (300 if compared is None else len(X))
    gate(with_ids(tmp_path / "then", then), good, tmp_path)
    model = export(tmp_path / "m", {"x": "number"}, NO_YES, by_heart)
    refit = as_default_refit(model, tmp_path, IDS[then])
    now = with_ids(tmp_path / "now", ids=IDS + (np.arange(len(X)) < changed))

    result = gate(now, good, tmp_path / "same", served=refit, metric="accuracy")
    assert result.passed == (compared is not None)
    assert result.compared == (len(X) if compared is None else compared)
    assert any("Set data.key" in each for each in result.warnings) == result.passed
    assert not gate(now, worse, tmp_path / "worse", served=refit, metric="accuracy").passed


@pytest.mark.parametrize("change", ["every row", "the columns", "the columns, with no key"])
def test_a_refit_that_knows_all_rows_is_judged_by_its_release(change, good, worse, tmp_path):
    def week(name, ids=IDS, **more):
        if change.endswith("no key"):
            return with_ids(tmp_path / name, **more)
        return customers(tmp_path / name, ids, **more)

    gate(week("then"), good, tmp_path)
    refit = as_default_refit(
        export(tmp_path / "m", {"x": "number"}, NO_YES, by_heart), tmp_path, IDS
    )
    now = week("now", IDS + 1) if change == "every row" else week("now", id_columns=("z",))

    assert gate(now, good, tmp_path / "same", served=refit, metric="accuracy").passed
    (reason,) = gate(now, worse, tmp_path / "worse", served=refit, metric="accuracy").reasons
    assert f"{GOOD:.4f} for the version in service when it was released" in reason


@pytest.mark.parametrize("columns", [("x",), ("z",)])
def test_if_all_ids_have_changed_a_refit_is_compared_on_newer_rows(columns, good, tmp_path):
    examples = with_ids(tmp_path / "then")
    gate(examples, good, tmp_path)
    refit = as_default_refit(good, tmp_path, IDS + 1)
    last, reading = datetime.datetime(1970, 1, 1, 0, 5), Reading(value=1, noise=0)
    period = Period(first=last, last=last, rows=1, loss=reading, ranking=None, levels={})
    Backtest(periods=(period,)).save(refit)

    now, times = with_ids(tmp_path / "now", id_columns=columns), np.arange(len(X), dtype=float)
    found = EvalRows(now, StoredSplit.of(now), times, IDS, False).new_to(Scorer(refit))
    assert found.mask.tolist() == (times > 300).tolist()
    assert ('("x", "z")' in (found.doubt or "")) == (columns == ("z",))


@pytest.mark.parametrize(("weeks_later", "compared"), [(1, "stored"), (4, "a horizon later")])
def test_a_refit_knows_labels_that_overlap_its_own(weeks_later, compared, good, tmp_path):
    """Six weekly snapshots with a horizon of three weeks. The refit knows two more by heart."""
    week, last = np.arange(len(X)) // 100, 1

    def snapshots(name, until):
        rows = week <= until
        columns = {"x": X, "answer": COLUMNS["answer"], TIME[0]: 7.0 * week, TIME[1]: 0.0 * week}
        span = DateSpan(column="as_of", first="1970-01-01", last="1970-03-01")
        more = {"id_columns": ("x",), "horizon": 21 * 86_400, "dates": span}
        columns = {name: values[rows] for name, values in columns.items()}
        examples = table(tmp_path / name, columns, {"x": "number"}, **more)
        for shard, own in enumerate(np.split(IDS[rows], [rows.sum() // 3] * 2)):
            seen_rows.write_ids(examples, "eval", str(shard), own)
        return examples

    def overlapping(raw):
        place = tf.argmin(tf.abs(raw["x"][:, tf.newaxis] - X), axis=1)
        known = np.where(week < last + 3, np.where(YES, 9, -9), 3 * X)
        return yes_if(tf.gather(known.astype(np.float32), place))

    gate(snapshots("then", last), good, tmp_path)
    model = export(tmp_path / "m", {"x": "number"}, NO_YES, overlapping)
    refit = as_default_refit(model, tmp_path, IDS[week <= last])

    now = snapshots("now", last + weeks_later)
    result = gate(now, good, tmp_path / "same", served=refit)
    rows = week <= last if compared == "stored" else week >= last + 3
    assert result.passed and result.compared == rows.sum()
    assert result.served["accuracy"] == pytest.approx(np.mean(((X > 0) == YES)[rows]))
    worse = export(tmp_path / "w", {"x": "number"}, NO_YES, lambda raw: yes_if(raw["x"] - 1))
    (reason,) = gate(now, worse, tmp_path / "worse", served=refit, metric="accuracy").reasons
    assert f"on the {rows.sum()} eval examples that neither learnt from" in reason


def test_mistakes_name_the_entity_of_a_made_row(good, tmp_path):
    made = MadeTable(rows=len(X), columns=("x",), about=("region",))
    result = gate(table(tmp_path / "examples", COLUMNS, {"x": "number"}, made=made), good, tmp_path)
    assert list(result.mistakes[0].values) == ["region", "x"]
    assert {mistake.values["region"] for mistake in result.mistakes} == {"north"}


def test_the_models_are_compared_on_the_rows_that_neither_learnt_from(good, worse, tmp_path):
    examples = with_ids(tmp_path / "examples")
    seen = (X > 0) & (X <= 0.3)  # All on which the two differ.
    served = str(shutil.copytree(good, tmp_path / "served"))
    seen_rows.SeenRows.of(("x",), int(seen.sum()), [IDS[seen]]).save(served)

    result = gate(examples, worse, tmp_path, served=served, slices=["region"])
    right = (X > 0) == YES
    assert result.passed and result.compared == np.sum(~seen) and not result.warnings
    assert result.metrics["accuracy"] == WORSE and result.served["accuracy"] == right[~seen].mean()
    north = result.slices[0].slices[0]
    assert north.served["accuracy"] == right[~seen & (REGION == "north")].mean()
    assert north.differences["accuracy"] == 0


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
