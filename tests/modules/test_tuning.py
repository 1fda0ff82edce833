"""The search, with a formula in place of a model."""

import math

import pytest
import yaml

from tidegate.config.tune import Tune, to_paste
from tidegate.errors import InputError
from tidegate.modules.tuning import search

SECTIONS = {"model": {}, "train": {"epochs": 3}}
RATE = {"train.learning_rate": {"low": "1e-5", "high": "1", "log": "true"}}


class Bowl:
    """The loss is least at a rate of 0.01, and training diverges above 0.3."""

    def __init__(self, killed_at=None):
        self.calls, self.killed_at = [], killed_at

    def __call__(self, sections, folder):
        if len(self.calls) == self.killed_at:
            raise KeyboardInterrupt
        self.calls.append(sections)
        rate = sections["train"].get("learning_rate", 0.01)
        if rate > 0.3:
            raise InputError("The loss is not finite.")
        loss = (math.log10(rate) + 2) ** 2
        return {"loss": loss, "auc": 1 / (1 + loss)}


def tuned(folder, fit=None, trials=8, space=RATE, **more):
    return search(Tune(trials=trials, space=space, **more), SECTIONS, fit or Bowl(), str(folder))


def course(tuning):
    return [(trial.settings, trial.score) for trial in tuning.trials]


@pytest.mark.parametrize("metric", ["loss", "auc"])
def test_it_closes_in_on_the_best_whichever_way_the_metric_runs(tmp_path, metric):
    tuning = tuned(tmp_path, trials=30, metric=metric)
    off = [abs(math.log10(trial.settings["train.learning_rate"]) + 2) for trial in tuning.trials]
    # Blind draws would be off by 1.3 on average.
    assert sum(off[15:]) / 15 < 0.9
    assert tuning.best == tuning.trials[off.index(min(off))]


def test_a_killed_search_and_a_longer_one_go_on_from_the_trials_made(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tuned(tmp_path / "killed", Bowl(killed_at=6))
    resumed = tuned(tmp_path / "killed", rest := Bowl())
    assert len(rest.calls) == 2
    longer = tuned(tmp_path / "killed", more := Bowl(), trials=9)
    assert len(more.calls) == 1
    assert course(resumed) == course(longer)[:8] == course(tuned(tmp_path / "whole"))


def test_a_damaged_list_of_trials_is_made_again(tmp_path):
    whole = tuned(tmp_path, trials=2)
    (tmp_path / "tuning.json").write_text("{")
    assert course(tuned(tmp_path, trials=2)) == course(whole)


def test_a_small_space_is_tried_once_through_with_the_configs_own_types(tmp_path):
    space = {"model.hidden_units": [["8"], ["8", "4"], None], "train.epochs": {"low": 1, "high": 2}}
    tuning = tuned(tmp_path, fit := Bowl(), trials=20, space=space)
    tried = [(each["model"].get("hidden_units"), each["train"]["epochs"]) for each in fit.calls]
    assert sorted(map(str, tried)) == sorted(
        str((units, epochs)) for units in ([8], [8, 4], None) for epochs in (1, 2)
    )
    assert "every trial scored the same" in tuning.warnings[0]


def test_the_settings_to_paste_are_those_that_were_tried(tmp_path):
    tuning = tuned(tmp_path, fit := Bowl(), space=RATE | {"model.hidden_units": [["8", "4"]]})
    rate = fit.calls[tuning.trials.index(tuning.best)]["train"]["learning_rate"]
    pasted = {"train": {"learning_rate": rate}, "model": {"hidden_units": [8, 4]}}
    assert yaml.safe_load(to_paste(tuning.best.settings)) == pasted


def test_a_failed_trial_is_a_warning_unless_all_fail(tmp_path):
    tuning = tuned(tmp_path / "one", space={"train.learning_rate": [0.5, 0.1]})
    assert tuning.best.settings == {"train.learning_rate": 0.1}
    assert tuning.warnings == ("tune: 1 trial failed. The first: The loss is not finite.",)
    with pytest.raises(InputError, match=r"every trial failed.*not finite"):
        tuned(tmp_path / "all", space={"train.learning_rate": [0.5, 0.9]})


@pytest.mark.parametrize(
    ("metrics", "words"), [({}, "validation split is empty"), ({"loss": 1}, "Choose one of loss")]
)
def test_a_metric_that_validation_lacks_stops_the_search(tmp_path, metrics, words):
    with pytest.raises(InputError, match=words):
        tuned(tmp_path, lambda *_: metrics, metric="top5")
