"""`train.refit` on a log in date order, whose newest rows are the ones held out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.integration.harness import forked, run

pytestmark = pytest.mark.slow


def test_the_scores_are_the_measured_models_and_the_answers_the_refitted_ones(tmp_path):
    random, rows = np.random.default_rng(0), 1500
    x, is_new = random.normal(size=rows), np.arange(rows) > 0.85 * rows
    is_rare = random.random(rows) < np.where(is_new, 0.4, 0.01)
    pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=rows, freq="2H").date,
            "x": x,
            "shop": np.where(is_rare, "rare", "usual"),
            "y": np.where(np.where(is_rare, is_new, x > 0), "yes", "no"),
        }
    ).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "ask.csv").write_text("x,shop\n-0.5,rare\n")
    job, root = tmp_path / "job.yaml", tmp_path / "root"
    settings = {
        "data": {"train": "log.csv", "label": "y", "split_by": "day"},
        "features": {"x": "number", "shop": "category"},
        "model": {"name": "tabm"},
        "train": {"refit": True, "max_steps": 200},
        "drift": {"shift": "warn"},
        "gate": {"metric": "accuracy"},  # The measured model is sure and wrong in the rare shop.
    }
    job.write_text(json.dumps(settings))

    result = run(job, root, "--skip-comparison")  # The newest rows are unlike the rest.
    assert result["status"] == "pushed"
    assert result["metrics"]["accuracy"] < 0.9
    assert f"refitted on {rows:,}" in Path(result["report"]).read_text()
    forked("predict", job, tmp_path / "ask.csv", "--root", root, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == ["yes"]
