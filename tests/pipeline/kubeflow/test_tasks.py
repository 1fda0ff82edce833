"""The pods' work, called in one process: what KFP's retries may do to a run."""

import pytest

from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.pipeline.job import Flags
from tidegate.pipeline.kubeflow import tasks
from tidegate.pipeline.kubeflow.deployment import NODES
from tidegate.pipeline.kubeflow.packed_config import PackedConfig

pytestmark = pytest.mark.slow


def test_a_retried_run_goes_on_with_the_features_that_it_chose(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    config = loading.load(str(write_job(tmp_path)), ["features=null"])
    data, root = (config.data.train, config.data.eval), str(tmp_path / "root")
    baton = tasks.begin(PackedConfig.of(config), *data, root, "", Flags(push=False))
    monkeypatch.setattr("tidegate.components.tables.inference.infer.infer_features", None)

    for node in NODES[1:]:
        if node == "Schema":
            with monkeypatch.context() as fault, pytest.raises(SystemExit) as ended:
                fault.setattr("tidegate.components.statistics_gen.path", None)
                tasks.step(node, baton)
            assert ended.value.code == 1
        assert tasks.step(node, baton) == tasks.step(node, baton) == baton

    metrics = {}
    result = tasks.report(baton, str(tmp_path / "page"), metrics.__setitem__)
    assert (result.status, result.run, result.cached) == ("held", 1, ())
    # Only a model that reads all three numbers gets this far.
    assert metrics["accuracy"] > 0.9
