"""The build of a vision transformer, as its weights show it. Nothing here imports TensorFlow.

Hugging Face's `Dinov2Model` and `ViTModel` are one network under two sets of names. DINOv2's
names are used here, and it alone scales each branch of a block.
"""

import dataclasses
import math
import re
from collections.abc import Mapping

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
# For pretraining, and for a kind of head that is never used here.
_UNUSED = ("embeddings.mask_token", "pooler.")
_WIDTH_OF_A_HEAD = 64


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
        """None for other weights. Tensors show neither `heads` nor `epsilon`; a config does."""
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
