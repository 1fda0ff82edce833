"""`train.refit`, on a table whose newest rows show something that the others do not."""

import dataclasses

import numpy as np
import pytest

from tests.modules.learners.made import table_task
from tidegate.config import Config, Train
from tidegate.errors import InputError
from tidegate.modules import refit, trainer
from tidegate.modules.devices import Devices
from tidegate.modules.estimator import loop
from tidegate.modules.fitting import Fitting
from tidegate.records.manifest import Manifest
from tidegate.records.training import REFIT_FOLDER, Refit
from tidegate.scoring import Scorer

BOTH = ["validation", "eval"]


def table(seed, rows, rare):
    """The sign of x decides. The rare shop says "no" at first, and "yes" once it is common."""
    random = np.random.default_rng(seed)
    x, is_rare = random.normal(size=rows), np.arange(rows) < rare
    yes = np.where(is_rare, rare > 10, x > 0)
    shop = np.where(is_rare, "rare", "usual")
    return {"x": list(x), "shop": list(shop), "y": list(np.where(yes, "yes", "no"))}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    held_out = {"validation": table(1, 60, 0), "eval": table(2, 140, 60)}
    held_out["eval"]["y"][-1] = "a class that training lacks"
    features = {"x": "number", "shop": "category"}
    made = table_task(tmp_path_factory.mktemp("refit"), table(0, 400, 6), features, **held_out)
    dataset = made.dataset.model_copy(update={"positive": "yes"})
    return dataclasses.replace(made, dataset=dataset)


def train(task, folder, on_eval=True, **settings):
    settings = Train(**{"refit": True, "epochs": 30, **settings})
    task = dataclasses.replace(task, train=settings, scratch=str(folder / "scratch"))
    fitting = Fitting(task, Devices(), str(folder / "work"), str(folder / "run"))
    return trainer.train(fitting, str(folder / "model/Format-Serving"), on_eval)


def chance_in_the_rare_shop(export):
    model = Scorer(str(export))
    scores = model.score({"x": np.float32([-0.5]), "shop": np.array(["rare"], object)})
    model.close()
    return scores.probabilities[0, 1]


@pytest.fixture(scope="module")
def model(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refitted")
    assert not train(task, folder).warnings
    return folder / "model"


def test_only_the_refitted_model_learns_from_the_held_out_rows(model):
    assert chance_in_the_rare_shop(model / "Format-Serving") < 0.2
    assert chance_in_the_rare_shop(model / REFIT_FOLDER) > 0.7
    record = Refit.load(str(model))
    assert (record.measured_examples, record.examples, record.learnt_eval) == (400, 599, True)
    assert 0 < record.distance < 0.1
    assert "trained on 400" in record.summary and "refitted on 599" in record.summary


def test_it_keeps_the_measured_inputs(model):
    measured, refitted = (Manifest.load(str(model / n)) for n in ("Format-Serving", REFIT_FOLDER))
    assert refitted == measured


def test_it_leaves_a_given_eval_file_alone_and_stops_where_the_measured_model_did(
    task, tmp_path, monkeypatch
):
    fit, records = loop.fit, []

    def best_halfway(fitting):
        fitted = fit(fitting)
        records.append(fitted.record)
        halfway = fitted.record.model_copy(update={"exported_step": fitted.record.last_step // 2})
        return dataclasses.replace(fitted, record=halfway)

    monkeypatch.setattr(loop, "fit", best_halfway)
    train(task, tmp_path, on_eval=False, epochs=20, batch_size=100)
    assert [record.last_step for record in records] == [20 * 400 / 100, 10 * 460 / 100]
    assert not Refit.load(str(tmp_path / "model")).learnt_eval
    assert chance_in_the_rare_shop(tmp_path / "model" / REFIT_FOLDER) < 0.4


@pytest.mark.parametrize(
    ("factor", "problem"), [(-1.0, "differ from the measured"), (np.nan, "not all finite")]
)
def test_a_refit_that_answers_otherwise_is_dropped(task, tmp_path, monkeypatch, factor, problem):
    fit, fits = loop.fit, []

    def spoilt(fitting):
        if not fitting.measured:
            fits.append(fit(fitting))
            return fits[0]
        good = fits[0].predictor
        bad = dataclasses.replace(good, logits=lambda *given: factor * good.logits(*given))
        return dataclasses.replace(fits[0], predictor=bad)

    monkeypatch.setattr(loop, "fit", spoilt)
    (warning,) = train(task, tmp_path, epochs=10).warnings
    assert problem in warning and "the measured model takes its place" in warning
    assert not (tmp_path / "model" / REFIT_FOLDER).exists()
    assert not Refit.load(str(tmp_path / "model")).learnt_eval


def test_a_refit_that_cannot_be_trained_costs_the_run_nothing(task, tmp_path, monkeypatch):
    fit = loop.fit

    def diverging(fitting):
        if fitting.measured:
            raise InputError("The loss is no longer finite.\nLower the rate.")
        return fit(fitting)

    monkeypatch.setattr(loop, "fit", diverging)
    (warning,) = train(task, tmp_path, epochs=1).warnings
    assert "failed (The loss is no longer finite.)" in warning


def test_a_model_that_is_worse_on_the_added_rows_is_no_refit(task, model):
    swapped = str(model / REFIT_FOLDER), str(model / "Format-Serving")
    distance, problem = refit.compare(task, *swapped, BOTH)
    assert distance < refit.MOST_DISTANCE and "loss" in problem


@pytest.mark.parametrize(
    ("data", "on_eval"), [({}, True), ({"eval": "e.csv"}, False), ({"kind": "images"}, False)]
)
def test_eval_is_learnt_only_where_it_was_cut_from_a_table(data, on_eval):
    config = Config(name="n", data={"train": "t", "label": "y", **data}, train={"refit": True})
    assert ("refit_on_eval" in trainer.settings(config)) == on_eval
