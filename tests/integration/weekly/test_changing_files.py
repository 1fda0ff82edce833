"""A keyless table gains a column from one run to the next, and then its source stops."""

import os

import pandas as pd
import pytest
from sklearn.datasets import make_classification

from tests.integration.harness import run, tidegate
from tidegate.records.dataset import Dataset


@pytest.mark.slow
def test_a_new_column_keeps_the_eval_rows_and_stale_data_is_not_unchanged(tmp_path):
    values, labels = make_classification(1500, 5, n_redundant=0, class_sep=0.8, random_state=0)
    table = pd.DataFrame(values.round(3)).add_prefix("x").assign(label=labels)
    data, config, root = tmp_path / "week.csv", tmp_path / "tidegate.yaml", tmp_path / "root"
    table.to_csv(data, index=False)
    settings = ["model.name=linear", "data.max_age=8d"]
    tidegate("init", data.name, sets=settings, cwd=tmp_path)
    assert run(config, root)["status"] == "pushed"

    table.assign(remark=[f"call {n}" for n in range(len(table))]).to_csv(data, index=False)
    second = run(config, root)
    before, after = (Dataset.load(str(path.parent)) for path in root.rglob(Dataset.FILE))
    assert before.counts == after.counts
    assert second["compared"] == after.size("eval")

    nine_days_ago = data.stat().st_mtime - 9 * 86_400
    os.utime(data, (nine_days_ago, nine_days_ago))
    stale = run(config, root, expect=2)
    assert stale["status"] == "stopped"
    assert "data.max_age" in stale["reasons"][0]
