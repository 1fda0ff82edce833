import numpy as np
import pydantic
import pytest
from sklearn.metrics import precision_score

from tests.modules.toy import rows, toy, train
from tidegate.config import Config, Train


def test_a_goal_out_of_reach_is_told(tmp_path):
    data = {"train": rows(256, noise=30), "validation": rows(400, seed=1, noise=30)}
    data["validation"] = {name: np.tile(cells, 2) for name, cells in data["validation"].items()}
    data["validation"]["label"][400:] = "no"  # So at most half of those selected are right.
    trained = train(toy(data, positive="yes", threshold={"min_precision": 0.9}), tmp_path)
    labels, scores = trained.score()
    (warning,) = trained.record.warnings
    assert "precision of 0.9" in warning
    assert f"with {precision_score(labels, scores.predicted):.3f}" in warning


@pytest.mark.parametrize("goal", [{}, {"min_precision": 0.7, "min_recall": 0.7}])
def test_a_goal_is_one_of_the_two(goal):
    with pytest.raises(pydantic.ValidationError, match="either min_precision or min_recall"):
        Train(threshold=goal)


@pytest.mark.parametrize("train", [{"threshold": 0.3}, {"class_weights": "balanced"}])
def test_a_regression_has_no_use_for_them(train):
    data = {"train": "rows.csv", "label": "y", "task": "regression"}
    with pytest.raises(pydantic.ValidationError, match="is for classes"):
        Config(name="job", data=data, train=train)
