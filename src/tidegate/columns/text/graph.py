"""Free text in the graph: its length and character shares as numbers, and itself as a category.

Its words reach the model separately, as terms.
"""

import math

import tensorflow as tf

from tidegate import spellings
from tidegate.columns.graph import Graph, exactly, is_marker, trimmed
from tidegate.config import Feature
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot

_SHARES = {"capitals": r"\p{Lu}", "digits": r"\p{N}", "signs": r"[\p{P}\p{S}]"}
_MEASURES = ("length", "word length", *_SHARES)


class TextGraph(Graph):
    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        return cleaned_texts(values)

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        measures = [Slot(name=f"{name} ({measure})", kind="number") for measure in _MEASURES]
        return [Slot(name=name, kind="category", has_words=True), *measures]

    def values(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        distinct, places = tf.unique(tf.reshape(inputs, [-1]))
        texts, width = cleaned_texts(distinct), inputs.shape[1]
        measures = tf.reshape(tf.gather(_measures(texts), places), [-1, width * len(_MEASURES)])
        return [measures, tf.reshape(tf.gather(texts, places), [-1, width])]


def cleaned_texts(texts: tf.Tensor) -> tf.Tensor:
    """Valid UTF-8 of bounded length, with one space between words. "" if it is missing."""
    valid = tf.strings.unicode_transcode(trimmed(texts), "UTF-8", "UTF-8")
    start = tf.strings.substr(valid, 0, spellings.TEXT_LIMIT, unit="UTF8_CHAR")
    spaced = tf.strings.strip(tf.strings.regex_replace(start, spellings.BLANKS, " "))
    return tf.where(is_marker(spaced), "", spaced)


def _measures(texts: tf.Tensor) -> tf.Tensor:
    """Along a new last axis. NaN where there is no text."""

    def length(of: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.strings.length(of, unit="UTF8_CHAR"), tf.float32)

    def count(pattern: str) -> tf.Tensor:
        return whole - length(tf.strings.regex_replace(texts, f"{pattern}+", ""))

    whole = length(texts)
    shares = [count(pattern) / whole for pattern in _SHARES.values()]
    measures = tf.stack(
        [exactly(tf.math.log, whole), (whole + 1) / (count(" ") + 1), *shares], axis=-1
    )
    return tf.where(whole[..., tf.newaxis] > 0, measures, math.nan)
