"""The commands that end before any pipeline starts."""

import os
import subprocess

import pytest

from tests.integration.harness import command, tidegate, without_heavy_imports
from tidegate.config import loading
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.train=nowhere.csv", "/nowhere.csv. Correct the path."),
        ("train.epoch=3", 'Did you mean "epochs"?'),
        ("gate.min_accuracy=high", "should be a valid number"),
    ],
)
def test_a_mistake_is_one_message_before_tensorflow_loads(tmp_path, setting, message):
    done, said = without_heavy_imports(
        "run", "census", "--json", sets=[setting], expect=2, cwd=tmp_path
    )
    assert len(said) == 1
    assert message in said[0]
    assert (done.json["status"], done.json["reasons"]) == ("stopped", said)
    assert not os.listdir(tmp_path)


def test_a_bad_flag_still_gives_one_json_object():
    assert tidegate("run", "census", "--json", "--nonsense", expect=2).json["status"] == "stopped"


def test_the_light_commands_stay_light(tmp_path):
    rows = "".join(f"{n % 37},{'yes' if n % 3 else 'no'}\n" for n in range(200))
    (tmp_path / "t.csv").write_text(f"x,y\n{rows}")
    assert "rollback" in without_heavy_imports("--help")[0].stdout
    without_heavy_imports("init", "t.csv", "--label", "y", cwd=tmp_path)
    checked, _ = without_heavy_imports("check", "tidegate.yaml", "--json", cwd=tmp_path)
    assert checked.json["labels"] == {"yes": 133, "no": 67}
    _, said = without_heavy_imports("runs", "tidegate.yaml", cwd=tmp_path, expect=2)
    assert "holds no runs" in said[0]


def test_json_is_utf8_in_any_locale(tmp_path):
    rows = "".join(f"{n % 50},{'sí' if n % 3 else 'no'}\n" for n in range(60))
    (tmp_path / "t.csv").write_text(f"x,y\n{rows}", encoding="utf-8")
    (tmp_path / "job.yaml").write_text("data: {train: t.csv, label: y}")
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = {"cwd": tmp_path, "env": ascii_only, "encoding": "utf-8"}
    assert tidegate("check", "job.yaml", "--json", **options).json["labels"] == {"sí": 40, "no": 20}
    assert "60 train" in tidegate("check", "job.yaml", **options).stdout


def test_init_does_not_overwrite_a_config(tmp_path):
    (tmp_path / "tidegate.yaml").write_text("edited by hand")
    assert "--force" in tidegate("init", "t.csv", cwd=tmp_path, expect=2).stderr
    assert (tmp_path / "tidegate.yaml").read_text() == "edited by hand"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["check", "census", "--json"], 0), (["run", "imagenet", "--json"], 2)],
)
def test_a_reader_that_has_left_changes_nothing(tmp_path, arguments, code):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command(*arguments), stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(writer)
    assert (done.returncode, b"Error" in done.stderr) == (code, False)


def test_init_names_an_out_that_cannot_be_written(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n % 97},{n % 2}\n" for n in range(200)))
    # Permissions do not bind root, so a file stands where the folder should.
    done = tidegate(
        "init", "t.csv", "--label", "y", "--out", "t.csv/a.yaml", cwd=tmp_path, expect=2
    )
    assert "--out t.csv/a.yaml cannot be written" in done.stderr


def test_the_imagenet_preset_says_what_it_needs(tmp_path):
    said = tidegate("run", "imagenet", cwd=tmp_path, expect=2).stderr
    assert "data.train" in said
    assert "data.eval" in said


def test_runs_takes_the_task_from_a_run_and_not_from_a_monitor(tmp_path):
    (path := tmp_path / "job.yaml").write_text(
        "{data: {train: a, label: y}, train: {loss: poisson}}"
    )
    config = loading.load(str(path))
    trained = loading.with_settings(config, {"data.task": "regression", "model.name": "auto"})
    root = Root.of(config, str(tmp_path / "root"))
    with root.for_writing("run"):
        for name, status, used in [("run", "pushed", trained), ("monitor", "healthy", config)]:
            result = Result(status=status, metrics={"rmse": 1.25})
            root.history.begin(name, config=used.as_dict(), result=result)
    heading, *lines = tidegate("runs", path, "--root", root.path).stdout.splitlines()
    assert "rmse" in heading and ["1.25" in line for line in lines] == [True, True]
