import pytest
from tfx.types import standard_artifacts as kinds

from tests.pipeline.root.pushing import load
from tidegate import files, hashing
from tidegate.components import pusher
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Background
from tidegate.records.manifest import Manifest
from tidegate.records.training import REFIT_FOLDER, Refit
from tidegate.releases.release import ReleaseRequest


@pytest.mark.parametrize(
    ("refit", "published"),
    [(None, "Format-Serving"), ({"problem": "it differs"}, "Format-Serving"), ({}, REFIT_FOLDER)],
)
def test_a_refit_is_published_if_it_answers_like_the_measured_model(
    tmp_path, monkeypatch, refit, published
):
    monkeypatch.setattr("tidegate.releases.smoke_test.check", load)
    artifacts = {
        "model": kinds.Model(),
        "blessing": kinds.ModelBlessing(),
        "baseline": kinds.Model(),
        "statistics": kinds.ExampleStatistics(),
        "evaluation": kinds.ModelEvaluation(),
        "pushed_model": kinds.PushedModel(),
    }
    for name, artifact in artifacts.items():
        artifact.uri = str(tmp_path / name)
    artifacts["blessing"].set_int_custom_property("blessed", 1)
    files.write(f"{tmp_path}/statistics/Split-train/FeatureStats.pb", "")
    for name in ("Format-Serving", REFIT_FOLDER):
        files.write(f"{tmp_path}/model/{name}/saved_model.pb", name)
        Manifest(kind="table", classes=("a", "b"), tensors={}).save(f"{tmp_path}/model/{name}")
    if refit is not None:
        Refit(examples=9, measured_examples=7, learnt_eval=True, **refit).save(f"{tmp_path}/model")
    Evaluation(passed=True, metrics={}).save(f"{tmp_path}/evaluation")
    (background := Background(columns={"age": (31.0, None)})).save(f"{tmp_path}/evaluation")
    request = ReleaseRequest(serving=f"{tmp_path}/serving", run=1, data_digest="d", config={})

    pusher.Pusher.test_call(**artifacts, request=request.model_dump_json())
    assert (tmp_path / "serving/1/saved_model.pb").read_text() == published
    manifest = Manifest.load(f"{tmp_path}/serving/1")
    assert manifest.refit == (published == REFIT_FOLDER)
    assert Background.load(f"{tmp_path}/private/1") == background
    assert Background.FILE in manifest.private
    assert manifest.model_digest == hashing.of_folder(f"{tmp_path}/model/{published}")
