"""How workers find each other and part again. Threads stand in for the processes."""

import concurrent.futures
import json
import subprocess
import sys
import threading

import pytest

from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.modules.estimator import cluster
from tidegate.modules.estimator.cluster import Cluster, Member, WorkerLostError
from tidegate.pipeline.runner import workers

TWO = {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}
NAMES = ("worker-0", "worker-1")


def describe(monkeypatch, jobs, job="worker", index=0):
    described = {"cluster": jobs, "task": {"type": job, "index": index}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(described))


@pytest.mark.parametrize(
    ("jobs", "job", "index", "assists"),
    [
        (TWO, "worker", 0, False),
        (TWO, "worker", 1, True),
        ({"chief": ["127.0.0.1:3"], **TWO}, "worker", 0, True),
        ({"chief": ["127.0.0.1:3"], **TWO}, "chief", 0, False),
        ({"chief": ["127.0.0.1:3"]}, "chief", 0, False),
    ],
)
def test_who_assists(monkeypatch, jobs, job, index, assists):
    describe(monkeypatch, jobs, job, index)
    assert workers.is_non_chief() is assists


def test_a_cluster_that_cannot_work_is_refused(monkeypatch):
    describe(monkeypatch, {"ps": ["127.0.0.1:3"], **TWO})
    with pytest.raises(InputError, match='has a job "ps"'):
        workers.is_non_chief()
    describe(monkeypatch, TWO, index=2)
    with pytest.raises(InputError, match="worker-2 is not in the cluster"):
        workers.is_non_chief()
    monkeypatch.setenv("TF_CONFIG", "{cluster")
    with pytest.raises(InputError, match="cannot be read"):
        workers.is_non_chief()


def test_a_run_on_its_own_needs_no_files_and_no_tensorflow(tmp_path):
    code = """
import sys
from tidegate.config import Config
from tidegate.pipeline.runner import workers
with workers.as_chief("."):
    workers.require_devices(Config(name="n", data={"train": "t", "label": "l"}))
assert not workers.is_non_chief() and "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not any(tmp_path.iterdir())


def test_a_config_that_demands_a_gpu_fails_without_one(monkeypatch):
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: [])
    config = Config(name="n", data={"train": "t", "label": "l"}, train={"device": "gpu"})
    with pytest.raises(InputError, match="finds no GPU"):
        workers.require_devices(config)


class TestMembers:
    @pytest.fixture(autouse=True)
    def hurried(self, monkeypatch, tmp_path):
        monkeypatch.setattr(cluster, "BEAT_SECONDS", 0.03)
        self.root, self.never = str(tmp_path), threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as self.pool:
            yield
            self.never.set()

    def member(self, index):
        return Member(Cluster(NAMES, NAMES[index]), self.root)

    def assistant(self, train):
        def assist():
            with self.member(1) as member:
                member.assist(train)

        return self.pool.submit(assist)

    def test_a_worker_trains_what_this_runs_chief_orders_whatever_earlier_runs_left(self):
        for order in ("first", "second"):
            orders, both = [], threading.Barrier(2, timeout=60)
            done = self.assistant(lambda order, o=orders, b=both: (o.append(order), b.wait()))
            with self.member(0) as chief:
                chief.admit_workers()
                chief.train_together(order, both.wait)
                done.result(60)
            assert orders == [order]

    def test_a_worker_returns_when_the_chief_has_nothing_to_train(self):
        done = self.assistant(pytest.fail)
        with self.member(0) as chief:
            chief.admit_workers()
        done.result(60)

    def test_a_worker_returns_when_the_chief_fails_while_training(self):
        started = threading.Event()
        done = self.assistant(lambda order: (started.set(), self.never.wait()))
        with pytest.raises(ZeroDivisionError), self.member(0) as chief:
            chief.admit_workers()
            chief.train_together("order", lambda: started.wait() / 0)
        done.result(60)

    def test_a_worker_returns_when_the_chief_falls_silent(self, monkeypatch):
        monkeypatch.setattr(cluster, "SILENCE_SECONDS", 0.3)
        done = self.assistant(pytest.fail)
        self.member(0).admit_workers()
        done.result(60)

    def test_the_chief_does_not_wait_for_a_worker_that_failed(self):
        done = self.assistant(lambda order: 1 / 0)
        with pytest.raises(WorkerLostError, match="worker-1 stopped"), self.member(0) as chief:
            chief.admit_workers()
            chief.train_together("order", self.never.wait)
        assert isinstance(done.exception(60), ZeroDivisionError)

    def test_the_file_of_a_killed_worker_does_not_pass_for_a_worker(self, monkeypatch):
        monkeypatch.setattr(cluster, "ARRIVAL_SECONDS", 0.2)
        self.member(1)._publish()
        with pytest.raises(WorkerLostError, match="worker-1 has not come"):
            self.member(0).admit_workers()
