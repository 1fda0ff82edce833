"""The Beam steps through a job server, on workers in another process."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.cloud import artifacts, jobs, storage
from tests.cloud.loopback import free_port
from tests.cloud.programs import REPOSITORY, server
from tests.dataset.history import logs
from tests.integration.harness import run
from tidegate.config.loading import PRESETS

pytestmark = pytest.mark.slow

SERVICE = REPOSITORY / "tests/cloud/portable_service.py"
BEAM_STEPS = 4


@pytest.fixture(scope="module")
def store():
    with storage.running() as store:
        yield store


@pytest.fixture(scope="module")
def workers_log(tmp_path_factory):
    return tmp_path_factory.mktemp("beam") / "workers.log"


@pytest.fixture(scope="module")
def portable(store, workers_log):
    """The settings that name a running job server and pool of workers."""
    ports = {"jobs": free_port(), "workers": free_port()}

    def service(role):
        command, log = [sys.executable, SERVICE, role, ports[role]], f"{role}.log"
        options = {"env": store.environment(), "cwd": workers_log.parent}
        return server(command, ports[role], workers_log.with_name(log), **options)

    with service("jobs"), service("workers"):
        yield [
            "beam.runner=portable",
            f"beam.job_server=localhost:{ports['jobs']}",
            f"beam.worker_pool=127.0.0.1:{ports['workers']}",
        ]


def test_census_on_a_shared_disk(portable, workers_log, tmp_path, tmp_path_factory):
    local_root, local = jobs.local_census(tmp_path_factory)
    before = workers_log.read_text().count("worker started")
    shared = f"beam.shared_folders=[{tmp_path}, {PRESETS}]"
    result = run("census", tmp_path, sets=[*portable, shared])
    assert workers_log.read_text().count("worker started") - before >= BEAM_STEPS
    assert (result["status"], result["examples"]) == ("pushed", local["examples"])
    artifacts.assert_same(artifacts.on_disk(tmp_path), artifacts.on_disk(local_root))
    assert result["metrics"] == pytest.approx(local["metrics"], abs=0.005)


def test_a_history_in_a_bucket(portable, store, tmp_path):
    data = {"train": "log", "entity": "customer", "time": "at", "predict": "count() == 0"}
    data |= {"horizon": "14d", "every": "14d", "active": "42d"}
    own = {"orders": {"aggregates": {"count()": ["84d"], "mean(amount)": ["3"]}}}
    config = logs.config(tmp_path, data, own, log=logs.orders())
    (tmp_path / "job.yaml").write_text(config.as_json())
    store.put("log.csv", (tmp_path / "log.csv").read_bytes())
    sets = [*portable, "data.train=gs://bucket/log.csv", f"beam.shared_folders=[{tmp_path}]"]
    sets += ["model.name=trees", "train.refit=false"]
    result = run(tmp_path / "job.yaml", tmp_path / "root", sets=sets, env=store.environment())
    assert result["status"] == "pushed"
    (made,) = tmp_path.glob("root/artifacts/History/rows/*/train")
    pd.testing.assert_frame_equal(pd.read_parquet(made), logs.for_training(config)[0])


def test_images_in_a_bucket(portable, workers_log, store, tmp_path):
    config = jobs.write_images(tmp_path)
    local = run(config, tmp_path / "root")
    for path in map(Path, tmp_path.glob("*/*/*.png")):
        store.put(f"images/{path.relative_to(tmp_path)}", path.read_bytes())
        path.unlink()
    before = workers_log.read_text().count("worker started")
    sets = [f"data.{split}=gs://bucket/images/{split}" for split in ("train", "eval")]
    sets += [*portable, f"metadata.sqlite={tmp_path / 'metadata.db'}"]
    result = run(config, "gs://bucket/root", sets=sets, env=store.environment())
    assert workers_log.read_text().count("worker started") - before >= BEAM_STEPS
    assert (result["status"], result["examples"]) == ("pushed", local["examples"])
    artifacts.assert_same(artifacts.in_bucket(store, "root"), artifacts.on_disk(tmp_path / "root"))
