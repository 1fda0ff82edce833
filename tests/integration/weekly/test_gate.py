"""A served model that has learnt from today's eval rows does not block its honest successor."""

import numpy as np
import pandas as pd
import pytest

from tests.integration.harness import run

pytestmark = pytest.mark.slow

CONFIG = """\
name: log
data: {train: log.csv, label: late, key: id, split_by: null}
features: {load: number, day: category}
model: {name: wide_deep}
train: {epochs: 15}
gate: {metric: auc, confidence: null}
"""


def write_job(folder):
    """Each day has weather of its own, which a model knows only for the days that it has seen."""
    random, day = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    load = random.normal(size=len(day)).round(4)
    late = load + random.normal(size=60)[day] + random.normal(size=len(day)) / 4 > 0
    columns = {
        "date": pd.Timestamp("2024-03-01") + pd.to_timedelta(day, "D"),
        "day": [f"day {number}" for number in day],
        "load": load,
        "late": np.where(late, "yes", "no"),
    }
    pd.DataFrame(columns).to_csv(folder / "log.csv", index_label="id")
    (folder / "job.yaml").write_text(CONFIG)
    return folder / "job.yaml"


def test_a_split_by_date_replaces_a_random_one(tmp_path):
    job, root = write_job(tmp_path), tmp_path / "root"
    flattered = run(job, root)
    honest = run(job, root, "--accept-data-changes", sets=["data.split_by=date"])

    assert honest["metrics"]["auc"] < flattered["metrics"]["auc"] - 0.05
    assert (honest["status"], honest["version"]) == ("pushed", 2)
    assert flattered["compared"] == 0 < honest["compared"] < honest["examples"]["eval"] / 3
