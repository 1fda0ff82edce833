"""Hugging Face repositories, named `owner/name` or `owner/name@revision`, and their JSON files.

Those files are timm's or those of `transformers`, and may also lie beside local weights.
"""

import json
import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from tidegate import files
from tidegate.errors import InputError
from tidegate.records.base import Value

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"
PROCESSOR_FILE = "preprocessor_config.json"

Colour = tuple[float, float, float]
Interpolation = Literal["bilinear", "bicubic"]
V = TypeVar("V", bound=Value)

_PILLOWS_BICUBIC = 3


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


def pinned(reference: str, downloaded: str) -> str:
    """`owner/name@commit` of a file in the client's cache, whose folder is named for the commit."""
    return f"{reference.partition('@')[0]}@{os.path.basename(os.path.dirname(downloaded))}"


class Preprocessing(Value):
    """timm's `pretrained_cfg`. The defaults are torchvision's, for weights that come without."""

    input_size: tuple[Literal[3], PositiveInt, PositiveInt] = (3, 224, 224)
    crop_pct: Annotated[float, Field(gt=0, le=1)] = 0.875
    interpolation: Interpolation = "bilinear"
    mean: Colour = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)


class TransformerConfig(Value):
    """What a transformer's tensors do not show."""

    num_attention_heads: PositiveInt | None = None
    layer_norm_eps: PositiveFloat | None = None
    hidden_act: Literal["gelu"] = "gelu"


def read_preprocessing(folder: str, is_transformer: bool) -> Preprocessing:
    if is_transformer:
        return _read(os.path.join(folder, PROCESSOR_FILE), Preprocessing, _from_processor)
    path = os.path.join(folder, CONFIG_FILE)
    return _read(path, Preprocessing, lambda config: config.get("pretrained_cfg", config))


def read_transformer_config(folder: str) -> TransformerConfig:
    return _read(os.path.join(folder, CONFIG_FILE), TransformerConfig, dict)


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


def _read(path: str, value: type[V], fields: Callable[[Any], Any]) -> V:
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
