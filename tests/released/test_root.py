"""A root that a release made goes on working. make_root.py says how it was made."""

import csv
import shutil
from pathlib import Path

import pytest

from tests.integration.harness import forked, run

SECOND = ["features.b=number"]


def rows(path):
    with open(path) as file:
        return [(r["id"], float(r["probability_yes"])) for r in csv.DictReader(file)]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["75224c0", "ddf1b97"])
def test_every_command_works_on_a_released_root(release, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"root-{release}.tar.xz"), tmp_path)
    folder = tmp_path / "job"
    config, root = folder / "job.yaml", folder / "root"

    def command(name, *arguments):
        return forked(name, config, *arguments, "--root", root)

    def history():
        return [(r["status"], r["version"]) for r in command("runs", "--json").json["runs"]]

    assert history() == [("pushed", 1), ("pushed", 2), ("held", 2)]
    assert command("report", 3).stdout.strip() == str(root / "runs/3/report.html")

    promoted = command("promote", 3, "--json").json
    held = command("runs", "--json").json["runs"][2]
    assert (promoted["status"], promoted["version"]) == ("pushed", 3)
    assert promoted["metrics"]["accuracy"] == held["metrics"]["accuracy"]

    command("rollback")
    command("predict", folder / "eval.csv", "--out", tmp_path / "now.csv")
    then = dict(rows(folder / "predictions-2.csv"))
    assert dict(rows(tmp_path / "now.csv")) == pytest.approx(then, abs=1e-6)

    # At this rate nothing is learnt, so the model knows only what it took from version 4.
    still = ["train.warm_start=true", "train.epochs=1", "train.learning_rate=1e-9"]
    warm = run(config, root, sets=[*SECOND, *still])
    second = command("runs", "--json").json["runs"][1]
    assert warm["metrics"]["auc"] == pytest.approx(second["metrics"]["auc"], abs=0.01)
    assert history()[3:] == [("pushed", 3), ("pushed", 4), ("pushed", 5)]
