"""The gate over several runs on a log."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.integration.harness import forked, run
from tidegate.records.backtest import Backtest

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


def write_weeks(folder, weeks, broken=()):
    """In the `broken` days, 70% of the positives read "no"."""
    random, day = np.random.default_rng(0), np.repeat(np.arange(140), 60)
    load = random.normal(size=len(day)).round(4)
    late = load + random.logistic(size=len(day)) / 2 > 0.5
    late &= ~np.isin(day, broken) | (random.random(len(day)) > 0.7)
    date = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    rows = pd.DataFrame({"date": date, "load": load, "late": np.where(late, "yes", "no")})
    rows[day < 7 * weeks].to_csv(folder / "log.csv", index=False)


def test_a_broken_week_is_kept_back_and_no_later_refit_learns_from_it(tmp_path):
    job, root, week = tmp_path / "job.yaml", tmp_path / "root", range(7 * 16, 7 * 17)
    write_weeks(tmp_path, 16)
    forked("init", tmp_path / "log.csv", "--label", "late", "--out", job, sets=["model.name=trees"])
    assert run(job, root)["version"] == 1
    assert len(Backtest.load(str(root / "private/1")).periods) == 9

    write_weeks(tmp_path, 17, week)
    refused = run(job, root, expect=3)
    assert "2024-04-22 to 2024-04-28" in refused["reasons"][0]
    assert "Labels may be late" in refused["reasons"][0] and refused["version"] == 1

    write_weeks(tmp_path, 18, week)
    pushed = run(job, root)
    assert (pushed["version"], pushed["compared"]) == (2, 420)
    assert f"refitted on {17 * 420:,}" in Path(pushed["report"]).read_text()
    *_, broken, newest = Backtest.load(str(root / "private/2")).periods
    assert broken.kept_back and not newest.kept_back and "log_loss" in newest.changes
    promoted = forked("promote", job, refused["run"], "--root", root, "--json", expect=2).json
    assert "kept back for its newest rows" in promoted["reasons"][0]


@pytest.mark.parametrize("row", [10, 590], ids=["train", "eval"])
def test_a_wild_label_is_named_before_training(tmp_path, row):
    size = np.random.default_rng(0).uniform(50, 150, 600).round(1)
    price = np.where(np.arange(600) == row, 999_999_999, 3 * size + np.arange(600) % 7).round(1)
    date = pd.date_range("2023-01-01", periods=600)
    pd.DataFrame({"date": date, "size": size, "price": price}).to_csv(
        tmp_path / "sales.csv", index=False
    )
    data = "{train: sales.csv, label: price, task: regression, split_by: date}"
    (job := tmp_path / "job.yaml").write_text(f"name: sales\ndata: {data}\n")
    stopped = run(job, tmp_path / "root", expect=2)
    assert f'line {row + 2}, column "price": the label 999999999 would' in stopped["reasons"][0]
    assert "--accept price" in stopped["reasons"][0] and "Trainer" not in stopped["seconds"]
