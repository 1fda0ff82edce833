import json
import os
import subprocess
import sys

import pytest

from tidegate import files, threads
from tidegate.threads import ahead

V1 = "cpu,cpuacct/cpu.cfs_{}_us"


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("4:cpu,cpuacct:/pod\n0::/", {V1.format("quota"): "5000", V1.format("period"): "10000"}, 1),
        ("4:cpu,cpuacct:/", {V1.format("quota"): "-1", V1.format("period"): "100000"}, 16),
        ("", {}, 16),
    ],
)
def test_cores_are_the_least_of_the_affinity_and_the_cgroups_limits(
    membership, limits, expected, tmp_path, monkeypatch
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    files.write(str(tmp_path / "proc/self/cgroup"), membership)
    for name, limit in limits.items():
        files.write(str(tmp_path / "sys/fs/cgroup" / name), limit)
    assert threads.cores(tmp_path) == expected


def test_the_users_variables_outrank_ours(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "37,2")
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    assert threads.cores() == 37
    assert threads.environment()["OMP_WAIT_POLICY"] == "active"
    assert "TF_NUM_INTRAOP_THREADS" in threads.environment().keys() - os.environ.keys()


@pytest.mark.parametrize("entry", ["cli.commands", "kubeflow.pod"])
def test_a_command_or_a_pod_limits_the_pools_before_they_start(entry):
    program = f"""
from tidegate import threads
threads.cores = lambda: 1
import tidegate.pipeline.{entry}
import json, pyarrow, threadpoolctl
pools = threadpoolctl.threadpool_info()
print(json.dumps([pyarrow.cpu_count(), *(pool["num_threads"] for pool in pools)]))
"""
    unlimited = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    sizes = json.loads(subprocess.check_output([sys.executable, "-c", program], env=unlimited))
    assert len(sizes) > 1 and set(sizes) == {1}


def test_the_api_leaves_its_callers_environment_alone():
    program = "import os; old = dict(os.environ); import tidegate.api; assert os.environ == old"
    unlimited = {name: value for name, value in os.environ.items() if "THREAD" not in name}
    subprocess.run([sys.executable, "-c", program], env=unlimited, check=True)


def test_an_error_comes_after_the_items_before_it():
    def items():
        yield from (0, 1)
        raise ValueError("the third")

    taken = []
    with pytest.raises(ValueError, match="the third"):
        taken.extend(ahead(items()))
    assert taken == [0, 1]


def test_a_reader_that_stops_early_has_cost_one_more_item_and_closes_its_source():
    events = []

    def items():
        try:
            for item in range(100):
                events.append(item)
                yield item
        finally:
            events.append("closed")

    source = items()
    assert next(ahead(source)) == 0
    assert events == [0, 1, "closed"]
