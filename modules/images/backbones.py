"""Which pretrained weights a model reads. Nothing here imports TensorFlow."""

from typing import Final

from tidegate.config import Model
from tidegate.errors import InputError
from tidegate.modules.images import weights
from tidegate.modules.images.weights import DINOV2, PRETRAINED, VIT_BASE, Weights

AUTO: Final = "auto"
# What `auto` tries for each `model.effort`.
PORTFOLIO: Final = {
    "quick": (PRETRAINED["resnet18"],),
    "normal": (PRETRAINED["resnet18"], DINOV2),
    "best": (PRETRAINED["resnet18"], DINOV2, PRETRAINED["resnet50"], VIT_BASE),
}


def weights_of(model: Model) -> list[Weights]:
    if model.name not in (AUTO, None):
        return list(filter(None, [weights.for_model(model)]))
    found = list(map(weights.fetch, [model.weights] if model.weights else PORTFOLIO[model.effort]))
    for each in found:
        if each.network is None:
            raise InputError(
                f"model.weights: {each.reference} fits none of {', '.join(PRETRAINED)}.\n"
                "Set model.name to the one that it is meant for, to see which tensor differs."
            )
    return found
