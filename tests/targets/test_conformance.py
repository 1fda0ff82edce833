"""What every target must do. A new one needs only its entry in `CASES`."""

import dataclasses
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from scipy import special

from tidegate.config import Data, Train
from tidegate.errors import InputError
from tidegate.pipeline import report
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import Evaluation
from tidegate.records.manifest import Manifest
from tidegate.records.metrics import FIGURES, METRICS, TENDENCIES, metrics_of
from tidegate.records.monitoring import Histogram, Reference
from tidegate.targets import TARGETS
from tidegate.targets.graph import to_logits

ROWS = 2000


def classes(count):
    """Labels, and the logits of a calibrated model: each label is drawn with its chances."""
    random = np.random.default_rng(count)
    logits = random.normal(0, 2.5, (ROWS, count))
    chances = special.softmax(logits, axis=1).cumsum(axis=1)[:, :-1]
    drawn = (chances < random.random((ROWS, 1))).sum(axis=1)
    return np.array([f"class {number}" for number in drawn], object), logits


def prices():
    random = np.random.default_rng(0)
    mean = random.normal(5000, 100, ROWS)
    label = mean + random.normal(0, 30, ROWS)
    return label, ((mean - label.mean()) / label.std())[:, np.newaxis]


CASES = {
    "two classes": ("classification", *classes(2)),
    "seven classes": ("classification", *classes(7)),
    "prices": ("regression", *prices()),
}


class Case:
    """A label and a model's logits, taken through the target as a run takes them."""

    def __init__(self, task, label, logits):
        self.target, self.label = TARGETS[task], pa.array(label)
        self.counts = Counter(self.target.spellings(self.label).to_pylist())
        names = tuple(sorted(filter(None, self.counts)))
        self.dataset = Dataset(
            kind="table",
            task=task,
            label="y",
            columns=(),
            counts={"train": self.counts, "eval": self.counts},
            spread=self.target.spread(self.label),
            positive=names[-1] if len(names) == 2 else None,
        )
        self.head = self.target.head(self.dataset, Train(), names)
        self.manifest = Manifest(kind="table", tensors={}, **self.head.manifest_fields())
        stored = self.target.stored(self.label, {name: name for name in names}).to_pylist()
        self.actual = tf.constant(stored, self.head.label_type).numpy()
        self.encoded, self.logits = self.head.encode(self.actual), np.float32(logits)
        self.labels = self.target.labels_of(self.dataset, self.manifest, None)
        self.scores = self.scored(self.logits)
        self.answers = self.marked(self.scores)

    def outputs(self, logits):
        columns = [logits, logits - 0.5, logits + 0.5] if self.head.has_interval else [logits]
        found = self.head.outputs(tf.concat(columns, axis=1))
        return {name: tensor.numpy() for name, tensor in found.items()}

    def scored(self, logits):
        return self.target.read_scores(self.outputs(logits), self.manifest)

    def marked(self, scores):
        return self.labels.mark(scores, self.actual, self.manifest)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(*CASES[request.param])


def test_every_target_has_a_case():
    assert {task for task, _, _ in CASES.values()} == set(TARGETS)
    assert {metric.task for metric in FIGURES.values()} == set(TARGETS)


def test_only_a_head_loads_tensorflow_or_scikit_learn():
    script = "import sys, tidegate.targets; assert not {'tensorflow', 'sklearn'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_metrics_that_a_config_may_name_are_those_with_a_formula(case):
    target, labels = case.target, case.labels
    assert list(labels.formulas) == metrics_of(target.task)
    named = (*target.slice_figures, *target.estimated, target.default_metric)
    assert {FIGURES[name].task for name in named} == {target.task}
    own = {name for name, figure in FIGURES.items() if figure.task == target.task}
    found = labels.measure(case.answers) | labels.tendencies(case.answers)
    assert set(found) == {name for name in own if not labels.why_undefined(name)}
    assert set(labels.tendencies(case.answers)) <= set(TENDENCIES)


def test_a_good_model_beats_the_blind_guess_by_every_metric(case):
    for name, estimate in case.labels.estimate_each(case.answers):
        low, high = estimate.interval()
        assert low <= estimate.value <= high and estimate.is_share == METRICS[name].is_share, name
        guess, how = case.labels.blind_guess(name, case.answers)
        assert METRICS[name].drop(estimate.value, guess) < 0 and how, name


def test_the_label_is_stored_as_it_is_read(case):
    data = Data(train="rows.csv", label="y", task=case.target.task)
    assert case.target.column("y", data).type == case.dataset.label_column.type
    assert case.target.has_classes == bool(case.manifest.classes) == (not case.dataset.spread)
    assert case.target.as_known(case.label, case.manifest).equals(case.label)
    assert not list(case.target.notes(data, case.counts, case.dataset.spread))
    assert len(set(case.target.strata(case.actual))) == len(case.counts)


def test_only_a_label_that_never_varies_is_refused(case):
    case.target.refuse_unlearnable("rows.csv", case.counts, case.dataset.spread)
    constant = pa.repeat(case.label[0], 50)
    counts = Counter(case.target.spellings(constant).to_pylist())
    with pytest.raises(InputError, match=r"rows\.csv: .*every row"):
        case.target.refuse_unlearnable("rows.csv", counts, case.target.spread(constant))


def test_a_copy_of_the_label_is_a_leak_and_noise_is_none(case):
    columns = {"copy": case.label, "noise": pa.array(np.random.default_rng(9).random(ROWS))}
    found = case.target.leaks(columns, case.actual)
    assert found["copy"].gives_away and not found["noise"].gives_away
    assert found["copy"].strength > 0.99 and found["noise"].strength < 0.15
    assert case.target.possible_leak(columns, case.actual, found) is None
    empty = {name: column[:0] for name, column in columns.items()}
    assert set(case.target.leaks(empty, case.actual[:0]).values()) == {(0, False)}


def test_the_graph_the_objective_and_the_export_have_one_loss(case):
    head, objective = case.head, case.head.objective()
    assert head.is_known(case.encoded).all()
    loss = head.loss(case.logits, head.from_bits(case.encoded.view(np.int32))).numpy()
    scores = objective.from_logits(case.logits)
    assert objective.losses(scores, case.encoded) == pytest.approx(loss, abs=1e-4)
    assert head.losses(case.scores, case.encoded) == pytest.approx(loss, abs=1e-4)
    predictions = np.asarray(head.predictions(case.logits))
    for logits in (to_logits(objective, scores), head.mean(np.stack([case.logits] * 3))):
        assert np.asarray(head.predictions(logits)) == pytest.approx(predictions, abs=1e-5)


def test_training_measures_as_the_gate_does_and_in_the_labels_own_units(case):
    tally, predictions = case.head.tally(), np.asarray(case.head.predictions(case.logits))
    assert tally.measure().values == {}
    for rows in np.array_split(np.arange(ROWS), 3):
        tally.add(predictions[rows], case.encoded[rows])
    found, expected = tally.measure().values, case.labels.measure(case.answers)
    assert set(expected) - set(found) <= {"coverage"}
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-4)


def test_answers_are_the_same_in_batches_and_in_another_process(case):
    parts = [case.answers.take(rows) for rows in np.array_split(np.arange(ROWS), 3)]
    labels, parts = pickle.loads(pickle.dumps((case.labels, parts)))
    assert labels.measure(type(parts[0]).join(parts)) == case.labels.measure(case.answers)


def test_an_answer_that_is_not_finite_is_marked_and_leaves_metrics_to_show(case):
    def spoilt(values):
        values = values.copy()
        values[0] = np.nan if values.dtype.kind == "f" else values[0]
        return values

    fields = {name: spoilt(values) for name, values in vars(case.scores).items()}
    answers = case.marked(dataclasses.replace(case.scores, **fields))
    assert np.flatnonzero(~answers.finite).tolist() == [0]
    assert np.isfinite(list(case.labels.measure(answers).values())).all()


def test_the_smoke_test_passes_an_export_unless_its_signatures_disagree(case):
    outputs = case.outputs(case.logits)
    assert tuple(outputs) == case.target.outputs

    def answer(row):
        values = {name: np.asarray(output[row]).tolist() for name, output in outputs.items()}
        return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}

    assert case.target.smoke_test_fault(answer(0), answer(0), case.manifest) is None
    assert "disagree" in case.target.smoke_test_fault(answer(0), answer(1), case.manifest)
    assert case.target.why_incomparable(case.dataset, case.manifest) is None


def test_predictions_and_explanations_have_a_value_for_each_row(case):
    written = case.target.prediction_columns(case.scores, case.manifest)
    explained = case.target.explained(case.scores, case.manifest)
    assert next(iter(written)) == "prediction" and explained
    assert {each.shape for each in [*written.values(), *explained.values()]} == {(ROWS,)}
    assert not case.head.distances(case.scores, case.scores).any()
    assert case.head.distances(case.scores, case.scored(-case.logits)).mean() > 0.5


def test_the_report_has_a_place_for_every_diagnostic(case):
    found = case.labels.diagnose(case.answers, case.answers)
    assert found and set(found) <= set(Evaluation.model_fields)
    Evaluation(passed=True, metrics={}, **found)
    worst = case.labels.mistake(case.answers, int(case.answers.severity.argmax()))
    assert worst.actual != worst.predicted
    for section in case.target.report_sections:
        assert (Path(report.__file__).parent / "templates" / f"{section}.html").exists()


def test_the_data_check_expects_the_auc_that_a_release_had(case):
    rankings = list(case.labels.rankings(case.answers))
    aucs = [(scores[is_in, None] > scores[~is_in]).mean() for _, scores, is_in in rankings]
    usual = case.target.usual_auc(case.labels.measure(case.answers))
    assert np.mean(aucs) == pytest.approx(usual, abs=0.01)
    assert len({name for name, _, _ in rankings}) == len(rankings)


def test_monitoring_the_eval_split_finds_what_the_release_recorded(case):
    target, labels, manifest = case.target, case.labels, case.manifest
    then, measured = labels.histogram(case.answers), labels.measure(case.answers)
    release = Reference(
        metrics=measured, predictions=then, calibration=labels.calibration(case.answers)
    )
    now = Histogram.of(target.scalar_predictions(case.scores, manifest, release), then.edges)
    assert now == then and target.describe_drift(now, manifest, release)
    assert Histogram.joined([now, now]).mean == pytest.approx(then.mean)
    assert target.monitored_labels(case.dataset, manifest).measure(case.answers) == measured

    for name in target.estimated:
        drawn = target.sample_labels(case.scores, manifest, release, np.random.default_rng(0))
        to_draw = target.sampling_labels(manifest, ROWS)
        estimate = to_draw.estimate(name, to_draw.mark(case.scores, drawn, manifest))
        assert estimate.value == pytest.approx(measured[name], abs=0.04)


def test_labels_that_a_sure_model_contradicts_are_suspects(case):
    head, objective = case.head, case.head.objective()
    noise = np.random.default_rng(1).normal(0, 0.01, (ROWS, objective.outputs))
    predictions = objective.predictions(objective.scores(objective.targets(case.encoded) + noise))
    given, rows = case.encoded.copy(), np.argsort(case.encoded, kind="stable")[:20]
    given[rows] = case.encoded.max()
    suspects = head.suspect_labels(predictions, given)
    assert {each.row for each in suspects} == set(rows.tolist())
    assert all(each.given != each.predicted for each in suspects)
