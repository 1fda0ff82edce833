"""Numbers in the graph."""

import math
import re

import tensorflow as tf

from tidegate.columns.graph import Graph, trimmed
from tidegate.config import Feature
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot

_PLAIN = r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?"
# `to_number` fails on longer text.
_CODE = r"-?\d{1,18}(\.\d{1,9})?"


class NumberGraph(Graph):
    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        """Maps sentinels such as -999 to NaN, since a client may send them unchanged."""
        sentinels = [float(text) for text in column.missing if re.fullmatch(_PLAIN, text)]
        if not sentinels:
            return raw
        is_missing = tf.reduce_any(tf.equal(raw[:, tf.newaxis], sentinels), axis=1)
        return tf.where(is_missing, tf.constant(math.nan, raw.dtype), raw)

    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        return tf.where(tf.math.is_finite(values), values, math.nan)

    def converted(self, values: tf.Tensor) -> tf.Tensor:
        """Any code is a category, and one that spells no number is missing as a number."""
        codes = trimmed(values)
        is_number = tf.strings.regex_full_match(codes, _CODE)
        return tf.strings.to_number(tf.where(is_number, codes, "nan"))

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        if feature.buckets:
            # One range more than there are cuts, and one bucket for missing values.
            return [Slot(name=name, kind="buckets", fixed_size=len(feature.buckets) + 2)]
        return [Slot(name=name, kind="number")]
