"""`tf.feature_column`s over the packed features, for the canned Estimator and the user's own model.

Each column adds its own lookup and its own variables to the graph. That is why the other table
models read the packed matrices directly.
"""

import collections
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tidegate import hashing
from tidegate.config import Train
from tidegate.modules.learners.wide_deep import NetworkShape
from tidegate.modules.task import WEIGHT, Features
from tidegate.records.encoding import FLOATS, IDS, MISSING, NUMBERS, Encoding, Slot

_WIDEST_ONE_HOT = 100
_WIDEST_EMBEDDING = 32

_TAKEN = (*FLOATS, IDS, WEIGHT)


def canned_features(features: Features, encoding: Encoding) -> Features:
    """A tensor of ids from 0 for each slot that has a column."""
    ids = tf.cast(features[IDS] - encoding.first_ids, tf.int64)
    columns = tf.split(ids, len(encoding.slots), axis=1)
    return {_slot_key(index): columns[index] for index in slots_with_columns(encoding)}


def _slot_key(index: int) -> str:
    """Used instead of the feature's name, which may not be a valid variable name."""
    return f"slot_{index:04}"


def slots_with_columns(encoding: Encoding) -> dict[int, Slot]:
    return {index: slot for index, slot in enumerate(encoding.slots) if slot.kind != "number"}


def _wide_and_deep(encoding: Encoding) -> tuple[list[Any], list[Any]]:
    """Wide: buckets, categories, hashes and crosses. Deep: numbers, and all those but buckets."""
    wide, deep = [], []
    if encoding.numbers:
        deep += [
            tf.feature_column.numeric_column(name, encoding.numbers) for name in (NUMBERS, MISSING)
        ]
    for index, slot in slots_with_columns(encoding).items():
        column = tf.feature_column.categorical_column_with_identity(_slot_key(index), slot.size)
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


def canned_row_names(encoding: Encoding) -> dict[str, Sequence[str]]:
    names, first = encoding.id_names(), encoding.first_ids
    return {
        _slot_key(index): names[first[index] : first[index] + slot.size]
        for index, slot in slots_with_columns(encoding).items()
    }


def canned_estimator(
    kind: Callable[..., tf.estimator.Estimator],
    shape: NetworkShape,
    weight: str | None,
    train: Train,
    scratch: str,
) -> tf.estimator.Estimator:
    """`train` chooses the deep side's optimizer. The wide side's is Ftrl."""

    def optimizer() -> tf.keras.optimizers.legacy.Optimizer:
        config = {"learning_rate": train.learning_rate or 0.001}
        if train.optimizer == "sgd":
            config["momentum"] = 0.9 if train.momentum is None else train.momentum
        described = {"class_name": train.optimizer or "adam", "config": config}
        return tf.keras.optimizers.get(described, use_legacy_optimizer=True)

    wide, deep = _wide_and_deep(shape.encoding)
    return kind(
        # Nothing is written there, but without one Estimator leaves a temporary folder behind.
        model_dir=scratch,
        weight_column=weight,
        linear_feature_columns=wide,
        linear_optimizer="Ftrl",
        dnn_feature_columns=deep,
        dnn_optimizer=optimizer,
        dnn_hidden_units=shape.hidden_units,
        dnn_dropout=shape.dropout or None,
        batch_norm=shape.batch_norm,
    )


def for_own_model(features: Features, encoding: Encoding) -> dict[str, Any]:
    """What a user's `inputs` has beside the packed matrices."""
    columns = FeatureColumns(encoding, features)
    numbers, ids = columns.numbers(features), columns.ids(features)
    return {
        # A feature that has both, as a number with buckets does, is known by its numbers.
        "columns": {**ids, **numbers},
        "sizes": {name: slot.size for name, (_, slot) in columns.slots.items()},
        "feature_columns": columns,
    }


class FeatureColumns:
    """The `tf.feature_column`s that Transform's output supports, named after their features."""

    def __init__(self, encoding: Encoding, packed: Features | None = None) -> None:
        self._encoding, self._packed = encoding, packed
        self._places: dict[str, list[int]] = collections.defaultdict(list)
        self.slots: dict[str, tuple[int, Slot]] = {}
        """The index and the slot of each feature and cross that has ids."""
        for place, slot in enumerate(encoding.slots):
            name = slot.feature or slot.name
            if slot.is_number and slot.feature:
                self._places[name].append(place)
            if slot.kind != "number":
                self.slots[name] = place, slot
        # The text model's scores are of all texts together, and follow the measures of each.
        scores = [p for p, slot in enumerate(encoding.slots) if slot.is_number and not slot.feature]
        for name, (_, slot) in self.slots.items():
            if slot.has_words:
                self._places[name] += scores

    @property
    def wide(self) -> list[Any]:
        """For a linear model: numbers, buckets, categories and crosses."""
        return [*self._numeric, *self.categorical.values()]

    @property
    def deep(self) -> list[Any]:
        """For a network: numbers, and an embedding or an indicator of each category and cross."""
        dense = (deep_column(self.categorical[n], slot) for n, (_, slot) in self.slots.items())
        return [*self._numeric, *filter(None, dense)]

    @functools.cached_property
    def numeric(self) -> dict[str, Any]:
        column = tf.feature_column.numeric_column
        return {name: column(_key(name), len(places)) for name, places in self._places.items()}

    @functools.cached_property
    def categorical(self) -> dict[str, Any]:
        column = tf.feature_column.categorical_column_with_identity
        return {name: column(self._id_key(name), s.size) for name, (_, s) in self.slots.items()}

    @property
    def features(self) -> Features:
        """The tensors that the columns read. An Estimator is given these as its features."""
        assert self._packed, "An Estimator's model_fn gets them as its first argument."
        return self.unpack(self._packed)

    def unpack(self, packed: Features) -> Features:
        numbers = {_key(name): values for name, values in self.numbers(packed).items()}
        ids = {self._id_key(name): values for name, values in self.ids(packed).items()}
        return {**numbers, **ids, MISSING: packed[MISSING]}

    def numbers(self, packed: Features) -> Features:
        """Scaled: `[batch, 1]` for a number, and more columns for a date or a text."""
        if not self._places:
            return {}
        order = [place for places in self._places.values() for place in places]
        widths = list(map(len, self._places.values()))
        parts = tf.split(tf.gather(packed[NUMBERS], order, axis=1), widths, axis=1)
        return dict(zip(self._places, parts, strict=True))

    def ids(self, packed: Features) -> Features:
        """int64 `[batch, 1]`, from 0 in each."""
        own = tf.cast(packed[IDS] - self._encoding.first_ids, tf.int64)
        parts = tf.split(own, len(self._encoding.slots), axis=1)
        return {name: parts[place] for name, (place, _) in self.slots.items()}

    def row_names(self) -> dict[str, Sequence[str]]:
        """For a warm start: the embeddings and the linear weights that these columns make."""
        names, first = self._encoding.id_names(), self._encoding.first_ids
        return {
            f"/{self._id_key(name)}{ending}": names[first[place] : first[place] + slot.size]
            for name, (place, slot) in self.slots.items()
            for ending in ("_embedding/", "/weights")
        }

    @property
    def _numeric(self) -> list[Any]:
        if not self._places:
            return []
        missing = tf.feature_column.numeric_column(MISSING, self._encoding.numbers)
        return [*self.numeric.values(), missing]

    def _id_key(self, name: str) -> str:
        return f"{_key(name)}.ids" if name in self._places else _key(name)


def _key(name: str) -> str:
    """The name itself wherever a variable may be named after it."""
    if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in _TAKEN:
        return name
    return "_".join([*re.findall(r"[A-Za-z0-9]+", name), hashing.of_text(name)[:6]])
