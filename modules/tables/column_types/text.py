"""Free text in the graph: its length and make-up as numbers, and the whole of it as a category.

Its words take another way to the model, which ../text describes.
"""

import math
from collections.abc import Mapping

import tensorflow as tf

from tidegate import spellings
from tidegate.config import Feature
from tidegate.modules.tables.column_types import category, number
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot

_SHARES = {"capitals": r"\p{Lu}", "digits": r"\p{N}", "signs": r"[\p{P}\p{S}]"}
_MEASURES = ("length", "word length", *_SHARES)


def serve(raw: tf.Tensor, column: Column) -> tf.Tensor:
    return raw


def tidy(values: tf.Tensor, column: Column) -> tf.Tensor:
    return cleaned(values)


def slots(name: str, feature: Feature) -> list[Slot]:
    measures = [Slot(name=f"{name} ({measure})", kind="number") for measure in _MEASURES]
    return [Slot(name=name, kind="category", has_words=True), *measures]


def values(inputs: Mapping[str, tf.Tensor], features: Mapping[str, Feature]) -> list[tf.Tensor]:
    texts = cleaned(tf.concat([inputs[name] for name in features], axis=1))
    return [tf.reshape(_measures(texts), [-1, len(features) * len(_MEASURES)]), texts]


def cleaned(texts: tf.Tensor) -> tf.Tensor:
    """Valid UTF-8 of bounded length, with one space between words. "" if it is missing."""
    valid = tf.strings.unicode_transcode(category.trimmed(texts), "UTF-8", "UTF-8")
    start = tf.strings.substr(valid, 0, spellings.TEXT_LIMIT, unit="UTF8_CHAR")
    spaced = tf.strings.strip(tf.strings.regex_replace(start, spellings.BLANKS, " "))
    return tf.where(category.is_marker(spaced), "", spaced)


def _measures(texts: tf.Tensor) -> tf.Tensor:
    """Along a new last axis. NaN where there is no text."""

    def length(of: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.strings.length(of, unit="UTF8_CHAR"), tf.float32)

    def count(pattern: str) -> tf.Tensor:
        return whole - length(tf.strings.regex_replace(texts, f"{pattern}+", ""))

    whole = length(texts)
    shares = [count(pattern) / whole for pattern in _SHARES.values()]
    measures = tf.stack(
        [number.exactly(tf.math.log, whole), (whole + 1) / (count(" ") + 1), *shares], axis=-1
    )
    return tf.where(whole[..., tf.newaxis] > 0, measures, math.nan)
