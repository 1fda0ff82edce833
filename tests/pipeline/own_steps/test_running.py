"""The example's steps and some unruly ones, through whole runs in this process."""

import shutil
from pathlib import Path

import pytest

from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples/own_steps.py"
UNRULY = """\
from tfx.components import SchemaGen
from tfx.dsl.component.experimental.annotations import InputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import PushedModel, TransformGraph

def stock(statistics):
    return SchemaGen(statistics=statistics)

@component
def silent(transform_graph: InputArtifact[TransformGraph]):
    assert transform_graph.uri

@component
def late(pushed_model: InputArtifact[PushedModel]):
    raise ConnectionError("nobody is there")

@component
def early(transform_graph: InputArtifact[TransformGraph]):
    return 1 / 0
"""


def test_they_refuse_log_and_fail_and_promote_cannot_pass_them_by(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    path = str(write_job(tmp_path))
    Path("unruly.py").write_text(UNRULY)
    strict = EXAMPLE.read_text().replace("MOST_MEGABYTES = 50", "MOST_MEGABYTES = 0")
    Path("mine.py").write_text(strict)

    def job(*unruly):
        steps = ["mine.py:size_limit", "mine.py:log_to_mlflow", *(f"unruly.py:{f}" for f in unruly)]
        config = loading.load(path, ["model={name: trees, effort: quick}", f"steps={steps}"])
        return Job(config, Root.of(config, "root"))

    refused = local.run(job("stock"))
    assert (refused.status, refused.version) == ("refused", None), refused.reasons
    assert refused.reasons[-1].startswith("SizeLimit refuses the model. 0.")
    assert [remark.step for remark in refused.remarks] == ["Stock", "SizeLimit", "LogToMlflow"]
    assert local.promote(job(), refused.run).reasons == refused.reasons

    shutil.copy(EXAMPLE, "mine.py")
    stopped = local.promote(job("early"), refused.run)
    assert (stopped.status, stopped.version) == ("stopped", None)
    assert "unruly.py, line 19: ZeroDivisionError" in stopped.reasons[0]

    pushed = local.run(job("silent", "late"))
    assert (pushed.status, pushed.version) == ("pushed", 1), pushed.reasons
    assert "Trainer" in pushed.cached
    assert "unruly.py, line 15: ConnectionError: nobody is there" in pushed.warnings[-1]

    import mlflow

    logged = mlflow.search_runs(experiment_names=["small"], output_format="list")
    by_name = {run.info.run_name: run.data for run in logged}
    statuses = {name: data.tags["status"] for name, data in by_name.items()}
    assert statuses == {"run 1": "refused", "run 2": "refused", "run 4": "pushed"}
    assert by_name["run 4"].metrics == pytest.approx(pushed.metrics, abs=1e-6)
    assert by_name["run 4"].params["model.name"] == "trees"
