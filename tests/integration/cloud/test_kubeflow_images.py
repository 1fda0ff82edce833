"""An image job with a model of the user's own, executed by current KFP's local runner."""

import shutil

import pytest

from tests.cloud import jobs
from tests.cloud.kfp_execution import execute
from tests.integration.harness import tidegate
from tidegate.records.manifest import Manifest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    """All that the steps have: the definition and the images. The user's folder is gone."""
    laptop, volume = tmp_path_factory.mktemp("laptop"), tmp_path_factory.mktemp("volume")
    sets = [f"kubeflow.mount={volume}", f"data.train={volume}/train", f"data.eval={volume}/eval"]
    out = ("--image", "python-and-tidegate", "--out", volume / "stripes.yaml")
    tidegate("compile", jobs.write_images(laptop), *out, sets=sets)
    for split in ("train", "eval"):
        shutil.move(laptop / split, volume)
    shutil.rmtree(laptop)
    return volume


def test_the_users_model_and_classes_reach_the_steps(volume):
    execution = execute(volume / "stripes.yaml")
    assert execution.failed == []
    assert execution.metrics["eval_examples"] == 40
    assert execution.metrics["accuracy"] >= 0.9
    export = volume / "runs/stripes/serving/1"
    assert b"own_braces" in (export / "saved_model.pb").read_bytes()
    assert Manifest.load(str(export)).classes == ("down", "across")


def test_bad_data_ends_as_stopped_with_a_report(volume):
    broken = shutil.copytree(volume / "train", volume / "broken")
    (broken / "down/7.png").write_bytes(b"\x89PNG torn")
    execution = execute(volume / "stripes.yaml", train_data=str(broken), root=str(volume / "other"))
    assert execution.failed == ["stopped"]
    assert "7.png" in execution.report
    assert "7.png" in execution.log.partition("Executing task 'stopped'")[2]
    assert sorted(path.name for path in (volume / "other/artifacts").iterdir()) == [
        "Baseline",
        "ExampleGen",
    ]
