"""Categories in the graph: text that is looked up in a vocabulary, or hashed."""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tidegate import spellings
from tidegate.config import Feature
from tidegate.records.dataset import MISSING_MARKERS, Column
from tidegate.records.encoding import Slot


def serve(raw: tf.Tensor, column: Column) -> tf.Tensor:
    return raw


def tidy(values: tf.Tensor, column: Column) -> tf.Tensor:
    values = trimmed(values) if column.verbatim else cleaned(values)
    return tf.where(is_marker(values, but=column.not_missing or ()), "", values)


def slots(name: str, feature: Feature) -> list[Slot]:
    if feature.hash:
        return [Slot(name=name, kind="hash", fixed_size=feature.hash)]
    return [Slot(name=name, kind="category")]


def values(inputs: Mapping[str, tf.Tensor], features: Mapping[str, Feature]) -> list[tf.Tensor]:
    return [tf.concat([inputs[name] for name in features], axis=1)]


def trimmed(values: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(values, spellings.PADDING, "")


def cleaned(categories: tf.Tensor) -> tf.Tensor:
    """As the reader has them."""
    categories = trimmed(categories)
    for pattern, rewrite in spellings.CATEGORY_REWRITES:
        categories = tf.strings.regex_replace(categories, pattern, rewrite)
    return categories


def is_marker(values: tf.Tensor, but: Collection[str] = ()) -> tf.Tensor:
    """Whether each trimmed value is spelt like a missing one."""
    found = tf.reduce_any(tf.equal(tf.strings.lower(values)[..., None], MISSING_MARKERS), axis=-1)
    return found & tf.reduce_all(tf.not_equal(values[..., None], list(but)), -1) if but else found
