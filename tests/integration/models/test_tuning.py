"""A search over the user's own model, in the pods of a definition that has no task for it."""

import json

import pytest

from tests.cloud.programs import REPOSITORY
from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.modules import trainer
from tidegate.pipeline import steps
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.kubeflow import pod
from tidegate.pipeline.kubeflow.packed_config import PackedConfig
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local
from tidegate.records.dataset import split_folder

pytestmark = pytest.mark.slow

OWN = [f"model.name={REPOSITORY}/examples/own_model.py:inference", "features.c=number"]
# Without the search, the model would learn nothing.
OWN += ["train={epochs: 6, optimizer: adam, learning_rate: 1e-9}"]
TUNE = "tune={trials: 2, space: {train.learning_rate: [1e-8, 0.02]}}"


def test_the_best_trial_is_trained_without_a_look_at_eval_and_is_then_cached(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    path, root, fits = str(write_job(tmp_path)), str(tmp_path / "root"), []
    validate = trainer.validate

    def without_eval(request):
        fits.append(json.loads(request.settings["train"])["learning_rate"])
        if len(fits) == 2:
            raise KeyboardInterrupt
        hidden = tmp_path.joinpath(split_folder(request.examples, "eval"))
        aside = hidden.rename(tmp_path / "aside")
        try:
            return validate(request)
        finally:
            aside.rename(hidden)

    monkeypatch.setattr(trainer, "validate", without_eval)
    plain = loading.load(path, OWN)
    data = (plain.data.train, plain.data.eval)
    handed = pod.begin(PackedConfig.of(plain), *data, root, f"'{TUNE}'", Flags())
    for step in steps.of(plain)[1:]:
        if step.id == "Trainer":
            with pytest.raises(SystemExit):
                pod.step(step.id, handed)
        assert pod.step(step.id, handed) == handed
    result = pod.report(handed, str(tmp_path / "page"), lambda name, value: None)
    assert (result.status, result.tuned) == ("pushed", {"train.learning_rate": 0.02})
    assert result.metrics["accuracy"] > 0.9
    assert fits[0] != fits[1] == fits[2], "Only the interrupted trial is made again."

    config = PackedConfig.of(plain).open([TUNE, "gate.min_accuracy=0.6"])
    again = local.run(Job(config, Root.of(config, root)))
    assert {"Tuner", "Trainer"} < set(again.cached)
    assert (again.tuned, again.compared, len(fits)) == (result.tuned, 1000, 3)
