"""Numbers, which are stored as floats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import FLOAT, INT, Feature

from tidegate.columns.base import (
    MOST_POINTS,
    ColumnType,
    Faults,
    Sweep,
    constant_trials,
    even_quantiles,
    missing_trials,
)
from tidegate.columns.number import check, read
from tidegate.columns.profiles import NumberProfile, Outline
from tidegate.columns.values import Floats, Values
from tidegate.records.dataset import Column

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph


class Number(ColumnType):
    dtype, missing = np.dtype(np.float32), math.nan
    lossless = r"0|-?[1-9][0-9]*"

    recognise = staticmethod(read.recognise)
    infer_format = staticmethod(read.infer_format)
    parse = staticmethod(read.parse)
    problem = staticmethod(read.problem)
    hashes = staticmethod(read.hashes)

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
        """Sets no range, since new data may always exceed it."""

    def describes(self, feature: Feature) -> bool:
        return feature.type in (FLOAT, INT)

    def checking(self, column: Column) -> ColumnType:
        return _NumberOrCode() if column.also else self

    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """Tries values across the column's range."""
        present = values[~np.isnan(values)]
        points = {
            np.format_float_positional(each, trim="-"): each for each in _sweep_points(present)
        }
        trials = constant_trials(values, points) + missing_trials(values, present, np.nan)
        return [Sweep("numbers", trials)]

    @property
    def graph(self) -> Graph:
        from tidegate.columns.number.graph import NumberGraph

        return NumberGraph()


class _NumberOrCode(Number):
    """Numbers that are also read as a category. They may be codes, which have no range."""

    @staticmethod
    def breakage(now: Outline, earlier: Sequence[Outline], gross: bool = False) -> Faults:
        return check.unless_codes(check.breakage(now, earlier, gross), now, earlier)

    @staticmethod
    def input_breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
        return check.unless_codes(check.input_breakage(now, earlier), now, earlier)

    @staticmethod
    def gross_breakage(now: Outline, earlier: Sequence[Outline]) -> Faults:
        return check.unless_codes(check.gross_breakage(now, earlier), now, earlier)


def _sweep_points(present: Values) -> Values:
    """Quantiles of the rows and of the distinct values, since one value may fill most rows."""
    if len(distinct := np.unique(present)) <= MOST_POINTS:
        return distinct
    ends = even_quantiles(present, 50)[[0, -1]]
    count = MOST_POINTS // 2 - 1
    return np.unique(
        np.concatenate([ends, even_quantiles(present, count), even_quantiles(distinct, count + 1)])
    )
