"""Two processes on loopback, each running the same command."""

import contextlib
import json
import os
import socket
import subprocess

import pytest

from tests.integration.harness import forked_command
from tests.integration.small_job import write_job
from tidegate.records.training import Training

pytestmark = pytest.mark.slow

# Saving batch-norm statistics and stopping early each need both workers to act together.
SETTINGS = [
    "model.batch_norm=true",
    "train.epochs=500",
    "train.checkpoint_steps=15",
    "train.monitor=accuracy",
    "train.patience=3",
    "train.clip_norm=5",
]


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def run_on_both(config, root):
    addresses = free_addresses(2)
    processes = [
        subprocess.Popen(
            forked_command("run", config, "--root", root, "--json", sets=SETTINGS),
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
                )
            },
        )
        for index in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=900)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], outputs
    return json.loads(outputs[0])


def test_two_workers_train_one_model_that_is_gated_and_pushed_once(tmp_path):
    config, root = write_job(tmp_path), tmp_path / "root"
    result = run_on_both(config, root)
    assert (result["status"], result["version"]) == ("pushed", 1)
    assert result["metrics"]["accuracy"] > 0.78
    assert [path.name for path in (root / "runs").iterdir()] == ["1"]
    (record,) = root.rglob(Training.FILE)
    training = Training.load(str(record.parent))
    assert training.devices == "2 workers with 1 CPU each"
    assert 60 <= training.last_step < training.planned_steps

    assert run_on_both(config, root)["status"] == "unchanged"
    assert [path.name for path in (root / "serving").iterdir()] == ["1"]
