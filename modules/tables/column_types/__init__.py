"""Each type of column in the graph: from what a client sends to the values of its slots."""

from collections.abc import Mapping
from typing import Protocol

import tensorflow as tf

from tidegate.config import Feature
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot
from tidegate.seams.feature_types import FEATURE_TYPES


class InGraph(Protocol):
    """What each file of this package has."""

    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        """From a client's `[batch]` values to those that ExampleGen would have stored."""

    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        """One spelling for a `[batch]` of stored or served values, for the user's own code."""

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        """What one feature is encoded as. The first slot stands for it in a cross."""

    def values(
        self, inputs: Mapping[str, tf.Tensor], features: Mapping[str, Feature]
    ) -> list[tf.Tensor]:
        """`[batch, slots]` for all features of the type: floats to scale, strings to look up."""


def of(column_type: str) -> InGraph:
    found: InGraph = FEATURE_TYPES[column_type].load("tidegate.modules.tables.column_types.{}")
    return found
