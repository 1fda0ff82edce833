import json
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError
from safetensors.numpy import save_file

from tidegate.config import Model
from tidegate.config.model import PRETRAINED
from tidegate.errors import InputError
from tidegate.modules.images import weights

RESNET18 = weights.RESNETS["resnet18"]


def save(folder, tensors, config=None):
    save_file(tensors, folder / "model.safetensors")
    if config is not None:
        (folder / "config.json").write_text(config)
    return str(folder / "model.safetensors")


def described(shapes):
    return weights.Weights("mine", "unread", shapes, weights.Preprocessing())


def test_kernels_come_in_tensorflows_order(tmp_path):
    kernel = np.arange(2 * 3 * 4 * 5, dtype=np.float16).reshape(2, 3, 4, 5)
    found = weights.fetch(save(tmp_path, {"conv": kernel, "dense": kernel[0, 0]}))
    np.testing.assert_array_equal(found.tensor("conv"), np.einsum("oihw->hwio", kernel))
    np.testing.assert_array_equal(found.tensor("dense"), kernel[0, 0].T)


def test_the_digest_follows_tensors_and_preprocessing_but_not_the_path(tmp_path):
    def digest(folder, value, config=None):
        (tmp_path / folder).mkdir()
        save(tmp_path / folder, {"a": np.full(2, value, np.float32)}, config)
        return weights.fetch(str(tmp_path / folder)).digest

    bicubic = json.dumps({"pretrained_cfg": {"interpolation": "bicubic"}})
    first = digest("first", 1)
    assert digest("moved", 1) == first
    assert first not in (digest("retrained", 2), digest("resampled", 1, bicubic))


@pytest.mark.parametrize(
    ("config", "said"),
    [("{", "not a JSON object"), ('{"pretrained_cfg": {"std": [1, 0, 1]}}', "std.1")],
)
def test_an_unusable_config_is_named(tmp_path, config, said):
    with pytest.raises(InputError, match=f"config.json: .*{said}"):
        weights.fetch(save(tmp_path, {"a": np.ones(1)}, config))


def test_a_missing_or_truncated_file_is_named(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match="there is no file"):
        weights.fetch(str(path))
    save(tmp_path, {"a": np.ones(100)})
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        weights.fetch(str(path))


@pytest.mark.parametrize(
    ("shapes", "said"),
    [
        (weights.RESNETS["resnet50"].shapes(), "weights of resnet50: set model.name"),
        (weights.ResNetShape((3, 4, 6, 3), (3, 3), 1).shapes(), 'no place for "layer1.2.conv1'),
        ({"encoder.weight": (3, 3)}, r'(?s)no tensor "conv1.weight".*timm/resnet18'),
        ({**RESNET18.shapes(), "conv1.weight": (64, 1, 7, 7)}, r"has shape \(64, 1, 7, 7\)"),
    ],
)
def test_weights_of_another_network_are_refused(shapes, said):
    with pytest.raises(InputError, match=said):
        described(shapes).require("resnet18")


def test_weights_need_a_network_that_takes_them():
    assert weights.for_model(Model(name="cnn", weights="never/fetched")) is None


@pytest.fixture
def hub(monkeypatch):
    """A hub with nothing cached, which answers each file's name with a path or an error."""
    answers = {}

    def download(repository, name, revision):
        answers.setdefault("asked", []).append((repository, name, revision))
        if isinstance(answers[name], Exception):
            raise answers[name]
        return answers[name]

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return answers


def test_a_repository_may_lack_a_config_but_must_be_reached(hub, tmp_path):
    hub["model.safetensors"] = save(tmp_path, {"a": np.ones(1)})
    hub["config.json"] = EntryNotFoundError("no such file")
    assert weights.fetch("some/model").preprocessing == weights.Preprocessing()

    hub["config.json"] = LocalEntryNotFoundError("no connection")
    with pytest.raises(InputError, match=r"(?s)cannot fetch some/model.*no connection.*download"):
        weights.fetch("some/model")


def test_a_revision_is_asked_for_and_its_commit_is_recorded(hub, tmp_path):
    (snapshot := tmp_path / "0123abc").mkdir()
    hub["model.safetensors"] = hub["config.json"] = save(snapshot, {"a": np.ones(1)})
    assert weights.fetch("some/model@v2").pinned == "some/model@0123abc"
    assert hub["asked"] == [
        ("some/model", "model.safetensors", "v2"),
        ("some/model", "config.json", "0123abc"),
    ]
    assert weights.fetch(str(snapshot)).pinned is None

    hub["model.safetensors"] = LocalEntryNotFoundError("no such revision")
    with pytest.raises(InputError, match=r"(?s)cannot fetch some/model@v3.*the revision"):
        weights.fetch("some/model@v3")


@pytest.mark.parametrize(("name", "published"), [("resnet18", 1.81), ("resnet50", 4.09)])
def test_multiplications_are_those_that_torchvision_gives(name, published):
    assert weights.RESNETS[name].multiplications(224) / 1e9 == pytest.approx(published, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", weights.RESNETS)
def test_published_weights_fit_and_are_then_found_without_the_network(name, monkeypatch):
    model = Model(name=name, weights=PRETRAINED[name])
    found = weights.for_model(model)
    assert found.classes == 1000
    assert (found.preprocessing.interpolation, found.preprocessing.crop_pct) == ("bicubic", 0.95)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert weights.for_model(model).path == found.path


def test_tensorflow_is_not_imported():
    script = "import sys, tidegate.modules.images.weights; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
