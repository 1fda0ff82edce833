"""The `train` section. A setting that is left out takes the chosen model's default."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from tidegate.config.section import Section


class Train(Section):
    epochs: NonNegativeInt | None = None
    """Passes over the training split. 0 exports pretrained weights as they are."""
    max_steps: PositiveInt | None = None
    """A limit on steps. With `epochs` too, whichever comes first."""
    batch_size: PositiveInt | None = None
    """Examples per step, over all devices together."""
    optimizer: Literal["adam", "sgd", "ftrl", "adagrad"] | None = None
    """The optimizer."""
    learning_rate: PositiveFloat | None = None
    """The rate that the schedule starts from."""
    l2: float | None = None
    """The weight of the L2 penalty on kernels."""
    class_weights: Literal["balanced"] | dict[str, PositiveFloat] | None = None
    """A weight for each class in the loss, or `balanced` for the inverse of its share."""
    warm_start: bool = False
    """Begin from the weights of the version in service."""
    seed: NonNegativeInt = 0
    """Seeds initial weights, shuffling, dropout and augmentation."""
