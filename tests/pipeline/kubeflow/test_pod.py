"""The pods' work, called in one process, by the source in a compiled definition."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from kfp import dsl

from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.pipeline.kubeflow import definition, pod
from tidegate.pipeline.kubeflow.deployment import Deployment
from tidegate.pipeline.kubeflow.packed_config import PackedConfig
from tidegate.records.manifest import Manifest

LATER_TASKS = [
    *("example-gen", "statistics-gen", "schema", "data-check"),
    *("transform", "trainer", "evaluator", "pusher"),
]


@pytest.fixture(autouse=True)
def process_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)


def on_its_way(value):
    """What Kubernetes does to a container's arguments and variables. Argo fills in `{{` too."""
    if not isinstance(value, str):
        return value
    return re.sub(r"\$\(\w+\)|\{\{", "", value.replace("$$", "$"))


def compiled(deployment, out):
    definition.write(deployment, str(out))
    spec = next(yaml.safe_load_all(out.read_text()))

    def execute(task, **given):
        """Calls the task's function with its constants, the run's defaults, and what is given."""
        container = spec["deploymentSpec"]["executors"][f"exec-{task}"]["container"]
        exec(container["command"][-1], program := {})
        defaults = spec["root"]["inputDefinitions"]["parameters"]
        inputs = {
            name: source["runtimeValue"]["constant"]
            if "runtimeValue" in source
            else defaults.get(name, {}).get("defaultValue")
            for name, source in spec["root"]["dag"]["tasks"][task]["inputs"]["parameters"].items()
        }
        arguments = {name: on_its_way(value) for name, value in (inputs | given).items()}
        return program[container["args"][-1]](**arguments)

    return spec, execute


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    deployment = Deployment.of(loading.load("census"), "image:1", None)
    return compiled(deployment, tmp_path_factory.mktemp("compiled") / "pipeline.yaml")[1]


class Lost(BaseException):
    """Nothing catches it, as nothing runs in a pod whose machine has gone."""


def lose_the_pod(*_):
    raise Lost


def report(execute, handed, folder):
    metrics, page = dsl.Metrics(), dsl.HTML(uri=str(folder / "page"))
    return *execute("report", run=handed, metrics=metrics, report=page), metrics.metadata


def test_its_packed_config_opens_and_a_stop_reaches_the_report(execute, tmp_path):
    handed = execute("baseline", root=str(tmp_path / "root"), train_data="/nowhere/a.csv")
    assert execute("trainer", run=handed) == handed
    status, reasons, _ = report(execute, handed, tmp_path)
    assert status == "stopped"
    assert "there is no file /nowhere/a.csv" in reasons


def test_a_definition_of_the_last_release_is_told_to_compile_again(execute, tmp_path):
    handed = execute("baseline", version="0.1.0", root=str(tmp_path / "root"))
    status, reasons, _ = report(execute, handed, tmp_path)
    assert status == "stopped"
    assert "compiled by tidegate 0.1.0" in reasons
    assert "Compile it again" in reasons


@pytest.mark.parametrize("odd", ["a$$b", "$(HOME)", "{{x}} 100%24", "escaped:%24"])
def test_what_a_cluster_would_rewrite_arrives_whole(odd, tmp_path, monkeypatch, capfd):
    absent, root = f"{tmp_path}/{odd}.csv", f"{tmp_path}/{odd}"
    settings = {"data.train": absent, "data.ignore": [odd], "kubeflow.env": {"ODD": odd}}
    config = loading.load("census", [f"{key}={json.dumps(v)}" for key, v in settings.items()])
    deployment = Deployment.of(config, "image:1", root)
    spec, execute = compiled(deployment, tmp_path / "train.yaml")
    executors = spec["deploymentSpec"]["executors"]
    for variable in executors["exec-baseline"]["container"]["env"]:
        monkeypatch.setenv(variable["name"], on_its_way(variable["value"]))
    opened, open_root = [], pod.RunRequest.open_root

    def watched(request):
        opened.append((request, open_root(request)))
        return opened[-1][1]

    monkeypatch.setattr(pod.RunRequest, "open_root", watched)
    _, reasons, _ = report(execute, execute("baseline"), tmp_path)
    ((_, arrived),) = opened
    assert (arrived.path, arrived.config.data, os.environ["ODD"]) == (root, config.data, odd)

    exec(executors["exec-stopped"]["container"]["command"][-1], program := {})
    capfd.readouterr()
    with pytest.raises(SystemExit):
        program["_fail"](on_its_way(reasons), 2)
    assert f"there is no file {absent}." in capfd.readouterr().out

    source, query = "sqlite:////shop.db", f"select '{odd}'"
    compiled(deployment.monitoring(source, query), tmp_path / "monitor.yaml")[1]("baseline")
    assert (opened[-1][0].query, opened[-1][0].root) == (query, root)


@pytest.mark.slow
def test_a_retried_run_goes_on_with_the_features_that_it_chose(execute, tmp_path, monkeypatch):
    config = loading.load(str(write_job(tmp_path)), ["features=null"])
    places = {"train_data": config.data.train, "eval_data": config.data.eval}
    packed = PackedConfig.of(config).model_dump()
    handed = execute("baseline", **packed, **places, root=str(tmp_path / "root"))
    monkeypatch.setattr("tidegate.defaults.infer", None)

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

    status, _, metrics = report(execute, handed, tmp_path)
    assert (status, metrics["version"]) == ("pushed", 1)
    # Only a model that reads all three numbers gets this far.
    assert metrics["accuracy"] > 0.9


@pytest.mark.slow
def test_an_inferred_threshold_is_applied_in_the_evaluators_pod(execute, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    rare = pd.DataFrame({"x": x, "y": np.where(x + noise / 4 > 1.6, "fraud", "fine")})
    rare.to_csv(tmp_path / "rare.csv", index=False)
    job = {
        "data": {"train": "rare.csv", "label": "y"},
        "model": {"name": "trees", "effort": "quick"},
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    config, root = loading.load(str(tmp_path / "job.yaml")), tmp_path / "root"
    places = {"train_data": config.data.train, "eval_data": "", "root": str(root)}
    handed = execute("baseline", **PackedConfig.of(config).model_dump(), **places)

    for task in LATER_TASKS:
        assert (root / "artifacts/Decider").exists() == (task == "pusher")
        assert execute(task, run=handed) == handed

    status, _, metrics = report(execute, handed, tmp_path)
    assert status == "pushed" and metrics["recall"] > 0.6
    assert 0 < Manifest.load(str(root / "serving/1")).threshold < 1
