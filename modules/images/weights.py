"""Pretrained ResNet weights, as timm and torchvision name them: finding, checking and reading.

The command line needs their digest before a run, so nothing here imports TensorFlow.
"""

import dataclasses
import functools
import json
import os
import re
from typing import Annotated, Any, Final, Literal

import numpy as np
import numpy.typing as npt
import safetensors
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from tidegate import files, hashing
from tidegate.config import Model
from tidegate.errors import InputError
from tidegate.records.base import Value

Colour = tuple[float, float, float]
Interpolation = Literal["bilinear", "bicubic"]
Shape = tuple[int, ...]

HEAD: Final = "fc"
_WEIGHTS_FILE, _CONFIG_FILE = "model.safetensors", "config.json"


@dataclasses.dataclass(frozen=True)
class ResNetShape:
    """The build of a ResNet."""

    blocks: tuple[int, ...]
    """How many there are in each stage."""
    kernels: tuple[int, ...]
    """The side of each convolution in a block."""
    expansion: int
    """How many times wider a block's output is than its inside."""
    repository: str
    """Where ImageNet weights for it are."""

    def shapes(self) -> dict[str, Shape]:
        """Every tensor of the body, by its name in a weights file."""
        shapes: dict[str, Shape] = {}

        def add(convolution: str, norm: str, inputs: int, outputs: int, side: int) -> int:
            shapes[f"{convolution}.weight"] = (outputs, inputs, side, side)
            for part in ("weight", "bias", "running_mean", "running_var"):
                shapes[f"{norm}.{part}"] = (outputs,)
            return outputs

        width = add("conv1", "bn1", 3, 64, 7)
        for stage, blocks in enumerate(self.blocks):
            for block in range(blocks):
                at, entering = f"layer{stage + 1}.{block}", width
                for n, (side, filters) in enumerate(self.convolutions(stage), start=1):
                    width = add(f"{at}.conv{n}", f"{at}.bn{n}", width, filters, side)
                if entering != width:
                    add(f"{at}.downsample.0", f"{at}.downsample.1", entering, width, 1)
        return shapes

    def convolutions(self, stage: int) -> list[tuple[int, int]]:
        """(side, filters) of each convolution in a block of a stage, counted from 0."""
        *inner, last = self.kernels
        filters = 64 << stage
        return [*((side, filters) for side in inner), (last, filters * self.expansion)]

    @property
    def features(self) -> int:
        return self.convolutions(len(self.blocks) - 1)[-1][1]


RESNETS: Final = {
    "resnet18": ResNetShape((2, 2, 2, 2), (3, 3), 1, "timm/resnet18.a1_in1k"),
    "resnet50": ResNetShape((3, 4, 6, 3), (1, 3, 1), 4, "timm/resnet50.a1_in1k"),
}


class Preprocessing(Value):
    """timm's `pretrained_cfg`. The defaults are torchvision's, for weights that come without."""

    input_size: tuple[Literal[3], PositiveInt, PositiveInt] = (3, 224, 224)
    crop_pct: Annotated[float, Field(gt=0, le=1)] = 0.875
    interpolation: Interpolation = "bilinear"
    mean: Colour = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True)
class Weights:
    reference: str
    """As the user named them."""
    path: str
    """A local safetensors file."""
    shapes: dict[str, Shape]
    preprocessing: Preprocessing
    """Where it has no field set, the weights did not say."""

    @functools.cached_property
    def digest(self) -> str:
        """Covers the tensors and their preprocessing, since either changes the model."""
        return hashing.of_text(hashing.of_file(self.path), self.preprocessing.model_dump_json())

    @property
    def classes(self) -> int:
        """How many classes the pretrained head tells apart; 0 if it was left out."""
        return self.shapes.get(f"{HEAD}.bias", (0,))[0]

    def tensor(self, name: str) -> npt.NDArray[np.float32]:
        """In TensorFlow's order of axes."""
        with safetensors.safe_open(self.path, "numpy") as file:
            values = np.asarray(file.get_tensor(name), np.float32)
        return values.transpose(2, 3, 1, 0) if values.ndim == 4 else values.T

    def require(self, network: str) -> None:
        """Raises an InputError unless these are weights of that network."""
        if (misfit := self._misfit(RESNETS[network])) is None:
            return
        fitting = [name for name, layout in RESNETS.items() if self._misfit(layout) is None]
        cure = (
            f"They are weights of {fitting[0]}: set model.name to that."
            if fitting
            else f"Use weights in timm's layout, such as {RESNETS[network].repository}."
        )
        raise InputError(
            f"model.weights: {self.reference} does not fit {network}: {misfit}.\n{cure}"
        )

    def _misfit(self, layout: ResNetShape) -> str | None:
        needed = layout.shapes()
        if self.classes:
            needed[f"{HEAD}.weight"] = (self.classes, layout.features)
        for name, shape in needed.items():
            if name not in self.shapes:
                return f'it has no tensor "{name}"'
            if self.shapes[name] != shape:
                return f'"{name}" has shape {self.shapes[name]}, not {shape}'
        # A deeper ResNet holds every tensor of a shallower one, and would load without a fault.
        spare = (name for name in self.shapes if name.endswith(".weight") and name not in needed)
        return next((f'the network has no place for "{name}"' for name in spare), None)


def for_model(model: Model) -> Weights | None:
    """The weights that a model starts from, checked against it. None if it takes none."""
    if model.weights and model.name is None:
        raise InputError(
            "model.weights is set, but model.name does not say which network they are for.\n"
            f"Set it to {' or '.join(RESNETS)}."
        )
    if not model.weights or model.name not in RESNETS:
        return None
    weights = fetch(model.weights)
    weights.require(model.name)
    return weights


def fetch(reference: str) -> Weights:
    """From a safetensors file, a folder that holds one, or a Hugging Face repository."""
    if files.is_remote(reference):
        raise InputError(
            f"model.weights: {reference} is neither a local file nor a Hugging Face repository.\n"
            "Download the file and give its path, or name the repository as owner/name."
        )
    if os.path.isdir(reference):
        path = os.path.join(reference, _WEIGHTS_FILE)
    elif (
        os.path.isfile(reference) or os.path.isabs(reference) or reference.endswith(".safetensors")
    ):
        path = reference
    else:
        path = _from_hub(reference)
    config = os.path.join(os.path.dirname(path), _CONFIG_FILE)
    return Weights(reference, path, _shapes(path), _preprocessing(config))


def _from_hub(repository: str) -> str:
    """The cached copy if there is one, so that a rerun is instant and needs no network."""
    import huggingface_hub as hub
    from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError

    try:
        cached = [hub.try_to_load_from_cache(repository, n) for n in (_WEIGHTS_FILE, _CONFIG_FILE)]
        # None means never asked for; a file that the repository lacks is remembered as such.
        if isinstance(cached[0], str) and cached[1] is not None:
            return cached[0]
        try:
            hub.hf_hub_download(repository, _CONFIG_FILE)
        except EntryNotFoundError as missing:
            # A repository may lack a config; one that cannot be reached is another matter.
            if isinstance(missing, LocalEntryNotFoundError):
                raise
        return str(hub.hf_hub_download(repository, _WEIGHTS_FILE))
    except Exception as error:  # The client's HTTP library, and so its errors, vary by release.
        reason = re.split(r"\n|\.(?:\s|$)", str(error).strip())[0] or type(error).__name__
        raise InputError(
            f"model.weights: cannot fetch {repository} from Hugging Face: {reason}.\n"
            f"Check the name and the connection (a private repository needs HF_TOKEN), or download "
            f"its {_WEIGHTS_FILE} and {_CONFIG_FILE} and give the path of the first."
        ) from error


def _shapes(path: str) -> dict[str, Shape]:
    if not os.path.isfile(path):
        raise InputError(
            f"model.weights: there is no file {path}.\n"
            "Give the path of a safetensors file, or a Hugging Face repository as owner/name."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            tensors = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            types = {tensor.get_dtype() for tensor in tensors.values()}
            shapes = {name: tuple(tensor.get_shape()) for name, tensor in tensors.items()}
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(
            f"model.weights: {path} is not a whole safetensors file ({error}).\n"
            "Delete it and download it again. Other formats must be converted first."
        ) from None
    if unusable := types - {"F16", "F32", "F64", "I64"}:
        raise InputError(
            f"model.weights: {path} holds tensors of type {min(unusable)}. Save them as float32."
        )
    return shapes


def _preprocessing(config: str) -> Preprocessing:
    if not os.path.isfile(config):
        return Preprocessing()
    try:
        settings: Any = json.loads(files.read(config))
        return Preprocessing.model_validate(settings.get("pretrained_cfg", settings))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = f"{'.'.join(map(str, error['loc']))}: {error['msg']}"
    except (ValueError, AttributeError):
        problem = "this is not a JSON object"
    raise InputError(
        f"{config}: {problem}.\n"
        "Correct it, or remove the file to use ImageNet's usual preprocessing."
    )
