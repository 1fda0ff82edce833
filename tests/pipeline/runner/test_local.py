"""The runner as a function, called again and again in this process."""

import errno
import gc
import os
import signal

import pytest

from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.root import Root
from tidegate.pipeline.root.history import History
from tidegate.pipeline.runner import local

pytestmark = pytest.mark.slow


def process_state():
    return gc.get_threshold(), os.fstat(1).st_ino, signal.getsignal(signal.SIGTERM)


class Listener(Progress):
    def __init__(self):
        super().__init__(self.note)
        self.states = {}

    def note(self, line):
        self.states[line.step] = process_state()


def test_it_runs_many_times_and_leaves_the_process_as_it_is(tmp_path, monkeypatch):
    gc.set_threshold(49_999)  # Not what the command line sets.
    (folder := tmp_path / "Churn [2024]").mkdir()
    path, before, listener = str(write_job(folder)), process_state(), Listener()

    def job(*sets, **flags):
        config = loading.load(path, ["train.device=cpu", *sets])
        return Job(config, Root.of(config, str(tmp_path / "root")), Flags(**flags))

    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    held = local.run(job(push=False), listener)
    assert (held.status, held.cached) == ("held", ()), held.reasons
    assert {*listener.states, "total"} == set(held.seconds)
    assert set(listener.states.values()) == {before}
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == gpus

    refused = local.run(job("gate.min_accuracy=0.99"))
    assert refused.status == "refused"
    assert {"ExampleGen", "Transform", "Trainer"} < set(refused.cached)
    assert not {"DataCheck", "Evaluator", "Pusher"} & set(refused.cached)

    # From the push on, nothing can be written to the history.
    def save(history, entry):
        if (tmp_path / "root/serving/1").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_save(history, entry)

    real_save = History.save
    monkeypatch.setattr(History, "save", save)
    promoted = local.promote(job(), held.run)
    assert "No space left" in promoted.warnings[-1]
    assert (promoted.status, promoted.version, promoted.metrics) == ("pushed", 1, held.metrics)
