"""Numbers in the graph: a column as it is, or arithmetic on several."""

import math
import re
from collections.abc import Mapping

import tensorflow as tf

from tidegate.config import Feature, expression
from tidegate.modules.tables.encoding import Slot
from tidegate.records.dataset import Column

_PLAIN = r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?"


def serve(raw: tf.Tensor, column: Column) -> tf.Tensor:
    """A client may send a number that stands for a missing one, such as -999, as it is."""
    sentinels = [float(text) for text in column.missing if re.fullmatch(_PLAIN, text)]
    if not sentinels:
        return raw
    return tf.where(tf.reduce_any(tf.equal(raw[:, tf.newaxis], sentinels), axis=1), math.nan, raw)


def slots(name: str, feature: Feature) -> list[Slot]:
    if feature.buckets:
        # One range more than there are cuts, and one bucket for missing values.
        return [Slot(name=name, kind="buckets", fixed_size=len(feature.buckets) + 2)]
    return [Slot(name=name, kind="number")]


def values(inputs: Mapping[str, tf.Tensor], features: Mapping[str, Feature]) -> tf.Tensor:
    columns = [
        expression.evaluate(feature.expression, inputs.__getitem__, tf.constant)
        if feature.expression
        else inputs[name]
        for name, feature in features.items()
    ]
    return tf.concat(columns, axis=1)
