"""Numbers, which are stored as floats."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import FLOAT, INT, Feature

from tidegate.columns.base import MOST_POINTS, ColumnType, Sweep, evenly, if_often_missing, set_to
from tidegate.columns.number import check, read
from tidegate.columns.profiles import NumberProfile
from tidegate.columns.values import Floats, Values, hash_numbers

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph


class Number(ColumnType):
    dtype, missing = np.dtype(np.float32), math.nan
    lossless = r"0|-?[1-9][0-9]*"

    recognise = staticmethod(read.recognise)
    settle = staticmethod(read.settle)
    parse = staticmethod(read.parse)
    problem = staticmethod(read.problem)
    hashes = staticmethod(hash_numbers)

    sketch = staticmethod(check.NumberSketch)
    figures = staticmethod(check.figures)
    differences = staticmethod(check.differences)
    breakage = staticmethod(check.breakage)
    input_breakage = staticmethod(check.input_breakage)
    gross_breakage = staticmethod(check.gross_breakage)
    usual_values = staticmethod(check.usual_values)

    def declare(self, feature: Feature, default: Any) -> None:
        feature.type, default.float_value = FLOAT, self.missing

    def expect(self, feature: Feature, profile: NumberProfile) -> None:
        """No range: a fresh sample may always reach further."""

    def describes(self, feature: Feature) -> bool:
        return feature.type in (FLOAT, INT)

    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """It is moved through its range."""
        present = values[~np.isnan(values)]
        points = {np.format_float_positional(each, trim="-"): each for each in _landmarks(present)}
        trials = set_to(values, points) + if_often_missing(values, present, np.nan)
        return [Sweep("numbers", trials)]

    @property
    def graph(self) -> Graph:
        from tidegate.columns.number.graph import NumberGraph

        return NumberGraph()


def _landmarks(present: Values) -> Values:
    """Spread over the rows and over the distinct values, since one value may fill most rows."""
    if len(distinct := np.unique(present)) <= MOST_POINTS:
        return distinct
    ends = evenly(present, 50)[[0, -1]]
    count = MOST_POINTS // 2 - 1
    return np.unique(np.concatenate([ends, evenly(present, count), evenly(distinct, count + 1)]))
