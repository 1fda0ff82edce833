"""The tutorial's job, from raw events to a rollback, by the commands on its page."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import tidegate
from tests.integration import harness, tutorial, warm
from tidegate.records.encoding import CODE_BITS, Encoding
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tidegate.DataWarning")]

DATA = tutorial.CHECKOUT / "data/groceries"
TODAY = pd.Timestamp("2017-12-04")
# In order: each of tidegate's commands, its exit code, and what it must print.
EXPECTED = [
    ("init", 0, "Wrote churn.yaml"),
    ("run", 0, "Pushed as version 1"),
    ("predict", 0, "predictions of version 1 to at-risk.csv"),
    ("monitor", 0, "Healthy."),
    ("run", 0, "Pushed as version 2"),
    ("run", 2, "looks to be in other units"),
    ("rollback", 0, "Version 3 is in service: a copy of 1."),
    ("runs", 0, "rollback"),
]


class Job:
    def __init__(self, folder):
        (programs := folder / "bin").mkdir()
        warm.script(programs / "tidegate", f'exec {shlex.join(harness.forked_command())} "$@"')
        self.steps = tutorial.follow(folder, programs)
        self.config, self.root = folder / tutorial.WORK / "churn.yaml", folder / tutorial.ROOT
        self.scores = pd.read_csv(folder / tutorial.WORK / "at-risk.csv", index_col="household")
        self.baskets = pd.read_csv(DATA / "baskets.csv.gz", parse_dates=["time"])
        self.past = self.baskets[self.baskets.time < TODAY]
        self.households = pd.read_csv(DATA / "households.csv")
        self.first = str(self.root / "serving/1")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("tutorial"))


def test_each_command_ends_as_the_page_shows(job):
    own = [step for step in job.steps if step.command.startswith("tidegate")]
    for step, (name, code, words) in zip(own, EXPECTED, strict=True):
        assert (step.command.split()[1], step.code) == (name, code), step.output
        assert words in step.output
        assert words in " ".join(tutorial.PAGE.read_text().split())
    assert [step for step in job.steps if step.code and step not in own] == []
    assert [step.output for step in job.steps if step.command == "echo $?"] == ["2\n"]


def test_it_finds_who_will_stay_away_as_well_as_the_gate_said(job):
    days = (job.baskets.time - TODAY) / pd.Timedelta("1d")
    active, buying = (job.baskets.household[days.between(*ends)] for ends in [(-84, 0), (0, 28)])
    assert sorted(job.scores.index) == sorted(set(active))
    auc = roc_auc_score(~job.scores.index.isin(buying), job.scores.probability_true)
    assert auc > 0.8 and Manifest.load(job.first).metrics["auc"] == pytest.approx(auc, abs=0.06)
    assert job.scores.reason_1.str.startswith("baskets: ").mean() > 0.5


def test_the_monitor_makes_its_own_labels(job):
    runs = harness.forked("runs", job.config, "--root", job.root, "--json").json["runs"]
    (monitored,) = (run for run in runs if run["command"] == "monitor")
    assert monitored["metrics"]["auc"] > 0.8


def test_a_client_of_the_restored_version_gets_the_same_answers_from_the_features(job):
    inputs = tidegate.features(job.config, job.baskets, root=job.root, at=TODAY.date())
    inputs = inputs.set_index("household").loc[job.scores.index]
    assert list(inputs) == [column.name for column in Manifest.load(job.first).columns]
    inputs = inputs.fillna(dict.fromkeys(inputs.select_dtypes(object), ""))
    sent = {name: column.to_numpy() for name, column in inputs.items()}
    answers = Scorer(str(job.root / "serving/3")).score(sent).probabilities[:, 1]
    np.testing.assert_allclose(answers, job.scores.probability_true, atol=1e-5)


def test_the_export_holds_no_joined_value_of_under_five_entities(job):
    slots = Encoding.load(str(Path(job.first, "assets"))).slots
    (income,) = (slot for slot in slots if slot.name == "households: income")
    counts = job.households.income.value_counts()
    assert counts.min() < 5
    common = ["", *counts.index[counts >= 5]]  # Most households have no income on record.
    codes = tf.strings.to_hash_bucket_fast(common, 1 << CODE_BITS).numpy()
    assert set(income.vocabulary) == set(codes)


def test_a_cut_table_stops_a_run(job, tmp_path):
    job.past.to_csv(log := tmp_path / "baskets.csv", index=False)
    job.households[:100].to_csv(cut := tmp_path / "households.csv", index=False)
    sets = [f"data.train={log}", f"related.households.source={cut}"]
    result = harness.run(job.config, job.root, sets=sets, expect=2)
    found = f"households looks cut short: 100 rows, where earlier runs had {len(job.households)}"
    assert found in result["reasons"][0]


def test_a_stale_table_stops_predict(job):
    options = {"root": job.root, "at": "2017-12-11", "related": {"households": job.households}}
    with pytest.raises(tidegate.InputError, match=r"(?s)baskets looks stale.*accept"):
        tidegate.predict(job.config, job.past, **options)
    assert len(tidegate.predict(job.config, job.past, **options, accept="baskets"))


def test_init_takes_events_and_a_related_table_as_frames(job):
    question = {"entity": "household", "time": "time", "predict": "count() == 0", "horizon": "28d"}
    some = job.past[job.past.household < 300]
    config = tidegate.init(some, **question, related={"people": job.households})
    assert {name.partition(": ")[0] for name in config.made_columns} == {"events", "people"}
