"""A skewed price in the billions, from `init` to `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn

from tests.integration.harness import forked, run, tidegate

pytestmark = pytest.mark.slow

QUICK = ["model.effort=quick", "gate.slices=[district]"]


def houses(rows, seed):
    random = np.random.default_rng(seed)
    area, age = random.lognormal(4, 0.5, rows).round(1), random.integers(100, size=rows)
    district = random.choice(["harbour", "hills", "plain"], rows)
    worth = 3e7 * area * np.where(district == "harbour", 2, 1) * (1 - age / 200)
    price = (worth * random.lognormal(0, 0.1, rows)).round()
    return pd.DataFrame({"area": area, "age": age, "district": district, "price": price})


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")
    houses(2000, seed=1).to_csv(folder / "train.csv", index=False)
    houses(1500, seed=2).to_csv(folder / "eval.csv", index=False)
    tidegate("init", "train.csv", "--label", "price", "--eval", "eval.csv", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def first(job):
    return run(job / "tidegate.yaml", job / "root", sets=QUICK)


def test_predict_on_the_eval_file_gives_what_the_gate_reported(job, first):
    arguments = ("tidegate.yaml", "eval.csv", "--root", "root", "--out", "scores.csv")
    forked("predict", *arguments, cwd=job)
    # The answers are float32, and the file has the shortest digits that tell each.
    scores = pd.read_csv(job / "scores.csv")[["prediction", "low", "high"]].astype(np.float32)
    actual, predicted = pd.read_csv(job / "eval.csv").price, scores.prediction.astype(float)

    assert first["status"] == "pushed"
    assert first["metrics"] == pytest.approx(
        {
            "rmse": sklearn.root_mean_squared_error(actual, predicted),
            "mae": sklearn.mean_absolute_error(actual, predicted),
            "wape": sklearn.mean_absolute_error(actual, predicted) / np.mean(np.abs(actual)),
            "r2": sklearn.r2_score(actual, predicted),
            "coverage": actual.between(scores.low, scores.high).mean(),
        },
        rel=1e-6,
    )
    assert first["metrics"]["r2"] > 0.9 and 0.85 < first["metrics"]["coverage"] < 0.95

    page = Path(first["report"]).read_text(encoding="utf-8")
    worst = (predicted - actual).abs().idxmax()
    assert f"{actual[worst]:,.0f}" in page.partition("Largest residuals")[2]


def test_a_model_that_has_lost_a_column_is_refused(job, first):
    worse = run(
        job / "tidegate.yaml", job / "root", sets=[*QUICK, "features.district=null"], expect=3
    )

    assert worse["version"] == first["version"]
    assert worse["served_metrics"] == pytest.approx(first["metrics"])
    (reason,) = worse["reasons"]
    assert reason.startswith(f"RMSE is {worse['metrics']['rmse']:,.0f}, against")
