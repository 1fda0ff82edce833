"""Feature columns over the packed features, for the canned Estimator and the user's own.

Each column adds its own lookup and its own variables to the graph. That is why the other table
models read the packed matrices directly.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tidegate.modules.tables.encoding import IDS, MISSING, NUMBERS, Encoding, Slot
from tidegate.modules.task import Features

_WIDEST_ONE_HOT = 100
_WIDEST_EMBEDDING = 32


def unpack(features: Features, encoding: Encoding) -> Features:
    """A tensor of ids from 0 for each slot that has a column."""
    ids = tf.cast(features[IDS] - encoding.first_ids, tf.int64)
    columns = tf.split(ids, len(encoding.slots), axis=1)
    return {key(index): columns[index] for index in slots_with_columns(encoding)}


def key(index: int) -> str:
    """Stands in for the feature's name, which need not be a valid name for a variable."""
    return f"slot_{index:04}"


def slots_with_columns(encoding: Encoding) -> dict[int, Slot]:
    return {index: slot for index, slot in enumerate(encoding.slots) if slot.kind != "number"}


def feature_columns(encoding: Encoding) -> tuple[list[Any], list[Any]]:
    """Wide: buckets, categories, hashes and crosses. Deep: numbers, and all those but buckets."""
    wide, deep = [], []
    if encoding.numbers:
        deep += [
            tf.feature_column.numeric_column(name, encoding.numbers) for name in (NUMBERS, MISSING)
        ]
    for index, slot in slots_with_columns(encoding).items():
        column = tf.feature_column.categorical_column_with_identity(key(index), slot.size)
        wide.append(column)
        if dense := deep_column(column, slot):
            deep.append(dense)
    return wide, deep


def deep_column(categorical: Any, slot: Slot) -> Any:
    """How a network reads a slot's ids. None for buckets, since it reads the number itself."""
    if slot.kind == "buckets":
        return None
    if slot.kind == "hash" and slot.size <= _WIDEST_ONE_HOT:
        return tf.feature_column.indicator_column(categorical)
    width = slot.size**0.25 if slot.fixed_size else math.sqrt(slot.size)
    return tf.feature_column.embedding_column(categorical, min(round(width), _WIDEST_EMBEDDING))


def row_names(encoding: Encoding) -> dict[str, Sequence[str]]:
    names, first = encoding.id_names(), encoding.first_ids
    return {
        key(index): names[first[index] : first[index] + slot.size]
        for index, slot in slots_with_columns(encoding).items()
    }
