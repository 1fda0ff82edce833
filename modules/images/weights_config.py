"""What the JSON files beside pretrained weights say: timm's, and those of `transformers`."""

import json
import os
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from tidegate import files
from tidegate.errors import InputError
from tidegate.modules.images.hub import CONFIG_FILE, PROCESSOR_FILE
from tidegate.records.base import Value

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
    """What a transformer's tensors do not show."""

    num_attention_heads: PositiveInt | None = None
    layer_norm_eps: PositiveFloat | None = None
    hidden_act: Literal["gelu"] = "gelu"


def preprocessing(folder: str, is_transformer: bool) -> Preprocessing:
    if is_transformer:
        return _read(os.path.join(folder, PROCESSOR_FILE), Preprocessing, _from_processor)
    path = os.path.join(folder, CONFIG_FILE)
    return _read(path, Preprocessing, lambda config: config.get("pretrained_cfg", config))


def transformer(folder: str) -> TransformerConfig:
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
