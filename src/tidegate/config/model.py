"""The `model` section."""

from typing import Annotated, Final, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from tidegate.config.features import BucketCount
from tidegate.config.own_code import split
from tidegate.config.section import Portion, Section

Effort = Literal["quick", "normal", "best"]

DINOV2, VIT_BASE = "facebook/dinov2-small", "google/vit-base-patch16-224"
# The networks that can start from pretrained weights, each with a repository that has some.
PRETRAINED: Final = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "vit": DINOV2,
}
MODELS = {
    "table": ("wide_deep", "linear", "dnn", "canned_wide_deep", "tabm", "trees", "auto"),
    "images": ("cnn", "alexnet", "darknet53", "resnet18", "resnet50", "vit", "auto"),
}
"""The values of `model.name` for each `data.kind`."""


class Trees(Section):
    leaves: Annotated[int, Field(ge=2, le=1024)] | None = None
    """The most leaves of a tree. By default 31."""
    learning_rate: Portion | None = None
    """What each tree's values are multiplied by. By default 0.1."""
    rounds: PositiveInt | None = None
    """The most rounds. Boosting stops sooner once held-out rows gain nothing. By default 400."""
    min_rows: PositiveInt | None = None
    """The fewest rows in a leaf. By default 20."""
    l2: NonNegativeFloat | None = None
    """The penalty on the values of leaves. By default 1."""
    column_share: Portion | None = None
    """The share of the columns that each split may choose from. By default 1."""
    row_share: Portion | None = None
    """The share of the rows that each tree learns from. By default 1."""


class TableModel(Section):
    effort: Effort = "normal"
    """How many members `trees` and `auto` try: `quick` takes less time, `best` more. By default
    `normal`, and `quick` for a forecast."""
    trees: Trees = Trees()
    """A booster of your own settings: the only one for `trees`, and one more member for `auto`."""
    crosses: tuple[tuple[str, ...], ...] = ()
    """Features to combine, such as `[[education, workclass]]`."""
    cross_buckets: BucketCount = 10_000
    """How many buckets each cross is hashed into."""
    hidden_units: tuple[PositiveInt, ...] | None = None
    """The width of each deep layer. By default it follows the table's size."""

    @field_validator("crosses")
    @classmethod
    def _crosses_combine(cls, crosses: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
        for index, cross in enumerate(crosses):
            shown = f"[{', '.join(cross)}]"
            if len(set(cross)) < max(2, len(cross)):
                raise ValueError(f"{shown} must name two or more features, each once")
            if set(cross) in map(set, crosses[:index]):
                raise ValueError(f"{shown} is given twice. Remove one")
        return crosses

    @field_validator("hidden_units")
    @classmethod
    def _has_a_layer(cls, units: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if units == ():
            raise ValueError("give at least one width, or set model.name to linear")
        return units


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


class Model(TableModel, ImageModel):
    name: str | None = None
    """For tables `auto`, `trees`, `tabm`, `wide_deep`, `linear`, `dnn` or
    `canned_wide_deep`; for images `auto`, `cnn`, `alexnet`, `darknet53`, `resnet18`,
    `resnet50` or `vit`; or your own, as `file.py:function`."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The dropout rate. By default the model's own."""
    batch_norm: bool | None = None
    """Normalise the deep layers of a table's model. Off by default."""

    @property
    def is_blend(self) -> bool:
        return self.name in ("trees", "auto")

    @property
    def own_code(self) -> tuple[str, str] | None:
        """The file and the function, if the model is the user's own."""
        return split(self.name)
