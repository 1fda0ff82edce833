"""The settings that only images use."""

from typing import Annotated

from pydantic import Field, PositiveInt

from tidegate.config.section import Section


class ImageData(Section):
    shrink: PositiveInt | None = None
    """Store training images with their shorter side cut down to this many pixels."""


class ImageModel(Section):
    image_size: PositiveInt | None = None
    """The side of the square that the network sees."""
    classes: Annotated[PositiveInt | str, Field(union_mode="left_to_right")] | None = None
    """How many classes there are, or a file that lists them. By default, those in the data."""
    weights: str | None = None
    """Pretrained weights: a Hugging Face repository or a safetensors file."""
    freeze: bool | None = None
    """Train the head alone, on features that are computed once. The default with `weights`."""
