"""The builds of the ResNets, as timm and torchvision name their tensors."""

import dataclasses
import math
from typing import Final

Shape = tuple[int, ...]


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
    "resnet18": ResNetShape((2, 2, 2, 2), (3, 3), 1, "timm/resnet18.a1_in1k"),
    "resnet50": ResNetShape((3, 4, 6, 3), (1, 3, 1), 4, "timm/resnet50.a1_in1k"),
}
