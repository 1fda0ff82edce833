"""Whatever write fails and whatever file is damaged, the version in service loads and is told."""

import json
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_a_third_of_the_failed_writes_and_damaged_files(tmp_path, pytestconfig):
    # In a process of its own, since one in which TensorFlow has started threads cannot fork.
    drill = [sys.executable, "-m", "tests.integration.drills.drill", tmp_path, "3"]
    done = subprocess.run(
        drill, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    print(found["counts"])
    assert not found["wrong"], "\n".join(found["wrong"])
    assert len(found["counts"]) == 8
    assert min(found["counts"].values()) >= 10
