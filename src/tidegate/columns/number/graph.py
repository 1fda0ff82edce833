"""Numbers in the graph."""

import math
import re

import tensorflow as tf

from tidegate.columns.graph import Graph
from tidegate.config import Feature
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot

_PLAIN = r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?"


class NumberGraph(Graph):
    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        """A client may send a number that stands for a missing one, such as -999, as it is."""
        sentinels = [float(text) for text in column.missing if re.fullmatch(_PLAIN, text)]
        if not sentinels:
            return raw
        return tf.where(
            tf.reduce_any(tf.equal(raw[:, tf.newaxis], sentinels), axis=1), math.nan, raw
        )

    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        return tf.where(tf.math.is_finite(values), values, math.nan)

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        if feature.buckets:
            # One range more than there are cuts, and one bucket for missing values.
            return [Slot(name=name, kind="buckets", fixed_size=len(feature.buckets) + 2)]
        return [Slot(name=name, kind="number")]
