"""What the export does to a client's values, so that they are those that the reader would store."""

import functools
import unicodedata
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate.columns import COLUMN_TYPES
from tidegate.columns.graph import refusing
from tidegate.modules.task import Features
from tidegate.records.dataset import Column

Table = tuple[npt.NDArray[np.int64], npt.NDArray[np.int32]]
"""Ascending keys, of which the last is no character's, and the value of each."""

_CHARACTER_BITS, _LAST_THAT_CHANGES = 21, 0x30000
# Korean is composed by arithmetic. These are the first of each kind of letter, and their counts.
_SYLLABLE, _LEAD, _VOWEL, _TAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADS, _VOWELS, _TAILS = 19, 21, 28


def as_stored(raw: Features, columns: Sequence[Column]) -> Features:
    """Columns of one dtype are treated together, or a wide table's graph would be huge."""
    values: dict[str, tf.Tensor] = {}
    for dtype in dict.fromkeys(raw[column.name].dtype for column in columns):
        names = [column.name for column in columns if raw[column.name].dtype == dtype]
        cells = tf.stack([raw[name] for name in names])
        if dtype == tf.string:
            cells = tf.reshape(composed(tf.reshape(cells, [-1])), [len(names), -1])
        else:
            too_large = tf.math.is_inf(tf.cast(cells, tf.float32))
            with refusing(names, cells, too_large, "finite. Send a missing number as NaN."):
                cells = tf.identity(cells)
        values.update(zip(names, tf.unstack(cells), strict=True))
    return {c.name: COLUMN_TYPES[c.type].graph.serve(values[c.name], c) for c in columns}


def composed(texts: tf.Tensor) -> tf.Tensor:
    """Unicode's NFC of a `[batch]`, for which TensorFlow has no standard op."""
    rows = tf.where(tf.strings.regex_full_match(texts, r"(?s).*[^\x00-\x{2ff}].*"))
    # Most requests have nothing to compose, and so skip hundreds of ops.
    return tf.cond(tf.size(rows) > 0, lambda: _composed_at(texts, rows), lambda: texts)


def _composed_at(texts: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    decompositions, classes, pairs = _tables()
    # Nothing composes with a space, so one before each text keeps them apart.
    decoded = tf.strings.unicode_decode(" " + tf.gather_nd(texts, rows), "UTF-8")
    parts = _look_up(decompositions, decoded.values)
    is_first = tf.constant([True, False, False, False])
    parts = tf.where(is_first & tf.equal(parts, 0), decoded.values[:, tf.newaxis], parts)
    is_part = is_first | (parts > 0)
    codes = parts[is_part]
    owners = tf.gather(decoded.value_rowids(), tf.where(is_part)[:, 0])

    # The marks on one letter go in the order of their classes.
    kinds = _look_up(classes, codes)
    letters = tf.cumsum(tf.cast(tf.equal(kinds, 0), tf.int32))
    codes = tf.gather(codes, tf.argsort(256 * letters + kinds, stable=True))

    def join_next_marks(_: tf.Tensor, codes: tf.Tensor, owners: tf.Tensor) -> list[tf.Tensor]:
        kinds, places = _look_up(classes, codes), tf.range(tf.size(codes))
        before = tf.gather(kinds, tf.maximum(places - 1, 0))
        is_letter = tf.equal(kinds, 0)
        count = tf.cumsum(tf.cast(is_letter, tf.int32), exclusive=True)
        letter = tf.gather(places[is_letter], tf.maximum(count - 1, 0))
        joined = _joined(pairs, tf.gather(codes, letter), codes)
        joins = (joined > 0) & (tf.equal(before, 0) | (before < kinds))
        firsts = tf.math.unsorted_segment_min(places[joins], letter[joins], tf.size(codes))
        joins &= tf.equal(tf.gather(firsts, letter), places)
        codes = tf.tensor_scatter_nd_update(codes, letter[joins][:, None], joined[joins])
        return [tf.reduce_any(joins), codes[~joins], owners[~joins]]

    _, codes, owners = tf.while_loop(
        lambda goes_on, *_: goes_on,
        join_next_marks,
        [tf.size(codes) > 0, codes, owners],
        [tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape([None])],
    )
    ragged = tf.RaggedTensor.from_value_rowids(codes, owners, validate=False)
    spaced = tf.strings.unicode_encode(ragged, "UTF-8")
    return tf.tensor_scatter_nd_update(texts, rows, tf.strings.substr(spaced, 1, -1))


def _joined(pairs: Table, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The character that each two make, or 0."""
    found = _look_up(
        pairs, tf.cast(first, tf.int64) * 2**_CHARACTER_BITS + tf.cast(second, tf.int64)
    )
    lead, vowel, syllable, tail = first - _LEAD, second - _VOWEL, first - _SYLLABLE, second - _TAIL
    opens = (lead >= 0) & (lead < _LEADS) & (vowel >= 0) & (vowel < _VOWELS)
    is_open = (
        (syllable >= 0) & (syllable < _LEADS * _VOWELS * _TAILS) & tf.equal(syllable % _TAILS, 0)
    )
    found = tf.where(opens, _SYLLABLE + (lead * _VOWELS + vowel) * _TAILS, found)
    return tf.where(is_open & (tail > 0) & (tail < _TAILS), first + tail, found)


def _look_up(table: Table, keys: tf.Tensor) -> tf.Tensor:
    """Zeros for a key that is not there."""
    known, keys = tf.constant(table[0]), tf.cast(keys, tf.int64)
    places = tf.searchsorted(known, keys)
    is_there = tf.equal(tf.gather(known, places), keys)
    return tf.gather(table[1], tf.where(is_there, places, len(table[0]) - 1))


@functools.cache
def _tables() -> tuple[Table, Table, Table]:
    """From Python's Unicode database: full decompositions, combining classes and pairs."""
    decompositions, classes, pairs = {}, {}, {}
    for code in range(_LAST_THAT_CHANGES):
        if kind := unicodedata.combining(character := chr(code)):
            classes[code] = kind
        if (spelt := unicodedata.decomposition(character)) and not spelt.startswith("<"):
            decompositions[code] = [*map(ord, unicodedata.normalize("NFD", character)), 0, 0, 0][:4]
            if unicodedata.is_normalized("NFC", character):
                first, second = (int(each, 16) for each in spelt.split())
                pairs[first << _CHARACTER_BITS | second] = code
    return _table(decompositions), _table(classes), _table(pairs)


def _table(entries: dict[int, int] | dict[int, list[int]]) -> Table:
    keys = sorted(entries)
    values = np.array([entries[key] for key in keys], np.int32)
    return np.array([*keys, 1 << 62]), np.concatenate([values, np.zeros_like(values[:1])])
