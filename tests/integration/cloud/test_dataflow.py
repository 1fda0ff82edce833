"""DataflowRunner against a loopback mock, whose workers have nothing but the installed wheel."""

import json
import re
from pathlib import Path

import pytest

from tests.cloud import dataflow, storage, wheel
from tests.cloud.programs import REPOSITORY, installed
from tests.integration.harness import run
from tests.integration.small_job import write_job

pytestmark = pytest.mark.slow

IMAGE = "registry.example/team/tidegate:1"
BEAM = f"""
beam:
  runner: dataflow
  project: some-project
  region: europe-west4
  temp_location: gs://bucket/tmp
  machine_type: n2-standard-4
  workers: 2
  max_workers: 9
  image: {IMAGE}
"""
JSON_TYPES = {"string": str, "boolean": bool, "integer": int, "number": int | float, "any": object}


@pytest.fixture(scope="module")
def store():
    with storage.running() as store:
        yield store


@pytest.fixture(scope="module")
def service(store, tmp_path_factory):
    python = wheel.environment(tmp_path_factory.mktemp("image"))
    environment = store.environment() | {"PYTHONPATH": str(REPOSITORY / "tests/cloud/site")}
    with dataflow.running(python, environment) as service:
        yield service


@pytest.fixture(scope="module")
def run_on_dataflow(store, service, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    config = write_job(folder)
    config.write_text(config.read_text() + BEAM)
    for split in ("train", "eval"):
        store.put(f"{split}.csv", (folder / f"{split}.csv").read_bytes())
    # Beam allows an endpoint a port only under this name.
    endpoint = service.url.replace("127.0.0.1", "localhost")
    arguments = [f"--dataflow_endpoint={endpoint}", "--no_auth", "--no_use_public_ips"]

    def start(root, expect):
        sets = [f"data.{split}=gs://bucket/{split}.csv" for split in ("train", "eval")]
        sets += [f"beam.args={json.dumps(arguments)}", f"metadata.sqlite={folder / root}.db"]
        return run(config, f"gs://bucket/{root}", sets=sets, expect=expect, env=store.environment())

    return start


@pytest.fixture(scope="module")
def result(run_on_dataflow):
    return run_on_dataflow("good", expect=0)


@pytest.fixture(scope="module")
def submitted(result, service):
    return list(service.submitted)


def test_the_staged_pipelines_do_all_the_work_of_the_beam_steps(result, submitted):
    steps = dict.fromkeys(request.json["labels"]["step"] for request in submitted)
    assert list(steps) == ["examplegen", "statisticsgen", "transform", "evaluator"]
    assert result["status"] == "pushed"
    assert result["examples"]["eval"] == 1000
    assert result["examples"]["train"] + result["examples"]["validation"] == 1500
    assert result["metrics"]["accuracy"] > 0.7


def test_every_job_carries_the_settings(submitted):
    for request in submitted:
        job, environment = request.json, request.json["environment"]
        (pool,) = environment["workerPools"]
        assert request.path == "/v1b3/projects/some-project/locations/europe-west4/jobs"
        assert "Authorization" not in request.headers
        assert (job["type"], job["labels"]["tidegate"]) == ("JOB_TYPE_BATCH", "small")
        assert environment["tempStoragePrefix"].startswith("storage.googleapis.com/bucket/tmp/")
        assert (pool["machineType"], pool["numWorkers"]) == ("n2-standard-4", 2)
        assert pool["autoscalingSettings"]["maxNumWorkers"] == 9
        assert pool["ipConfiguration"] == "WORKER_IP_PRIVATE"
        assert {image["containerImage"] for image in pool["sdkHarnessContainerImages"]} == {IMAGE}
        assert not pool.get("packages")
    # Dataflow refuses a name that a running job has.
    assert len({request.json["name"] for request in submitted}) == len(submitted)


def test_every_job_is_as_googles_description_of_the_api_has_it(submitted):
    packages = Path(installed(".venv-kfp", "python")).parents[1]
    (document,) = packages.glob("lib/*/site-packages/googleapiclient/**/dataflow.v1b3.json")
    schemas = json.loads(document.read_text())["schemas"]

    def faults(value, schema, where):
        schema = schemas[schema["$ref"]] if "$ref" in schema else schema
        if schema["type"] == "array":
            for item in value:
                yield from faults(item, schema["items"], where)
        elif schema["type"] == "object":
            for key, inner in value.items():
                known = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
                yield from faults(inner, known, f"{where}.{key}") if known else [f"{where}.{key}"]
        elif not isinstance(value, JSON_TYPES[schema["type"]]) or (
            "enum" in schema and value not in schema["enum"]
        ):
            yield where

    assert list(faults({"type": "BATCH", "nam": ""}, schemas["Job"], "")) == [".type", ".nam"]
    for request in submitted:
        assert list(faults(request.json, schemas["Job"], "job")) == []
        # These two rules are in the description's prose.
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,1022}[a-z0-9])?", request.json["name"])
        for label in request.json["labels"].items():
            assert re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", "=".join(label))


def test_a_failed_job_fails_the_run_and_is_named(run_on_dataflow, submitted, service, store):
    service.failure = "Traceback (most recent call last):\n  …\nMemoryError: the worker is full"
    result = run_on_dataflow("bad", expect=1)
    assert result["status"] == "failed"
    (reason,) = result["reasons"]
    assert f"Job 2024-01-01_00_00_00-{len(submitted) + 1} " in reason
    assert "the worker is full" in reason
    assert not [name for name in store.objects if name.startswith("bad/serving")]
