"""From a table with 1% positives to a model that finds them, with nothing but `init` and `run`."""

import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score

from tests.integration.harness import run, tidegate


@pytest.mark.slow
def test_the_config_from_init_finds_a_rare_class_as_gradient_boosting_does(tmp_path):
    values, is_fraud = make_classification(
        30_000, 12, n_informative=6, weights=[0.99], flip_y=0, random_state=2
    )
    table = pd.DataFrame(values.round(4)).add_prefix("x")
    table["outcome"] = ["fraud" if each else "fine" for each in is_fraud]
    train, held_out = table[:20_000], table[20_000:]
    train.to_csv(tmp_path / "train.csv", index=False, sep=";", decimal=",")
    held_out.to_csv(tmp_path / "eval.csv", index=False)

    tidegate("init", "train.csv", "--eval", "eval.csv", "--label", "outcome", cwd=tmp_path)
    result = run(tmp_path / "tidegate.yaml", tmp_path / "root")

    boosting = HistGradientBoostingClassifier(random_state=0)
    boosting.fit(train.drop(columns="outcome"), train["outcome"])
    predicted = boosting.predict(held_out.drop(columns="outcome"))
    reference = f1_score(held_out["outcome"], predicted, pos_label="fraud")
    assert result["status"] == "pushed"
    assert result["metrics"]["f1"] > max(0.3, reference - 0.05)
