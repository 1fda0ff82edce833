"""What `compile` writes. tests/integration executes it."""

import html
import json
import os

import pytest
import yaml

from tests.cloud.jobs import write_images
from tests.cloud.programs import REPOSITORY
from tidegate.config import loading
from tidegate.errors import InputError
from tidegate.pipeline.job import Flags
from tidegate.pipeline.kubeflow import definition, pod
from tidegate.pipeline.kubeflow.deployment import Deployment
from tidegate.pipeline.kubeflow.packed_config import PackedConfig, data_override, data_parameters
from tidegate.pipeline.runner.beam_args import beam_args

DATAFLOW = "beam={runner: dataflow, project: a-project, region: r, temp_location: 'gs://bkt/tmp'}"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.fixture
def compiled(tmp_path):
    def compiled(*sets, root=None):
        out = tmp_path / "pipeline.yaml"
        definition.write(Deployment.of(loading.load("census", sets), "image:1", root), str(out))
        return list(yaml.safe_load_all(out.read_text()))

    return compiled


def resources(spec, task):
    return spec["deploymentSpec"]["executors"][f"exec-{task}"]["container"]["resources"]


def pods(platform):
    return platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


def test_the_defaults_need_no_setting_and_name_nothing_of_this_machine(compiled):
    spec, platform = compiled()
    steps = ["baseline", "example-gen", "statistics-gen", "schema", "data-check", "transform"]
    steps += ["trainer", "evaluator", "pusher", "report"]
    found = spec["root"]["dag"]["tasks"]
    assert [found[step].get("dependentTasks") for step in steps[1:]] == [[s] for s in steps[:-1]]
    assert not any(found[step]["cachingOptions"].get("enableCache") for step in steps)
    assert [step for step in steps if "accelerator" in resources(spec, step)] == ["trainer"]
    assert resources(spec, "trainer")["accelerator"] == {"count": "1", "type": "nvidia.com/gpu"}
    mount = {"pvcMount": [{"constant": "tidegate", "mountPath": "/mnt/tidegate"}]}
    assert pods(platform) == {f"exec-{step}": mount for step in steps}
    root = spec["root"]["inputDefinitions"]["parameters"]["root"]
    assert root["defaultValue"] == "/mnt/tidegate/runs/census"
    assert str(REPOSITORY) not in str(spec)


def test_resources_come_from_the_config(compiled):
    cluster = "{cpu: 0.5, memory: 2G, trainer_cpu: 8, trainer_memory: 64G, gpus: 4, volume: v}"
    spec, platform = compiled(f"kubeflow={cluster}", "kubeflow.gpu_nodes={pool: a100}")
    assert resources(spec, "schema") == {"cpuRequest": 0.5, "memoryRequest": 2, "memoryLimit": 2}
    trainer = resources(spec, "trainer")
    assert (trainer["cpuRequest"], trainer["memoryLimit"]) == (8, 64)
    assert trainer["accelerator"]["count"] == "4"
    assert pods(platform)["exec-trainer"]["nodeSelector"] == {"labels": {"pool": "a100"}}
    assert pods(platform)["exec-schema"]["pvcMount"][0]["constant"] == "v"
    assert "accelerator" not in resources(compiled("train.device=cpu")[0], "trainer")
    with pytest.raises(InputError, match=r"kubeflow\.gpus is 0"):
        compiled("train.device=gpu", "kubeflow.gpus=0")


def test_a_tuner_has_a_task_before_the_trainers_and_the_same_resources(compiled):
    spec, _ = compiled("tune={trials: 2, space: {train.epochs: [1, 2]}}")
    assert spec["root"]["dag"]["tasks"]["trainer"]["dependentTasks"] == ["tuner"]
    assert resources(spec, "tuner") == resources(spec, "trainer")


def test_only_the_first_task_has_a_databases_password_and_from_a_secret(compiled):
    spec, platform = compiled("data.train=postgresql://me:s3cret@db/sales", "data.query=select 1")
    secrets = {task: each.get("secretAsEnv") for task, each in pods(platform).items()}
    variable = {"envVar": "DB_PASSWORD", "secretKey": "DB_PASSWORD"}
    assert secrets.pop("exec-baseline") == [
        {"secretName": "tidegate-database", "keyToEnv": [variable]}
    ]
    assert not any(secrets.values())
    assert "s3cret" not in str([spec, platform])


def test_secrets_are_named_and_never_written(compiled):
    spec, platform = compiled(
        "beam.args=[--s3_secret_access_key=s3cret, --subnetwork=secret-net, '--proxy=${PROXY}']",
        "notify.urls=['slack://s3cret/b/c', '${MAIL}']",
        "kubeflow.secrets={HF_TOKEN: hub/token, MAIL: post}",
        "kubeflow.env={AWS_ENDPOINT_URL: 'http://minio:9000'}",
    )
    assert "s3cret" not in str([spec, platform])
    assert "--subnetwork=secret-net" in str(spec)
    given = {
        key["envVar"]: f"{secret['secretName']}/{key['secretKey']}"
        for secret in pods(platform)["exec-trainer"]["secretAsEnv"]
        for key in secret["keyToEnv"]
    }
    defaults = {n: f"tidegate-secrets/{n}" for n in ("BEAM_ARG_1", "PROXY", "NOTIFY_URL_1")}
    assert given == defaults | {"HF_TOKEN": "hub/token", "MAIL": "post/MAIL"}
    listed = spec["deploymentSpec"]["executors"]["exec-trainer"]["container"]["env"]
    variables = {each["name"]: each["value"] for each in listed}
    assert variables["AWS_ENDPOINT_URL"] == "http://minio:9000"
    for cache in ("CUDA_CACHE_PATH", "HF_HUB_CACHE"):
        assert variables[cache].startswith("/mnt/tidegate/cache/")


def test_a_step_reads_a_hidden_argument_from_its_environment(monkeypatch):
    config = loading.load("census", ["beam.args=['--jdbc=mysql://me:s3cret@db']"])
    arrived = PackedConfig.of(config).open()
    with pytest.raises(InputError, match="BEAM_ARG_1 is not in the environment"):
        beam_args(arrived)
    monkeypatch.setenv("BEAM_ARG_1", "mysql://me:s3cret@db")
    assert beam_args(arrived) == beam_args(config)


def test_the_largest_job_that_compiles_fits_twice_in_a_variable(compiled, tmp_path):
    def with_weights(count):
        (tmp_path / "model.py").write_text(f"WEIGHTS = '{os.urandom(count).hex()}'")
        return compiled(f"model.name={tmp_path}/model.py:network")[0]

    spec = with_weights(34_000)
    parts = [
        spec["root"]["dag"]["tasks"]["baseline"],
        spec["components"]["comp-baseline"],
        spec["deploymentSpec"]["executors"]["exec-baseline"],
    ]
    assert 100_000 < 2 * len(json.dumps(json.dumps(parts))) < 128 * 1024
    with pytest.raises(InputError, match="on the volume"):
        with_weights(38_000)


@pytest.mark.parametrize("names", [[f"column {n}" for n in range(3000)], ["{{inputs}}"]])
def test_a_config_that_a_template_could_not_hold_is_encoded(names):
    config = loading.load("census", [f"data.ignore={json.dumps(names)}"])
    packed = PackedConfig.of(config)
    assert packed.config == ""
    assert packed.open().data.ignore == tuple(names)


def test_dataflow_takes_the_steps_image_and_mysql_its_password_from_a_secret(compiled, monkeypatch):
    monkeypatch.setenv("TIDEGATE_MYSQL_PASSWORD", "s3cret")
    sets = ["data.train=gs://b/a.csv", "data.eval=null", "metadata.mysql={host: h, database: d}"]
    spec, platform = compiled(DATAFLOW, *sets, root="gs://b/root")
    inputs = spec["root"]["dag"]["tasks"]["baseline"]["inputs"]["parameters"]
    config = yaml.safe_load(inputs["config"]["runtimeValue"]["constant"])
    assert (config["beam"]["runner"], config["beam"]["image"]) == ("dataflow", "image:1")
    (secret,) = pods(platform)["exec-pusher"]["secretAsEnv"]
    assert secret["keyToEnv"] == [{"envVar": "TIDEGATE_MYSQL_PASSWORD", "secretKey": "password"}]
    assert "s3cret" not in str([spec, platform])


@pytest.mark.parametrize("source", ["census", "fashion", "examples/classic_census.yaml"])
def test_a_config_comes_out_of_its_packing_as_it_went_in(source):
    path = source if source in loading.presets() else str(REPOSITORY / source)
    config = loading.load(path, ["data.positive='null'", "gate.max_regression=0.00001"])
    data = [data_override(key, path) for key, path in data_parameters(config).items()]
    assert PackedConfig.of(config).open(data).as_dict() == config.as_dict()


def test_a_list_of_files_is_one_parameter_and_each_must_be_in_reach():
    config = loading.load("census", ["data.train=[/mnt/tidegate/a.csv, /elsewhere/b.csv]"])
    data = [data_override(key, path) for key, path in data_parameters(config).items()]
    assert PackedConfig.of(config).open(data).data == config.data
    (sentence,) = Deployment.of(config, None, None).unreachable_paths()
    assert sentence.startswith("data.train: the steps cannot reach /elsewhere/b.csv")


def test_a_users_model_travels_with_the_files_that_it_imports(tmp_path):
    config = write_images(tmp_path)
    (tmp_path / "model.py").write_bytes(
        b"# coding: latin-1\n# \xe9 {{x}}\nfrom . import sizes\nfrom blocks import conv\n"
    )
    (tmp_path / "blocks").mkdir()
    (tmp_path / "blocks/conv.py").write_text("SIZE = 3\n")
    (tmp_path / "sizes.py").write_text("WIDTH = 3\n")
    (tmp_path / "private.py").write_text("KEY = 1\n")
    packed = PackedConfig.of(loading.load(str(config)))
    assert "{{" not in packed.config + packed.attachments
    file, function = packed.open().model.own_code
    assert (function, os.path.basename(file)) == ("network", "model.py")
    assert sorted(os.listdir(os.path.dirname(file))) == ["blocks", "model.py", "sizes.py"]
    with open(file, "rb") as arrived:
        assert arrived.read() == (tmp_path / "model.py").read_bytes()

    (tmp_path / "blocks/conv.py").write_text(f"WEIGHTS = '{os.urandom(100_000).hex()}'")
    with pytest.raises(InputError, match="on the volume"):
        PackedConfig.of(loading.load(str(config)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"train_data": "/nowhere/a.csv"}, "there is no file /nowhere/a.csv"),
        ({"overrides": "train.epoch=3"}, "train.epoch is not a setting"),
        ({"overrides": "name='open"}, "quote is not closed"),
        ({"train_data": "[/a.csv]"}, "is not a JSON list"),
        ({"accept": "'wind speed"}, "accept: a quote is not closed"),
        ({"version": "0.0.1"}, "compiled by tidegate 0.0.1"),
    ],
)
def test_bad_parameters_stop_the_run_and_still_reach_the_report(tmp_path, changes, words):
    packed = PackedConfig.of(loading.load("census"))
    given = {"train_data": "preset:census/adult.data.gz", "overrides": ""} | changes
    packed = packed.model_copy(update={"version": given.pop("version", packed.version)})
    handed = pod.begin(packed, **given, eval_data="", root=str(tmp_path / "root"), flags=Flags())
    assert pod.step("Trainer", handed) == handed
    result = pod.report(handed, str(tmp_path / "page"), lambda name, value: None)
    assert result.status == "stopped"
    assert words in result.reasons[0]
    assert words in html.unescape((tmp_path / "page").read_text())


def test_compile_replaces_a_definition_but_never_a_config(compiled, tmp_path):
    compiled()
    definition.check_target(str(tmp_path / "pipeline.yaml"))
    with pytest.raises(InputError, match="not a compiled definition"):
        definition.check_target(str(write_images(tmp_path)))
