"""The pods' work, called in one process, by the source in a definition of an earlier release."""

from pathlib import Path

import pytest
import yaml
from kfp import dsl

from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.pipeline.kubeflow.packed_config import PackedConfig

DEFINITION = next(yaml.safe_load_all(Path(__file__).with_name("compiled-by-75224c0.yaml").open()))
TASKS = DEFINITION["root"]["dag"]["tasks"]
LATER_TASKS = [
    *("example-gen", "statistics-gen", "schema", "data-check"),
    *("transform", "trainer", "evaluator", "pusher"),
]


@pytest.fixture(autouse=True)
def process_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)


def execute(task, **given):
    """Calls the task's function with its constants, the run's defaults, and what is given."""
    container = DEFINITION["deploymentSpec"]["executors"][f"exec-{task}"]["container"]
    exec(container["command"][-1], program := {})
    defaults = DEFINITION["root"]["inputDefinitions"]["parameters"]
    inputs = {
        name: source["runtimeValue"]["constant"]
        if "runtimeValue" in source
        else defaults.get(name, {}).get("defaultValue")
        for name, source in TASKS[task]["inputs"]["parameters"].items()
    }
    return program[container["args"][-1]](**inputs | given)


class Lost(BaseException):
    """Nothing catches it, as nothing runs in a pod whose machine has gone."""


def lose_the_pod(*_):
    raise Lost


def report(handed, folder):
    metrics, page = dsl.Metrics(), dsl.HTML(uri=str(folder / "page"))
    return *execute("report", run=handed, metrics=metrics, report=page), metrics.metadata


def test_its_packed_config_opens_and_a_stop_reaches_the_report(tmp_path):
    handed = execute("baseline", root=str(tmp_path / "root"), train_data="/nowhere/a.csv")
    assert execute("trainer", run=handed) == handed
    status, reasons, _ = report(handed, tmp_path)
    assert status == "stopped"
    assert "there is no file /nowhere/a.csv" in reasons


@pytest.mark.slow
def test_a_retried_run_goes_on_with_the_features_that_it_chose(tmp_path, monkeypatch):
    config = loading.load(str(write_job(tmp_path)), ["features=null"])
    places = {"train_data": config.data.train, "eval_data": config.data.eval}
    packed = PackedConfig.of(config).model_dump()
    handed = execute("baseline", **packed, **places, root=str(tmp_path / "root"))
    monkeypatch.setattr("tidegate.components.tables.inference.infer.infer_features", None)

    for task in LATER_TASKS:
        if task == "schema":
            with monkeypatch.context() as fault, pytest.raises(SystemExit) as ended:
                fault.setattr("tidegate.pipeline.runner.launcher.CompiledDag.launch", None)
                execute(task, run=handed)
            assert ended.value.code == 1
        if task == "pusher":
            with monkeypatch.context() as fault, pytest.raises(Lost):
                fault.setattr("tidegate.components.pusher.Release.save", lose_the_pod)
                execute(task, run=handed)
            assert (tmp_path / "root/serving/1").is_dir()
        assert execute(task, run=handed) == execute(task, run=handed) == handed

    status, _, metrics = report(handed, tmp_path)
    assert (status, metrics["version"]) == ("pushed", 1)
    # Only a model that reads all three numbers gets this far.
    assert metrics["accuracy"] > 0.9
