"""A scheduled job on `init`'s config, and the files that a bad week sends it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tidegate.config import loading
from tidegate.defaults import init
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local

pytestmark = pytest.mark.slow


def customers(seed, rows=1500, temperature=55):
    random = np.random.default_rng(seed)
    tenure, plan = random.uniform(1, 72, rows), random.choice(["monthly", "yearly"], rows)
    churns = (plan == "monthly") - tenure / 30 + random.normal(0, 0.7, rows) > -0.3
    table = {
        "tenure": tenure.round(1),
        "plan": plan,
        "temp": random.normal(temperature, 4, rows).round(2),
        "churn": np.where(churns, "Yes", "No"),
    }
    return pd.DataFrame(table)


def run(folder, table, *settings, **flags):
    table.to_csv(folder / "week.csv", index=False)
    config = loading.load(str(folder / "job.yaml"), ["model.name=linear", *settings])
    return local.run(Job(config, Root.of(config, str(folder / "root")), Flags(**flags)))


@pytest.fixture(scope="module")
def first_week(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    customers(seed=0).to_csv(folder / "week.csv", index=False)
    draft = init.draft_config(str(folder / "week.csv"), label="churn", out=folder / "job.yaml")
    (folder / "job.yaml").write_text(draft.text)
    result = run(folder, customers(seed=0))
    assert result.status == "pushed" and result.metrics["auc"] > 0.75
    return folder


@pytest.fixture
def job(first_week, tmp_path):
    return shutil.copytree(first_week, tmp_path / "job")


def stopped(result):
    assert (result.status, result.version) == ("stopped", 1), result.reasons
    assert "Trainer" not in result.seconds
    return "\n".join(result.reasons)


def test_a_warmer_week_is_trained_on_with_a_warning(job):
    result = run(job, customers(seed=1, temperature=57))
    assert result.status == "pushed", result.reasons
    assert any(warning.startswith('Column "temp" has shifted') for warning in result.warnings)


def test_inverted_labels_get_through_only_by_name(job):
    table = customers(seed=1).replace({"churn": {"Yes": "No", "No": "Yes"}})
    said = stopped(run(job, table, accept_data_changes=True))
    assert '"churn" looks inverted' in said and said.endswith("--accept churn.")
    assert run(job, table, accept=("churn",)).status == "pushed"


@pytest.mark.parametrize("imperfect", ["filled for nine in ten", "2% noise"])
def test_a_new_column_that_gives_the_label_away_stops(job, imperfect):
    table = customers(seed=1)
    churned, chance = table["churn"] == "Yes", np.random.default_rng(0).random(len(table))
    if imperfect == "2% noise":
        table["reason"] = np.where(churned ^ (chance < 0.02), "closed", "open")
    else:
        table["reason"] = np.where(churned & (chance < 0.9), "moved away", "")
    said = stopped(run(job, table, "features.reason=category", accept_data_changes=True))
    assert '"reason" now gives "churn" away' in said


def test_an_export_cut_short_stops_with_shift_stop_too(job):
    assert "cut short" in stopped(run(job, customers(seed=1)[:300], "drift.shift=stop"))


def test_the_same_rows_twice_stop(job):
    assert "the same rows twice" in stopped(run(job, pd.concat([customers(seed=1)] * 2)))


def test_an_eval_file_inside_the_training_file_stops(job):
    table = customers(seed=1)
    table[:400].to_csv(job / "eval.csv", index=False)
    said = stopped(run(job, table, f"data.eval={job / 'eval.csv'}"))
    assert "400 of the 400 eval rows are also training rows" in said
