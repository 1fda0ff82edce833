"""Categories in the graph: text that is looked up in a vocabulary, or hashed."""

from collections.abc import Mapping

import tensorflow as tf

from tidegate.config import Feature
from tidegate.modules.tables.encoding import Slot
from tidegate.records.dataset import Column


def serve(raw: tf.Tensor, column: Column) -> tf.Tensor:
    return raw


def slots(name: str, feature: Feature) -> list[Slot]:
    if feature.hash:
        return [Slot(name=name, kind="hash", fixed_size=feature.hash)]
    return [Slot(name=name, kind="category")]


def values(inputs: Mapping[str, tf.Tensor], features: Mapping[str, Feature]) -> tf.Tensor:
    return tf.concat([inputs[name] for name in features], axis=1)
