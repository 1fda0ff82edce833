"""Before a run, inference reads only the labels of a large table whose features are listed."""

import numpy as np
import pandas as pd
import pytest

from tidegate import defaults
from tidegate.config import Config
from tidegate.dataset import sample
from tidegate.defaults.inference import Inference


@pytest.mark.parametrize("window", [None, "20d"])
def test_the_labels_alone_give_the_same_settings(window, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 400)
    random, rows = np.random.default_rng(0), 900
    pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=rows, freq="H").date,
            "x": random.normal(size=rows),
            "y": np.where(random.random(rows) < 0.06, "yes", "no"),
        }
    ).to_csv(path := tmp_path / "rows.csv", index=False)
    data = {"train": str(path), "label": "y", "window": window}
    config = Config(name="n", data=data, features={"x": "number", "day": "date"})

    whole, quick = (Inference(config, config.left_out(), before_run=b) for b in (False, True))
    defaults.infer(whole)
    defaults.infer(quick)
    assert quick.settings == whole.settings and quick.settings["data.positive"] == "yes"
    assert quick.survey.labels == whole.survey.labels
    assert whole.survey.columns and not quick.survey.columns
