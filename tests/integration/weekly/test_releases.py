"""One root through the life of a job. Each fixture is the next thing that happens to it."""

import os
import shutil
from pathlib import Path

import pytest

import tidegate
from tests.integration.harness import forked, run, without_heavy_imports
from tests.integration.small_job import BETTER, WORSE, write_job

pytestmark = pytest.mark.slow

DATA_STEPS = {"ExampleGen", "StatisticsGen", "Schema", "Transform"}


class Job:
    def __init__(self, folder):
        self.folder, self.config, self.root = folder, write_job(folder), folder / "root"

    def run(self, *flags, **options):
        return run(self.config, self.root, *flags, **options)

    def command(self, name, *arguments, **options):
        return forked(name, self.config, *arguments, "--root", self.root, **options)

    def predictions(self):
        self.command("predict", self.folder / "eval.csv", "--out", self.folder / "out.csv")
        return (self.folder / "out.csv").read_text()

    def versions(self):
        return sorted(os.listdir(self.root / "serving"))


def test_refuse_hold_promote_roll_back_move_and_clean(tmp_path):
    job = Job(tmp_path)
    first = job.run()
    accuracy, answers = first["metrics"]["accuracy"], job.predictions()

    worse = job.run(sets=[*WORSE, "gate.min_accuracy=0.6"], expect=3)
    (reason,) = worse["reasons"]
    assert 0.6 < worse["metrics"]["accuracy"] < accuracy
    assert f"{accuracy:.4f}" in reason
    assert f"{worse['metrics']['accuracy']:.4f}" in reason

    held = job.run("--no-push", sets=BETTER)
    assert (held["status"], job.versions()) == ("held", ["1"])
    assert job.command("promote", worse["run"], "--json", expect=3).json["status"] == "refused"
    job.command("clean")
    promoted = job.command("promote", held["run"], "--json").json
    assert (promoted["status"], promoted["version"]) == ("pushed", 2)
    assert promoted["metrics"] == held["metrics"]
    assert promoted["metrics"]["accuracy"] > accuracy + 0.1

    assert 'name: "c"' in (job.root / "schema.pbtxt").read_text()
    job.command("rollback")
    assert job.predictions() == answers
    assert 'name: "c"' not in (job.root / "schema.pbtxt").read_text()

    job.root = Path(shutil.move(job.root, tmp_path / "moved"))
    again = job.run(sets=BETTER)
    assert "Trainer" not in again["cached"]
    assert (again["status"], job.versions()) == ("unchanged", ["1", "2", "3"])
    # Far below version 2, so it passes only if it is compared with the restored model.
    after = job.run(sets=["train.seed=1", "gate.max_regression=0.03"])
    assert (after["status"], after["export"]) == ("pushed", str(job.root / "serving/4"))
    assert not (tmp_path / "root").exists()

    listed, _ = without_heavy_imports("runs", job.config, "--root", job.root, "--json")
    assert [(r["command"], r["status"], r["version"]) for r in listed.json["runs"]] == [
        ("run", "pushed", 1),
        ("run", "refused", 1),
        ("run", "held", 1),
        ("promote", "refused", 1),
        ("promote", "pushed", 2),
        ("rollback", "pushed", 3),
        ("run", "unchanged", 3),
        ("run", "pushed", 4),
    ]
    assert job.command("report", 2).stdout.strip() == str(job.root / "runs/2/report.html")


def test_promoting_needs_no_training_data_though_the_features_were_inferred(tmp_path):
    job = Job(tmp_path)
    job.config.write_text("name: small\ndata: {train: train.csv, label: label, key: id}\n")
    held = job.run("--no-push", sets=["model.effort=quick"])
    (tmp_path / "train.csv").unlink()
    promoted = job.command("promote", held["run"], "--json").json
    assert (promoted["status"], promoted["metrics"]) == ("pushed", held["metrics"])


def test_a_change_reruns_the_steps_that_it_affects(tmp_path):
    job = Job(tmp_path)
    code = shutil.copytree(Path(tidegate.__file__).parent, tmp_path / "code/tidegate")
    # Cache keys follow the copy, which can be edited.
    before = f"from tidegate.pipeline.root import digests as d; d._PACKAGE = d.Path('{code}')"

    def cached(*sets):
        result = job.run("--no-push", sets=sets, before=before)
        return set(result["cached"]) & {*DATA_STEPS, "Trainer"}

    assert cached() == set()
    assert cached("train.epochs=2") == DATA_STEPS

    source = code / "modules/learners/wide_deep.py"
    source.write_text(source.read_text() + "EDITED = True\n")
    assert cached() == DATA_STEPS

    data = tmp_path / "train.csv"
    stat = data.stat()
    data.write_bytes(data.read_bytes().replace(b"0.1", b"0.2", 1))
    os.utime(data, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cached() == set()
