"""The architectures that take pretrained weights, and their tensors. No TensorFlow is imported.

A ResNet's tensors are named as in timm and torchvision. Hugging Face's `Dinov2Model` and `ViTModel`
are one network under two sets of names. DINOv2's are used here, and it alone scales each branch of
a block.
"""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Final

import numpy as np
import numpy.typing as npt

Shape = tuple[int, ...]

PATCHES = "embeddings.patch_embeddings.projection"
CLASS_TOKEN, POSITIONS = "embeddings.cls_token", "embeddings.position_embeddings"

_FROM_VIT = {
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "intermediate.dense": "mlp.fc1",
    r"(?<=\d\.)output.dense": "mlp.fc2",
    r"^classifier": "fc",
    r"^(vit|dinov2)\.": "",
}
# The tensors of pretraining and of the pooler, which are not used.
_UNUSED = ("embeddings.mask_token", "pooler.")
_WIDTH_OF_A_HEAD = 64


@dataclasses.dataclass(frozen=True)
class ResNetShape:
    """The architecture of a ResNet."""

    blocks: tuple[int, ...]
    """The number of blocks in each stage."""
    kernels: tuple[int, ...]
    """The side of each convolution in a block."""
    expansion: int
    """How many times wider a block's output is than its inside."""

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

    def multiplications(self, size: int) -> int:
        """For one image."""
        total = 0
        for name, shape in self.shapes().items():
            stage = int(name[5]) if name.startswith("layer") else 0
            # A bottleneck block strides in its second convolution.
            is_early = stage > 1 and name.endswith(".0.conv1.weight") and self.kernels[0] == 1
            side = math.ceil(size / 2 ** (stage + 1 - is_early))
            total += math.prod(shape) * side**2 if len(shape) == 4 else 0
        return total


RESNETS: Final = {
    "resnet18": ResNetShape((2, 2, 2, 2), (3, 3), 1),
    "resnet50": ResNetShape((3, 4, 6, 3), (1, 3, 1), 4),
}


@dataclasses.dataclass(frozen=True)
class TransformerShape:
    """The defaults are ViT-S/16."""

    width: int = 384
    blocks: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 16
    epsilon: float = 1e-6
    scales_branches: bool = False

    @classmethod
    def of(
        cls, shapes: Mapping[str, Shape], heads: int | None, epsilon: float | None
    ) -> "TransformerShape | None":
        """None if the tensors are not a transformer's. `heads` and `epsilon` come from a config."""
        if len(kernel := shapes.get(f"{PATCHES}.weight", ())) != 4:
            return None
        width, _, patch, _ = kernel
        is_dinov2 = "encoder.layer.0.layer_scale1.lambda1" in shapes
        return cls(
            width=width,
            blocks=max(1, sum(name.endswith(".norm1.weight") for name in shapes)),
            heads=heads or max(1, width // _WIDTH_OF_A_HEAD),
            hidden=shapes.get("encoder.layer.0.mlp.fc1.bias", (4 * width,))[0],
            patch=patch,
            epsilon=epsilon or (1e-6 if is_dinov2 else 1e-12),
            scales_branches=is_dinov2,
        )

    @property
    def features(self) -> int:
        return self.width

    def shapes(self) -> dict[str, Shape]:
        """Every tensor of the body but `POSITIONS`, whose length follows the image's size."""
        width = self.width
        layers: dict[str, Shape] = {PATCHES: (width, 3, self.patch, self.patch)}
        shapes: dict[str, Shape] = {CLASS_TOKEN: (1, 1, width)}
        for at in (f"encoder.layer.{block}" for block in range(self.blocks)):
            for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
                layers[f"{at}.attention.{part}"] = (width, width)
            layers[f"{at}.mlp.fc1"] = (self.hidden, width)
            layers[f"{at}.mlp.fc2"] = (width, self.hidden)
            for branch in (1, 2):
                layers[f"{at}.norm{branch}"] = (width,)
                if self.scales_branches:
                    shapes[f"{at}.layer_scale{branch}.lambda1"] = (width,)
        for name, shape in (layers | {"layernorm": (width,)}).items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes

    def multiplications(self, size: int) -> int:
        """For one image."""
        tokens = (size // self.patch) ** 2 + 1
        block = 4 * self.width + 2 * self.hidden + 2 * tokens
        return tokens * self.width * (3 * self.patch**2 + self.blocks * block)


def own_names(stored: list[str]) -> dict[str, str]:
    """For each tensor that the network may read: its name here, and its name in the file."""
    names = {}
    for name in stored:
        own = name
        for theirs, ours in _FROM_VIT.items():
            own = re.sub(theirs, ours, own)
        if not own.startswith(_UNUSED):
            names[own] = name
    return names


def resized_positions(positions: npt.NDArray[np.float32], tokens: int) -> npt.NDArray[np.float32]:
    """`[1, tokens, width]` from the embeddings of another square grid. The class token is first."""
    before, after = math.isqrt(positions.shape[1] - 1), math.isqrt(tokens - 1)
    mix = _bicubic(before, after)
    grid = positions[0, 1:].reshape(before, before, -1)
    resized = np.einsum("ya,xb,abw->yxw", mix, mix, grid, optimize=True).reshape(1, after**2, -1)
    return np.concatenate([positions[:, :1], resized], axis=1, dtype=np.float32)


def _bicubic(before: int, after: int) -> npt.NDArray[np.float64]:
    """PyTorch's kernel, which the weights were tuned with. TensorFlow's and Pillow's differ."""
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int)[:, np.newaxis] + np.arange(-1, 3)
    x, a = np.abs(centres[:, np.newaxis] - taps), -0.75
    shares = np.where(x <= 1, ((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    mix = np.zeros((after, before))
    np.add.at(mix, (np.arange(after)[:, np.newaxis], taps.clip(0, before - 1)), shares)
    return mix
