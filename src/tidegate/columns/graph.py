"""The interface of a column type in the Transform graph, and the ops that types share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

import tensorflow as tf

from tidegate.config import Feature
from tidegate.records.dataset import MISSING_MARKERS, Column
from tidegate.records.encoding import Slot
from tidegate.spellings import PADDING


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

    def values(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        """From `[batch, features]` to `[batch, slots]`: floats to scale, strings to look up."""
        return [inputs]


def trimmed(values: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(values, PADDING, "")


def is_marker(values: tf.Tensor, but: Collection[str] = ()) -> tf.Tensor:
    """Whether each trimmed value is spelt like a missing one."""
    found = tf.reduce_any(tf.equal(tf.strings.lower(values)[..., None], MISSING_MARKERS), axis=-1)
    return found & tf.reduce_all(tf.not_equal(values[..., None], list(but)), -1) if but else found


def exactly(function: Callable[..., tf.Tensor], *values: tf.Tensor) -> tf.Tensor:
    """Computes in float64: in float32 a logarithm's last bit depends on its place in the batch.

    Frequent values are matched exactly, so a row's prediction would depend on its neighbours.
    """
    return tf.cast(function(*(tf.cast(each, tf.float64) for each in values)), tf.float32)
