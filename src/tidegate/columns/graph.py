"""The interface of a column type in the Transform graph, and the ops that types share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager

import tensorflow as tf

from tidegate.config import Feature
from tidegate.records.dataset import MISSING_MARKERS, Column
from tidegate.records.encoding import Slot
from tidegate.spellings import PADDING

_SHOWN_CHARACTERS = 40


class Graph(ABC):
    """Turns a column's raw values into the values of a feature's slots."""

    def serve(self, raw: tf.Tensor, column: Column) -> tf.Tensor:
        """Converts a client's `[batch]` values to those that ExampleGen would have stored."""
        return raw

    @abstractmethod
    def tidy(self, values: tf.Tensor, column: Column) -> tf.Tensor:
        """Normalises a `[batch]` of stored or served values, for the user's own functions."""

    @abstractmethod
    def slots(self, name: str, feature: Feature) -> list[Slot]:
        """The slots that encode one feature. A feature cross uses the first."""

    def converted(self, values: tf.Tensor) -> tf.Tensor:
        """The values of features of another type that are `also` of this one."""
        return values

    def values(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        """From `[batch, features]` to `[batch, slots]`: floats to scale, strings to look up."""
        return [inputs]


def trimmed(values: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(values, PADDING, "")


def is_marker(
    values: tf.Tensor, but: Collection[str] = (), also: Collection[str] = ()
) -> tf.Tensor:
    """Whether each trimmed value is spelt like a missing one."""
    markers = [*MISSING_MARKERS, *(each.encode().lower().decode() for each in also)]
    found = tf.reduce_any(tf.equal(tf.strings.lower(values)[..., None], markers), axis=-1)
    return found & tf.reduce_all(tf.not_equal(values[..., None], list(but)), -1) if but else found


def refusing(
    names: Sequence[str], cells: tf.Tensor, is_wrong: tf.Tensor, what: str
) -> AbstractContextManager[None]:
    """Ops made in it fail the request if a cell of `[names, batch]` is wrong, as not `what`."""
    first = tf.where(is_wrong)[:1]
    value = tf.gather_nd(cells, first)
    text = value if value.dtype == tf.string else tf.strings.as_string(value)
    valid = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    shown = tf.strings.substr(valid, 0, _SHOWN_CHARACTERS, unit="UTF8_CHAR")
    parts = [tf.gather(names, first[:, 0]), ": ", shown, f" is not {what}"]
    message = tf.strings.reduce_join(tf.strings.join(parts))
    # A session takes what follows "[[" for a node's name, and Assert puts the first bracket.
    for pattern, rewrite in ((r"\[+", "["), (r"^\[", " [")):
        message = tf.strings.regex_replace(message, pattern, rewrite)
    check = tf.raw_ops.Assert(condition=tf.equal(tf.size(first), 0), data=[message])
    checked: AbstractContextManager[None] = tf.control_dependencies([check])
    return checked


def exactly(function: Callable[..., tf.Tensor], *values: tf.Tensor) -> tf.Tensor:
    """Computes in float64: in float32 a logarithm's last bit depends on its place in the batch.

    Frequent values are matched exactly, so a row's prediction would depend on its neighbours.
    """
    return tf.cast(function(*(tf.cast(each, tf.float64) for each in values)), tf.float32)
