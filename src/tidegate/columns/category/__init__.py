"""Categories: any text that repeats. The classes of a label are read as one too."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from tensorflow_metadata.proto.v0.schema_pb2 import Feature

from tidegate.columns.base import MOST_POINTS, ColumnType, Sweep, constant_trials
from tidegate.columns.category import check, read
from tidegate.columns.values import Floats, Values

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph


class Category(ColumnType):
    has_levels = True

    recognise = staticmethod(read.recognise)
    infer_format = staticmethod(read.infer_format)
    parse = staticmethod(read.parse)
    problem = staticmethod(read.problem)

    expect = staticmethod(check.expect)
    sketch = staticmethod(check.CategorySketch)
    figures = staticmethod(check.figures)
    differences = staticmethod(check.differences)
    breakage = staticmethod(check.breakage)
    input_breakage = staticmethod(check.input_breakage)
    gross_breakage = staticmethod(check.gross_breakage)
    usual_values = staticmethod(check.usual_values)

    def describes(self, feature: Feature) -> bool:
        return True

    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """Tries each of the commonest values."""
        commonest = Counter(values.tolist()).most_common(MOST_POINTS)
        points = {value.decode(errors="replace"): value for value, _ in commonest}
        return [Sweep("values", constant_trials(values, points))]

    @property
    def graph(self) -> Graph:
        from tidegate.columns.category.graph import CategoryGraph

        return CategoryGraph()
