"""Columns of numbers that another model made, put in front of a table's own."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tidegate.modules.tables.encoding import IDS, MISSING, NUMBERS, RANKS, Encoding, Slot
from tidegate.modules.task import Features
from tidegate.targets.objectives import Floats


@dataclasses.dataclass(frozen=True)
class AddedNumbers:
    to: Encoding
    """It has no slots where the data is not a table."""
    names: tuple[str, ...]

    @property
    def encoding(self) -> Encoding:
        added = (Slot(name=name, kind="number") for name in self.names)
        return Encoding(slots=(*added, *self.to.slots))

    def features(self, features: Mapping[str, Any], values: Floats) -> dict[str, Any]:
        """Takes a column of values for each name, on about the scale of a standard score."""
        values = values.astype(np.float32)
        return self._joined(features, values, np.zeros(values.shape, np.int32), np.concatenate)

    def tensors(self, features: Features, values: tf.Tensor) -> Features:
        """`features`, in the serving graph."""
        return self._joined(features, values, tf.zeros_like(values, tf.int32), tf.concat)

    def _joined(self, features: Any, values: Any, zeros: Any, concat: Any) -> dict[str, Any]:
        added = {
            NUMBERS: values,
            # Any rising curve from 0 to 1 will do for a rank, and this one needs no library.
            RANKS: 0.5 + 0.5 * values / (1 + values * values) ** 0.5,
            MISSING: 0 * values,
            IDS: zeros + np.arange(len(self.names), dtype=np.int32),
        }
        if not self.to.slots:
            return added
        own = {**features, IDS: features[IDS] + len(self.names)}
        return {name: concat([part, own[name]], axis=1) for name, part in added.items()}
