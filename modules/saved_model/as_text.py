"""Numbers that come as text, for the signature whose every input is a string.

JSON has no NaN, and TensorFlow Serving takes no null, so that is the one way for a client with a
strict JSON library to say that a number is missing.
"""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tidegate.modules.tables.column_types import category
from tidegate.modules.task import Features

_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SHOWN_CHARACTERS = 40


def numbers(texts: Features, missing: Mapping[str, Collection[str]]) -> Features:
    """Reads `[batch]` strings, with NaN for a missing one. Any other text fails the request.

    `missing` has more spellings of a missing value, for some columns.
    """
    if not texts:
        return {}
    cells = category.trimmed(tf.stack(list(texts.values())))
    is_missing = category.is_marker(cells)
    own = [[each.lower() for each in missing.get(name, ())] for name in texts]
    if longest := max(map(len, own)):
        padded = [[each + [""] * (longest - len(each))] for each in own]
        lower = tf.strings.lower(cells, encoding="utf-8")
        is_missing |= tf.reduce_any(tf.equal(lower[..., tf.newaxis], padded), axis=-1)
    wrong = tf.where(~is_missing & ~tf.strings.regex_full_match(cells, _PLAIN))[:1]
    with tf.control_dependencies([_refusal(list(texts), cells, wrong)]):
        # As the reader does: through a double.
        values = tf.strings.to_number(tf.where(is_missing, "nan", cells), tf.float64)
    return dict(zip(texts, tf.unstack(tf.cast(values, tf.float32)), strict=True))


def _refusal(names: list[str], cells: tf.Tensor, wrong: tf.Tensor) -> tf.Operation:
    value = tf.strings.unicode_transcode(tf.gather_nd(cells, wrong), "UTF-8", "UTF-8")
    shown = tf.strings.substr(value, 0, _SHOWN_CHARACTERS, unit="UTF8_CHAR")
    cure = "Write it as 1234.5, or leave it empty."
    parts = [tf.gather(names, wrong[:, 0]), ": ", shown, f" is not a number. {cure}"]
    message = tf.strings.reduce_join(tf.strings.join(parts))
    return tf.raw_ops.Assert(condition=tf.equal(tf.size(wrong), 0), data=[message])
