"""Finds, checks and reads the pretrained weights of a ResNet or a vision transformer.

They come from a local file or from a Hugging Face repository, named `owner/name` or
`owner/name@revision`. The JSON files beside them are in the format of timm or `transformers`. The
command line needs their digest before a run, so nothing here imports TensorFlow.
"""

import dataclasses
import functools
import json
import math
import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Final, Literal, TypeVar

import numpy as np
import numpy.typing as npt
import safetensors
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from tidegate import files, hashing
from tidegate.config import Model
from tidegate.config.model import DINOV2, PRETRAINED, VIT_BASE
from tidegate.errors import InputError
from tidegate.modules.images.shapes import (
    PATCHES,
    POSITIONS,
    RESNETS,
    ResNetShape,
    Shape,
    TransformerShape,
    own_names,
)
from tidegate.records.base import Value

HEAD: Final = "fc"
TRANSFORMER: Final = "vit"

AUTO: Final = "auto"
# What `auto` tries for each `model.effort`.
PORTFOLIO: Final = {
    "quick": (PRETRAINED["resnet18"],),
    "normal": (PRETRAINED["resnet18"], DINOV2),
    "best": (PRETRAINED["resnet18"], DINOV2, PRETRAINED["resnet50"], VIT_BASE),
}


WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"
PROCESSOR_FILE = "preprocessor_config.json"

Colour = tuple[float, float, float]
Interpolation = Literal["bilinear", "bicubic"]
V = TypeVar("V", bound=Value)

_PILLOWS_BICUBIC = 3


class Preprocessing(Value):
    """timm's `pretrained_cfg`. The defaults are torchvision's, for weights that come without."""

    input_size: tuple[Literal[3], PositiveInt, PositiveInt] = (3, 224, 224)
    crop_pct: Annotated[float, Field(gt=0, le=1)] = 0.875
    interpolation: Interpolation = "bilinear"
    mean: Colour = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)


class TransformerConfig(Value):
    """The hyperparameters that the tensors' shapes do not show."""

    num_attention_heads: PositiveInt | None = None
    layer_norm_eps: PositiveFloat | None = None
    hidden_act: Literal["gelu"] = "gelu"


@dataclasses.dataclass(frozen=True)
class Weights:
    reference: str
    """As the user named them."""
    path: str
    """A local safetensors file."""
    shapes: dict[str, Shape]
    preprocessing: Preprocessing
    """No field is set if the weights came without a description."""
    pinned: str | None = None
    """`owner/name@commit`, if they are from a repository."""
    transformer: TransformerShape | None = None
    stored_names: dict[str, str] = dataclasses.field(default_factory=dict)
    """For the names in `shapes` that the file spells otherwise."""

    @functools.cached_property
    def digest(self) -> str:
        """Covers the tensors and their preprocessing, since either changes the model."""
        parts = [hashing.of_file(self.path), self.preprocessing.model_dump_json()]
        return hashing.of_text(*parts, *filter(None, [self.transformer]))

    @property
    def network(self) -> str | None:
        """The name of the network that these weights fit."""
        return next((name for name in PRETRAINED if self._mismatch(name) is None), None)

    def shape_of(self, network: str) -> ResNetShape | TransformerShape:
        return RESNETS.get(network) or self.transformer or TransformerShape()

    @property
    def classes(self) -> int:
        """The number of classes of the pretrained head. 0 if the file has no head."""
        return self.shapes.get(f"{HEAD}.bias", (0,))[0]

    def tensor(self, name: str) -> npt.NDArray[np.float32]:
        """In TensorFlow's order of axes."""
        with safetensors.safe_open(self.path, "numpy") as file:
            values = np.asarray(file.get_tensor(self.stored_names.get(name, name)), np.float32)
        return values.transpose({2: (1, 0), 4: (2, 3, 1, 0)}.get(values.ndim, range(values.ndim)))

    def require(self, network: str) -> None:
        """Raises an InputError unless these are weights of that network."""
        if (mismatch := self._mismatch(network)) is None:
            return
        advice = (
            f"They are weights of {self.network}: set model.name to that."
            if self.network
            else f"Use weights that are laid out like those of {PRETRAINED[network]}."
        )
        raise InputError(
            f"model.weights: {self.reference} does not fit {network}: {mismatch}.\n{advice}"
        )

    def _mismatch(self, network: str) -> str | None:
        layout = self.shape_of(network)
        needed = layout.shapes()
        if isinstance(layout, TransformerShape):
            if layout.width % layout.heads:
                return f"{layout.heads} heads cannot share a width of {layout.width}"
            patches = math.prod(self.shapes.get(POSITIONS, ())) // layout.width - 1
            needed[POSITIONS] = (1, math.isqrt(max(patches, 1)) ** 2 + 1, layout.width)
            if any(name.endswith("register_tokens") for name in self.shapes):
                return "the network has no place for its register tokens"
        if self.classes:
            needed[f"{HEAD}.weight"] = (self.classes, layout.features)
        for name, shape in needed.items():
            if name not in self.shapes:
                return f'it has no tensor "{name}"'
            if self.shapes[name] != shape:
                return f'"{name}" has shape {self.shapes[name]}, not {shape}'
        # A deeper ResNet holds every tensor of a shallower one, and would load without a fault.
        extra = (name for name in self.shapes if name.endswith(".weight") and name not in needed)
        return next((f'the network has no place for "{name}"' for name in extra), None)


def weights_of(model: Model) -> list[Weights]:
    if model.name not in (AUTO, None):
        return list(filter(None, [for_model(model)]))
    found = list(map(fetch, [model.weights] if model.weights else PORTFOLIO[model.effort]))
    for each in found:
        if each.network is None:
            raise InputError(
                f"model.weights: {each.reference} fits none of {', '.join(PRETRAINED)}.\n"
                "Set model.name to the one that it is meant for, to see which tensor differs."
            )
    return found


def for_model(model: Model) -> Weights | None:
    """The weights that a model starts from, checked against it. None if it takes none."""
    if not model.weights or model.name not in PRETRAINED:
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
    pinned = None
    if os.path.isdir(reference):
        path = os.path.join(reference, WEIGHTS_FILE)
    elif (
        os.path.isfile(reference) or os.path.isabs(reference) or reference.endswith(".safetensors")
    ):
        path = reference
    else:
        path = str(download(reference, WEIGHTS_FILE))
        # The other files must be of the same commit, even if the branch has moved since.
        pinned = _pinned(reference, path)
        download(pinned, CONFIG_FILE, needed=False)
    folder, stored = os.path.dirname(path), _shapes(path)
    if not any(PATCHES in name for name in stored):
        return Weights(reference, path, stored, read_preprocessing(folder, False), pinned)

    if pinned:
        download(pinned, PROCESSOR_FILE, needed=False)
    names, config = own_names(list(stored)), read_transformer_config(folder)
    shapes = {own: stored[name] for own, name in names.items()}
    shape = TransformerShape.of(shapes, config.num_attention_heads, config.layer_norm_eps)
    preprocessing = read_preprocessing(folder, True)
    return Weights(reference, path, shapes, preprocessing, pinned, shape, names)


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


def download(reference: str, name: str, needed: bool = True) -> str | None:
    """The cached copy if there is one, so that a rerun is instant and needs no network.

    None if the repository lacks a file that is not `needed`.
    """
    import huggingface_hub as hub
    from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError

    repository, _, revision = reference.partition("@")
    try:
        cached = hub.try_to_load_from_cache(repository, name, revision=revision or None)
        if isinstance(cached, str):
            return cached
        # None means never asked for; a file that the repository lacks is remembered as such.
        if cached is not None and not needed:
            return None
        return str(hub.hf_hub_download(repository, name, revision=revision or None))
    except Exception as error:  # The client's HTTP library, and so its errors, vary by release.
        # A repository may lack a config; one that cannot be reached is another matter.
        is_absent = isinstance(error, EntryNotFoundError)
        if is_absent and not needed and not isinstance(error, LocalEntryNotFoundError):
            return None
        reason = re.split(r"\n|\.(?:\s|$)", str(error).strip())[0] or type(error).__name__
        checks = "the name, the revision (a branch, a tag or a whole commit hash)"
        raise InputError(
            f"model.weights: cannot fetch {reference} from Hugging Face: {reason}.\n"
            f"Check {checks if revision else 'the name'} and the connection (a private repository "
            f"needs HF_TOKEN), or download its {WEIGHTS_FILE} and JSON files and give the path of "
            "the first."
        ) from error


def _pinned(reference: str, downloaded: str) -> str:
    """`owner/name@commit` of a file in the client's cache, whose folder is named for the commit."""
    return f"{reference.partition('@')[0]}@{os.path.basename(os.path.dirname(downloaded))}"


def read_preprocessing(folder: str, is_transformer: bool) -> Preprocessing:
    if is_transformer:
        return _read_json(os.path.join(folder, PROCESSOR_FILE), Preprocessing, _from_processor)
    path = os.path.join(folder, CONFIG_FILE)
    return _read_json(path, Preprocessing, lambda config: config.get("pretrained_cfg", config))


def read_transformer_config(folder: str) -> TransformerConfig:
    return _read_json(os.path.join(folder, CONFIG_FILE), TransformerConfig, dict)


def _from_processor(config: dict[str, Any]) -> dict[str, Any]:
    def side(size: Any) -> Any:
        return size.get("shortest_edge", size.get("height")) if isinstance(size, dict) else size

    resized = side(config.get("size", 224))
    cropped = side(config.get("crop_size", resized)) if config.get("do_center_crop") else resized
    return {
        "input_size": (3, cropped, cropped),
        "crop_pct": cropped / resized,
        "interpolation": "bicubic" if config.get("resample") == _PILLOWS_BICUBIC else "bilinear",
        **{key: config[f"image_{key}"] for key in ("mean", "std") if f"image_{key}" in config},
    }


def _read_json(path: str, value: type[V], fields: Callable[[Any], Any]) -> V:
    if not os.path.isfile(path):
        return value()
    try:
        return value.model_validate(fields(json.loads(files.read(path))))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = f"{'.'.join(map(str, error['loc']))}: {error['msg']}"
    except (ValueError, AttributeError, TypeError, ZeroDivisionError):
        problem = "this is not a JSON object of the usual keys"
    raise InputError(f"{path}: {problem}.\nCorrect it, or remove the file to use the usual values.")
