"""The packed features taken apart again, for a model of the user's that asks for one by name."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tidegate import hashing
from tidegate.modules.tables.columns import deep_column
from tidegate.modules.tables.encoding import FLOATS, IDS, MISSING, NUMBERS, Encoding, Slot
from tidegate.modules.task import WEIGHT, Features

_TAKEN = (*FLOATS, IDS, WEIGHT)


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
        """Of the features and crosses that have ids, with their places."""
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
        gaps = tf.feature_column.numeric_column(MISSING, self._encoding.numbers)
        return [*self.numeric.values(), gaps]

    def _id_key(self, name: str) -> str:
        return f"{_key(name)}.ids" if name in self._places else _key(name)


def _key(name: str) -> str:
    """The name itself wherever a variable may be named after it."""
    if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in _TAKEN:
        return name
    return "_".join([*re.findall(r"[A-Za-z0-9]+", name), hashing.of_text(name)[:6]])
