import pytest

from tidegate.pipeline import summaries
from tidegate.pipeline.display import Terminal
from tidegate.pipeline.result import Outputs, Result
from tidegate.records.dataset import Spread, Survey
from tidegate.records.evaluation import Difference, Evaluation


@pytest.mark.parametrize(
    ("file", "offered"), [("events.out.tfevents.1.host", True), ("training.json", False)]
)
def test_tensorboard_is_offered_only_where_it_has_curves(tmp_path, capfd, file, offered):
    (tmp_path / file).touch()
    outputs = Outputs(model_run=str(tmp_path))
    summaries.show_result(Terminal(), Result(status="unchanged", version=1), outputs, "")
    assert ("tensorboard" in capfd.readouterr().out) == offered


def test_both_models_are_shown_on_the_examples_that_were_compared(tmp_path, capfd):
    metrics, change = {"auc": 0.7}, Difference(value=0.02, interval=(0.01, 0.03))
    compared = {"compared": 100, "served": {"auc": 0.8}, "differences": {"auc": change}}
    Evaluation(passed=True, size=900, metrics=metrics, **compared).save(str(tmp_path))
    result = Result(status="unchanged", version=1, metrics=metrics, examples={"eval": 900})
    summaries.show_result(Terminal(), result, Outputs(evaluation=str(tmp_path)), "")
    shown = " ".join(capfd.readouterr().out.split())
    assert "model on 100 served on 100 AUC 0.7000 0.8200 0.8000" in shown


def test_check_shows_the_range_of_a_regressions_label(capfd):
    spread = Spread(size=9, mean=120.5, deviation=30, minimum=-4, maximum=2500)
    survey = Survey(rows={"train": 9}, task="regression", labels={}, spread=spread, columns=())
    summaries.show_survey(Terminal(), survey)
    shown = capfd.readouterr().out
    assert "class" not in shown and "label -4 2,500 120.5 30" in " ".join(shown.split())
