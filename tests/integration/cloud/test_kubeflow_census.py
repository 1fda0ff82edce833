"""The compiled census definition, executed by current Kubeflow Pipelines' local runner."""

import gzip
import os
from pathlib import Path

import pytest

from tests.cloud import jobs
from tests.cloud.kfp_execution import execute
from tests.integration.harness import tidegate
from tidegate.config import loading

pytestmark = pytest.mark.slow

TASKS = [
    *("baseline", "example-gen", "statistics-gen", "schema", "data-check"),
    *("transform", "trainer", "evaluator", "pusher", "report"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubeflow")
    out = ("--out", folder / "census.yaml")
    tidegate("compile", "census", "--image", "python-and-tidegate", *out)
    return folder


@pytest.fixture(scope="module")
def first(folder):
    """A definition has three kinds of task that load tidegate, and one of each starts afresh."""
    afresh = ("baseline", "trainer", "report")
    return execute(folder / "census.yaml", afresh, root=str(folder / "root"))


def test_it_pushes_what_a_local_run_does(first, folder, tmp_path_factory):
    _, local = jobs.local_census(tmp_path_factory)
    assert first.tasks == dict.fromkeys(TASKS, True)
    assert (folder / "root/serving/1/saved_model.pb").is_file()
    counts = {split: first.metrics[f"{split}_examples"] for split in local["examples"]}
    assert counts == local["examples"]
    assert first.metrics["accuracy"] == pytest.approx(local["metrics"]["accuracy"], abs=0.005)
    assert f"{first.metrics['accuracy']:.4f}" in first.report


def test_new_data_is_compared_with_the_first_model_and_a_refusal_is_seen_as_one(first, folder):
    lines = gzip.decompress(Path(loading.load("census").data.train).read_bytes()).splitlines()
    (folder / "few.csv").write_bytes(b"\n".join(lines[:1500]))
    second = execute(
        folder / "census.yaml",
        root=str(folder / "root"),
        train_data=str(folder / "few.csv"),
        overrides="gate.min_accuracy=0.5 train.epochs=1",
        accept_data_changes=True,
    )
    assert second.tasks == dict.fromkeys(TASKS, True) | {"refused": False}
    assert os.listdir(folder / "root/serving") == ["1"]
    assert second.metrics["train_examples"] + second.metrics["validation_examples"] == 1500

    runs = tidegate("runs", "census", "--root", folder / "root", "--json").json["runs"]
    assert [(run["status"], run["version"]) for run in runs] == [("pushed", 1), ("refused", 1)]
    (reason,) = runs[1]["reasons"]
    assert f"{first.metrics['accuracy']:.4f}" in reason
    assert f"{second.metrics['accuracy']:.4f}" in reason
    assert reason in second.log.partition("Executing task 'refused'")[2]
    assert f"{first.metrics['accuracy']:.4f}" in second.report
