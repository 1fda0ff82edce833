import dataclasses
import logging

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.modules.learners.made import table_task, trained, with_model
from tidegate.config import Model
from tidegate.modules.learners import blend, candidates, members, recipes
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.task import load_rows
from tidegate.records.training import PROGRESS, REFIT_FOLDER, Refit
from tidegate.scoring import Scorer

pytestmark = pytest.mark.slow

FEATURES = {"a": {"type": "number"}, "b": {"type": "number"}, "shop": {"type": "category"}}


def table(seed, rows):
    """The label depends on a product, which no linear model can learn, and on the shop."""
    random = np.random.default_rng(seed)
    (a, b), shop = random.normal(size=(2, rows)), random.integers(0, 12, rows)
    is_yes = 4 * a * b + 2 * (shop % 2) - 3 + random.logistic(size=rows) > 0
    return {
        "a": a.tolist(),
        "b": b.tolist(),
        "shop": [f"shop {number}" for number in shop],
        "y": np.where(is_yes, "yes", "no").tolist(),
    }


UNSEEN = table(2, 1000)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blend")
    made = table_task(
        folder, table(0, 600), FEATURES, validation=table(1, 200), name="auto", effort="quick"
    )
    return dataclasses.replace(made, dataset=made.dataset.model_copy(update={"positive": "yes"}))


def train(task, folder, **settings):
    """The record, and the export's answers to unseen rows."""
    fit = trained(task, folder, **settings)
    return fit.record, answers(fit.scorer)


def answers(scorer):
    columns = {name: np.float32(UNSEEN[name]) for name in "ab"}
    return scorer.score({**columns, "shop": np.array(UNSEEN["shop"], object)})


def auc(scores):
    return roc_auc_score(UNSEEN["y"], scores.probabilities[:, 1])


@pytest.fixture(scope="module")
def plain(task, tmp_path_factory):
    return train(task, tmp_path_factory.mktemp("plain"))


def test_auto_learns_from_both_splits_and_favours_the_members_that_fit(plain):
    record, scores = plain
    by_name = {member.name: member for member in record.blend.members}
    assert record.blend.held_out == "5 folds of 800 rows"
    assert by_name["linear"].weight < 0.2 and by_name["linear"].loss > record.blend.loss + 0.1
    assert sum(member.weight for member in by_name.values()) == pytest.approx(1)
    assert set(record.curves) == {f"{name}/loss" for name in by_name if name != "linear"}
    assert auc(scores) > 0.88
    assert scores.probabilities[:, 1].mean() == pytest.approx(
        UNSEEN["y"].count("yes") / 1000, abs=0.04
    )


def test_a_killed_run_goes_on_to_the_same_model(task, plain, tmp_path, monkeypatch, caplog):
    def killed(columns, recipe, *others, boost=members.boost):
        if recipe.on_linear:
            raise KeyboardInterrupt
        return boost(columns, recipe, *others)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(members, "boost", killed)
        train(task, tmp_path)
    caplog.clear()
    with caplog.at_level(logging.INFO, PROGRESS.name):
        record, scores = train(task, tmp_path)
    steps = [line.args[0] for line in caplog.records if line.name == PROGRESS.name]
    assert record.first_step == 2 and steps == sorted(steps) and 666 < steps[0] <= steps[-1] <= 1000
    np.testing.assert_array_equal(scores.probabilities, plain[1].probabilities)


def test_own_trees_name_what_they_ignore(task, tmp_path):
    own = dataclasses.replace(task, model=Model(name="trees", trees={"rounds": 12}, dropout=0.1))
    record, _ = train(own, tmp_path, epochs=3)
    assert [(each.name, each.weight) for each in record.blend.members] == [("your trees", 1)]
    assert record.last_step == 12
    assert record.warnings == ("The model trees ignores model.dropout, train.epochs.",)


def test_past_its_memory_it_samples_both_splits_and_says_so(task):
    whole, no_warnings = load_rows(task)
    sample, (warning,) = load_rows(task, most_bytes=124 * 200)
    assert not no_warnings and "a sample of 200 of the 800 rows" in warning
    is_kept = np.isin(whole.rows.features["numbers"][:, 0], sample.rows.features["numbers"][:, 0])
    assert (is_kept[:600].sum(), is_kept[600:].sum()) == pytest.approx((150, 50), abs=3)


def test_every_member_joins_the_export_and_its_refit(task, plain, tmp_path, monkeypatch):
    monkeypatch.setattr(blend, "choose_weights", lambda data, all: np.full(len(all), 1 / len(all)))
    record, scores = train(with_model(task, effort="normal"), tmp_path, refit=True)
    loss = {member.name: member.loss for member in record.blend.members}
    assert max(loss["kernel"], loss["network"]) < loss["cautious trees"]
    assert loss["trees of interactions"] < loss["cautious trees"]
    assert 0 < Refit.load(str(tmp_path)).distance < 0.04
    assert min(auc(scores), auc(answers(Scorer(str(tmp_path / REFIT_FOLDER))))) > auc(plain[1])


def test_on_a_large_table_members_race_against_deep_trees_of_all_rows(task, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_ROWS_FOR_A_RACE", 500)
    monkeypatch.setattr(candidates, "_ROWS_IN_A_RACE", 20)
    monkeypatch.setattr(recipes, "_MANY_ROWS", 500)
    monkeypatch.setattr(TrainingRows, "is_large", True)
    record, scores = train(with_model(task, name="trees", effort="normal"), tmp_path, refit=True)
    assert [member.name for member in record.blend.members] == ["deep trees"]
    assert auc(scores) > 0.8 and not Refit.load(str(tmp_path)).problem


def test_trees_on_the_linear_member_go_on_if_that_wins_the_race(task, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_ROWS_FOR_A_RACE", 500)
    monkeypatch.setattr(candidates, "choose_weights", lambda data, all, gain: np.eye(len(all))[0])
    auto = with_model(task, effort="normal")
    monkeypatch.setattr(members, "network_member", members.linear_member)
    record, _ = train(auto, tmp_path)
    assert [member.name for member in record.blend.members] == ["linear", "cautious trees"]


def test_a_member_that_loses_the_race_is_not_fitted_on_all_rows(task, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_ROWS_FOR_A_RACE", 500)
    monkeypatch.setattr(candidates, "_ROWS_IN_A_RACE", 500)
    record, scores = train(with_model(task, name="trees", effort="normal"), tmp_path)
    names = [member.name for member in record.blend.members]
    assert "trees of interactions" in names and len(names) < 3
    assert record.blend.held_out == "5 folds of 800 rows" and auc(scores) > 0.88
