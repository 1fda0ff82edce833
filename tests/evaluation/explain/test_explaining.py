"""Exports whose answers are a known formula, so that what they rest on is known too."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit
from sklearn import metrics

from tests.evaluation.gate.exports import export, table, yes_if
from tidegate.evaluation.explain import importance
from tidegate.evaluation.explain.explaining import explain
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Background, Explanation, Importance
from tidegate.scoring import Scorer

RANDOM, SIZE = np.random.default_rng(0), 3000
X, WEAK, NOISE = RANDOM.normal(size=(3, SIZE)).astype(np.float32)
REGION = RANDOM.choice(["north", "south", "west"], SIZE)
SCORE = 3 * X + 0.7 * WEAK + 3 * (REGION == "north") - 1
YES = RANDOM.random(SIZE) < expit(SCORE)
COLUMNS = {"noise": NOISE, "unread": -X, "weak": WEAK, "region": REGION, "x": X}
TYPES = dict.fromkeys(COLUMNS, "number") | {"region": "category"}
NO_YES = ("no", "yes")


def formula(raw):
    north = tf.cast(tf.equal(raw["region"], "north"), tf.float32)
    return yes_if(3 * raw["x"] + 0.7 * raw["weak"] + 3 * north + 0.02 * raw["noise"] - 1)


def labelled(folder, columns=COLUMNS, types=TYPES, yes=YES):
    return table(folder, columns | {"answer": np.where(yes, "yes", "no")}, types, positive="yes")


def explained(examples, model, folder, served=None, metric="auc"):
    explain(
        examples,
        Scorer(model),
        served,
        Evaluation(passed=True, metric=metric, metrics={}),
        str(folder),
    )
    return Importance.find(str(folder)), Explanation.load(str(folder))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return labelled(tmp_path_factory.mktemp("examples"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return export(tmp_path_factory.mktemp("model") / "1", TYPES, NO_YES, formula)


@pytest.mark.parametrize(
    ("metric", "goodness"),
    [
        ("auc", lambda score: metrics.roc_auc_score(YES, score)),
        ("log_loss", lambda score: -metrics.log_loss(YES, expit(score))),
    ],
)
def test_importance_names_the_planted_causes(examples, model, tmp_path, metric, goodness):
    found, _ = explained(examples, model, tmp_path, metric=metric)

    assert list(found.columns)[:3] == ["x", "region", "weak"]
    assert abs(found.by_column["unread"]) < 1e-6
    assert abs(found.by_column["noise"]) < 0.001
    random = np.random.default_rng(1)
    for name, part in [("x", 3 * X), ("weak", 0.7 * WEAK)]:
        after = np.mean([goodness(SCORE - part + random.permutation(part)) for _ in range(10)])
        low, high = found.columns[name].interval
        assert 0 < low < goodness(SCORE) - after < high < 3 * low


def test_effects_are_the_partial_dependence(examples, model, tmp_path):
    x, region, *others = explained(examples, model, tmp_path)[1].effects

    expected = [expit(SCORE + 3 * (float(point) - X)).mean() for point in x.points]
    assert x.column == "x" and x.answers["yes"] == pytest.approx(expected, abs=0.05)
    at = dict(zip(region.points, region.answers["yes"], strict=True))
    assert at["south"] == pytest.approx(at["west"]) and at["north"] > at["west"] + 0.25
    assert "unread" not in [each.column for each in others]


def test_the_served_model_is_measured_unless_it_carries_its_importance(examples, model, tmp_path):
    served = export(tmp_path / "1", {"Weak": "number"}, NO_YES, lambda raw: yes_if(raw["Weak"]))
    _, record = explained(examples, model, tmp_path / "first", served)
    assert not record.served_at_release
    low, high = record.served.columns["Weak"].interval
    assert low < metrics.roc_auc_score(YES, WEAK) - 0.5 < high

    (carried := record.served.model_copy(update={"rows": 7})).save(served)
    _, record = explained(examples, model, tmp_path / "second", served)
    assert record.served_at_release and record.served == carried

    (tmp_path / "1/saved_model.pb").write_bytes(b"garbage")
    found, record = explained(examples, model, tmp_path / "third", served, "accuracy")
    assert record.served is None and found.by_column["x"] > 0.2


def test_a_wide_table_has_its_causes_shuffled_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(importance, "MOST_ALONE", 2)
    model = export(tmp_path / "model", TYPES, NO_YES, formula)
    found, _ = explained(labelled(tmp_path / "examples"), model, tmp_path)

    assert list(found.columns) == ["x", "region"] and found.by_column.keys() == TYPES.keys()
    assert found.rest.value > found.by_column["weak"] > 0.9 * found.rest.value > 0
    assert found.by_column["unread"] < 1e-6


def test_effects_show_the_causes_where_accuracy_feels_no_column(tmp_path):
    types = dict.fromkeys([*"abcdefg", "x"], "number")
    examples = labelled(tmp_path / "examples", dict.fromkeys(types, NOISE) | {"x": X}, types, X > 2)
    model = export(tmp_path / "model", types, NO_YES, lambda raw: yes_if(raw["x"] - 6))
    found, record = explained(examples, model, tmp_path, metric="accuracy")
    assert not any(found.by_column.values())
    assert [effect.column for effect in record.effects] == ["x"]


def test_answers_that_are_not_finite_are_reported(examples, tmp_path):
    model = export(tmp_path / "1", {"x": "number"}, NO_YES, lambda raw: yes_if(tf.sqrt(raw["x"])))
    found, record = explained(examples, model, tmp_path)
    assert found is None and "not all finite" in record.problem


def test_the_background_is_typical_and_holds_nobodys_row(examples, model, tmp_path):
    explained(examples, model, tmp_path)
    columns = Background.load(str(tmp_path)).columns
    quantiles = np.quantile(X, (np.arange(16) + 0.5) / 16)
    assert sorted(columns["x"]) == pytest.approx(quantiles, abs=0.1)
    assert abs(np.corrcoef(columns["x"], columns["unread"])[0, 1]) < 0.7  # In the data it is -1.


def test_a_rare_class_gets_more_rows_and_less_weight():
    classes = np.repeat([0, 1], [99_000, 1000])
    rows, weights = importance.stratified_rows(classes, 2000)
    assert len(set(rows)) == len(rows) and classes[rows].sum() > 300
    assert np.average(classes[rows], weights=weights) == pytest.approx(0.01, rel=0.01)
