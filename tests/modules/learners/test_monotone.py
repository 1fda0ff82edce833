"""`monotone` holds to the last digit, through the export."""

import dataclasses

import numpy as np
import pydantic
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from tests.modules.learners.made import table_task, trained
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.modules.learners.task import load_rows

FEATURES = {
    "late": {"type": "number", "monotone": "increasing"},
    "income": {"type": "number", "monotone": "decreasing"},
    "age": "number",
    "town": "category",
}
VALUES = {
    "late": np.arange(-1, 12, 0.25),
    "income": np.r_[-1e30, np.linspace(-4, 4, 150), np.linspace(0.5, 0.50001, 50), 1e30],
}


def table(seed, rows):
    """Both effects have a dip, which a free model would follow."""
    random = np.random.default_rng(seed)
    late, (income, age) = random.poisson(2, rows), random.normal(size=(2, rows))
    town, is_angry = random.integers(0, 20, rows), random.random(rows) < 0.3
    risk = 0.6 * late - 2 * (late == 3) - income + np.sin(4 * income) + age * (town % 2)
    risk += is_angry + random.logistic(size=rows) / 2
    return {
        "late": late.astype(float),
        "income": np.where(random.random(rows) < 0.1, np.nan, income),
        "age": age,
        "town": np.array([f"town {number}" for number in town], object),
        "note": np.where(is_angry, "a very angry call", "a calm letter").astype(object),
        "class": np.where(risk > 1.5, "bad", "good").astype(object),
        "loss": np.exp(risk / 2),
    }


def task_of(folder, label, features=FEATURES, **model):
    train, validation = (
        {n: t[n] for n in (*features, label)} for t in map(table, (0, 1), (900, 99))
    )
    task = table_task(folder, train, features, validation=validation, label=label, **model)
    positive = "bad" if label == "class" else None
    return dataclasses.replace(task, dataset=task.dataset.model_copy(update={"positive": positive}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "more", "effort", "loss"),
    [
        ("class", {"note": "text"}, "normal", None),
        ("loss", {}, "quick", None),
        ("loss", {}, "quick", "absolute"),
    ],
)
def test_no_step_of_a_column_moves_the_answer_the_wrong_way(tmp_path, label, more, effort, loss):
    task = task_of(tmp_path, label, FEATURES | more, name="auto", effort=effort)
    fit = trained(task, tmp_path, **({"loss": loss} if loss else {}))
    unseen = table(2, 300)
    sent = {n: v if v.dtype == object else v.astype(np.float32) for n, v in unseen.items()}

    def answers(columns):
        return fit.scorer.explained_outputs(columns)[1][:, 0]

    for name, sign in (("late", 1), ("income", -1)):
        values = np.sort(VALUES[name]).astype(np.float32)
        swept = {n: v.repeat(len(values)) for n, v in sent.items()} | {name: np.tile(values, 300)}
        steps = sign * np.diff(answers(swept).reshape(300, -1))
        assert steps.min() >= 0 and steps.sum(axis=1).mean() > 0.3
    if label == "class":
        assert roc_auc_score(unseen[label] == "bad", answers(sent)) > 0.8
    else:
        assert r2_score(unseen[label], answers(sent)) > 0.3
    names = [member.name for member in fit.record.blend.members]
    assert "linear" in names and "network" not in names and not fit.record.warnings


@pytest.mark.slow
def test_a_direction_that_the_data_opposes_is_told_and_many_classes_are_refused(tmp_path):
    task = task_of(tmp_path, "class", name="trees", trees={"rounds": 2})
    other = dataclasses.replace(task, dataset=task.dataset.model_copy(update={"positive": "good"}))
    first, _ = trained(other, tmp_path).record.warnings
    assert 'features.late.monotone is increasing, but the share of "good" falls' in first
    three = task.dataset.model_copy(update={"classes": ("bad", "good", "fair")})
    with pytest.raises(InputError, match="`monotone` needs two classes"):
        load_rows(dataclasses.replace(task, dataset=three))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": {"name": "tabm"}}, "tabm cannot keep to it"),
        ({"tune": {"trials": 2, "space": {"model.name": ["auto", "dnn"]}}}, "dnn cannot keep"),
        ({"model": {"crosses": [["late", "town"]]}}, "is in model.crosses"),
        ({"features": FEATURES | {"rate": {"expression": "late / age"}}}, 'Give "rate" its own'),
        ({"features": {"town": {"type": "category", "monotone": "increasing"}}}, "for a number"),
    ],
)
def test_a_config_in_which_it_could_not_hold_is_refused(settings, message):
    data = {"train": "rows.csv", "label": "y"}
    with pytest.raises(pydantic.ValidationError, match=message):
        Config(**{"name": "job", "data": data, "features": FEATURES, **settings})
