"""A command that does not train applies an override, or refuses it."""

import shutil
from pathlib import Path

import pytest

import tidegate
from tests.integration.harness import without_heavy_imports
from tidegate.errors import InputError
from tidegate.pipeline.cli.options import open_root

ARCHIVE = Path(__file__).parents[2] / "released/root-75224c0.tar.xz"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    shutil.unpack_archive(ARCHIVE, folder := tmp_path_factory.mktemp("released"))
    return str(folder / "job/job.yaml"), str(folder / "job/root")


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        *((each, "train.threshold=0.2") for each in ("predict", "monitor", "serve", "promote")),
        *((each, "model.name=trees") for each in ("rollback", "clean", "runs", "report")),
        ("predict", "train={threshold: 0.2}"),
        ("predict", "data.key=null"),
        ("predict", "data.positive=no"),
        ("predict", "data.max_bad_rows=5"),
        ("predict", "gate.min_accuracy=0.9"),
        ("predict", "features.extra=number"),
        ("predict", "notify.on=[failed]"),
        ("monitor", "data.window=28d"),
        ("monitor", "drift.shift=stop"),
        ("promote", "data.eval_share=0.4"),
    ],
)
def test_an_override_that_would_do_nothing_is_refused(job, command, setting):
    key = setting.partition("=")[0]
    with pytest.raises(InputError, match=f"{command} cannot apply the override of {key},"):
        open_root(command, *job, [setting])


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("run", "train.threshold=0.2"),
        ("predict", "data.separator=;"),
        ("predict", "data={train: other.csv, label: label, decimal: ','}"),
        ("predict", "drift.columns.x=off"),
        ("monitor", "gate.floors.auc=0.7"),
        ("monitor", "data.max_bad_rows=5"),
        ("promote", "gate.min_accuracy=0.9"),
        ("runs", "gate.metric=auc"),
    ],
)
def test_one_that_applies_is_in_the_config(job, command, setting):
    assert open_root(command, *job, [setting]).config != open_root(command, *job, []).config


def test_one_may_repeat_what_that_version_or_run_was_trained_with(job):
    second = "features.b=number"  # Version 1 lacks it.
    open_root("predict", *job, [second, "train.epochs=8", "train.seed=0", "train.threshold=null"])
    open_root("rollback", *job, [second])
    open_root("promote", *job, [second, "features.c=number"], 3)
    for command in ("predict", "promote"):
        with pytest.raises(InputError, match=r"features\.b"):
            open_root(command, *job, [second], 1)


def test_the_command_and_the_api_refuse_a_threshold(job, tmp_path):
    (config, root), rows = job, Path(job[0]).with_name("eval.csv")
    line = "predict", config, rows, "--out", tmp_path / "out.csv", "--root", root
    _, said = without_heavy_imports(*line, sets=["train.threshold=0.2"], expect=2)
    assert "train.threshold" in said[0] and not (tmp_path / "out.csv").exists()
    for call in (tidegate.predict, tidegate.monitor):
        with pytest.raises(InputError, match=r"cannot apply the override of train\.threshold"):
            call(config, rows, root=root, overrides={"train.threshold": 0.2})
