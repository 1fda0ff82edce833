"""The settings that only images use."""

from typing import Annotated, Final

from pydantic import Field, PositiveInt, field_validator

from tidegate.config.section import Section

CELL = "{}"
DINOV2, VIT_BASE = "facebook/dinov2-small", "google/vit-base-patch16-224"
# The networks that can start from pretrained weights, each with a repository that has some.
PRETRAINED: Final = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "vit": DINOV2,
}


class ImageData(Section):
    image: str | None = None
    """Where `train` and `eval` are tables of labels: the column that names each row's image file,
    relative to the table."""
    image_path: str = CELL
    """Where that column holds only a name or an id: the path around it, as in `images/{}.jpg`."""
    shrink: PositiveInt | None = None
    """Store training images with their shorter side cut down to this many pixels."""

    @field_validator("image_path")
    @classmethod
    def _has_a_place_for_the_cell(cls, pattern: str) -> str:
        if CELL not in pattern:
            raise ValueError(f'write {CELL} where the cell goes, as in "images/{CELL}.jpg"')
        return pattern


class ImageModel(Section):
    image_size: Annotated[int, Field(ge=8, le=1024)] | None = None
    """The side of the square that the network sees. By default 32 for `cnn` and your own model,
    what the weights were trained at if there are any, and otherwise 224."""
    augment: bool | None = None
    """Train on random crops instead of the centre. On by default, except for `cnn`, your own
    model and a frozen body."""
    flip: bool = True
    """Let augmentation mirror half of the images. Turn it off where left and right matter."""
    classes: Annotated[PositiveInt | str, Field(union_mode="left_to_right")] | None = None
    """How many classes there are, or a file that lists them. By default, those in the data."""
    weights: str | None = None
    """Pretrained weights: a safetensors file, or a Hugging Face repository as `owner/name` or
    `owner/name@revision`. For `resnet18`, `resnet50` and `vit`; `auto` then tries no others."""
    freeze: bool | None = None
    """Train the head alone, on features that are computed once. The default with `weights`. For
    `auto`, true never fine-tunes and false always tries it."""
