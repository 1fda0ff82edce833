"""For each feature type: what to try in a column's place, and what may be stored of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, cast

import numpy as np

from tidegate.records.explanation import Axis
from tidegate.scoring import Numbers, Rows, Values
from tidegate.seams.feature_types import FEATURE_TYPES, ColumnType

MOST_POINTS = 12
TRIED_ON = 100
"""How many examples each point is tried on."""
_OFTEN_MISSING = 0.01


@dataclasses.dataclass(frozen=True)
class Trial:
    point: str
    rows: Rows
    values: Values
    """What those examples get in place of their own."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The trials that make one plot."""

    axis: Axis
    trials: Sequence[Trial]
    part: str = ""
    removes: bool = False
    """Whether each takes something away, so that what counts is what the answer loses."""


class TypeCode(Protocol):
    def sweeps(self, values: Values, answers: Numbers) -> list[Sweep]:
        """Given a sample in random order, and the model's answers to it."""

    def typical(self, values: Values, count: int) -> Values:
        """For the background, which travels with the model."""


def of(column_type: ColumnType) -> TypeCode:
    entry = FEATURE_TYPES[column_type]
    return cast(TypeCode, entry.load("tidegate.components.explaining.column_types.{}"))


def evenly(values: Values, count: int) -> Values:
    """The middle value of each of `count` equal parts of the sorted values."""
    return np.sort(values)[(2 * np.arange(count) + 1) * len(values) // (2 * count)]


def landmarks(present: Values) -> Values:
    """Spread over the rows and over the distinct values, since one value may fill most rows."""
    if len(distinct := np.unique(present)) <= MOST_POINTS:
        return distinct
    ends = evenly(present, 50)[[0, -1]]
    count = MOST_POINTS // 2 - 1
    return np.unique(np.concatenate([ends, evenly(present, count), evenly(distinct, count + 1)]))


def set_to(values: Values, points: Mapping[str, Any]) -> list[Trial]:
    """A trial for each point, in which the first examples all get its value."""
    rows = np.arange(min(TRIED_ON, len(values)))
    return [Trial(point, rows, np.full(len(rows), v, values.dtype)) for point, v in points.items()]


def if_often_missing(values: Values, present: Values, missing: Any) -> list[Trial]:
    often = len(present) <= (1 - _OFTEN_MISSING) * len(values)
    return set_to(values, {"": missing}) if often else []
