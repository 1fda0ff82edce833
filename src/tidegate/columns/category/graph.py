"""Categories in the graph: text that is looked up in a vocabulary, or hashed."""

import tensorflow as tf

from tidegate import spellings
from tidegate.columns.graph import Graph, is_marker, trimmed
from tidegate.config import Feature
from tidegate.records.dataset import Column
from tidegate.records.encoding import Slot


class CategoryGraph(Graph):
    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        for truth, spelt in spellings.TRUTHS.items() if column.is_boolean else ():
            is_so = tf.strings.regex_full_match(cleaned_categories(raw), f"(?i){'|'.join(spelt)}")
            raw = tf.where(is_so, truth, raw)
        return raw

    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        values = trimmed(values) if column.verbatim else cleaned_categories(values)
        kept = (*(column.not_missing or ()), *spellings.LOOK_MISSING)
        return tf.where(is_marker(values, but=kept), "", values)

    def converted(self, values: tf.Tensor) -> tf.Tensor:
        spelt = tf.strings.as_string(tf.where(tf.equal(values, 0), 0.0, values))
        return tf.where(tf.math.is_finite(values), spelt, "")

    def slots(self, name: str, feature: Feature) -> list[Slot]:
        if feature.hash:
            return [Slot(name=name, kind="hash", fixed_size=feature.hash)]
        return [Slot(name=name, kind="category")]


def cleaned_categories(categories: tf.Tensor) -> tf.Tensor:
    """Normalises categories as the reader does."""
    categories = trimmed(categories)
    for pattern, rewrite in spellings.CATEGORY_REWRITES:
        categories = tf.strings.regex_replace(categories, pattern, rewrite)
    return categories
