"""Whatever befalls a run, `serving/` holds whole versions only and the next run goes on."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.integration import warm
from tests.integration.harness import run
from tests.integration.small_job import BETTER, write_job
from tidegate import hashing
from tidegate.releases import smoke_test

pytestmark = pytest.mark.slow

SABOTEUR = Path(__file__).with_name("saboteur.py")
KILLED = -signal.SIGKILL
# Each run must get through the step in which the one before it died. drills/ has every step's
# writes; these are the faults that need a process of their own, or that strike while C++ writes.
FAULTS = [("interrupt", "Transform", 1), ("kill", "Trainer", KILLED)]


def test_a_failed_run_costs_only_time(tmp_path):
    config, root = write_job(tmp_path), tmp_path / "root"
    serving = root / "serving"
    run(config, root)
    in_service = hashing.of_folder(str(serving))

    def sabotage(fault, step, code):
        arguments = [fault, step, "run", config, "--root", root, "--json", "--set", *BETTER]
        done = subprocess.run(
            [warm.python(), SABOTEUR, *arguments], capture_output=True, text=True, timeout=600
        )
        assert done.returncode == code, f"{fault} in {step}:\n{done.stderr}"
        if code == 1:
            assert json.loads(done.stdout)["status"] == "failed"
            assert "Traceback" not in done.stderr

    for fault in FAULTS:
        sabotage(*fault)
        assert os.listdir(serving) == ["1"], fault
        assert hashing.of_folder(str(serving)) == in_service, fault

    # The Pusher's first output comes just after the rename, before the push is recorded.
    sabotage("kill", "Pusher", KILLED)
    smoke_test.check(str(serving / "2"))
    result = run(config, root, sets=BETTER)
    assert (result["status"], result["version"]) == ("unchanged", 2)
    assert sorted(os.listdir(serving)) == ["1", "2"]
