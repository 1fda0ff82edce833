"""The values that are tried in a column's place, to plot its effect on the predictions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate.columns.values import Values
from tidegate.records.explanation import Axis

MOST_POINTS = 12
TRIED_ON = 100
"""How many examples each point is tried on."""
_OFTEN_MISSING = 0.01


@dataclasses.dataclass(frozen=True)
class Trial:
    point: str
    rows: npt.NDArray[np.intp]
    values: Values
    """What those examples get in place of their own."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The trials that make one plot."""

    axis: Axis
    trials: Sequence[Trial]
    part: str = ""
    removes: bool = False
    """Whether each takes something away, so that what counts is what the prediction loses."""


def evenly(values: Values, count: int) -> Values:
    """The middle value of each of `count` equal parts of the sorted values."""
    return np.sort(values)[(2 * np.arange(count) + 1) * len(values) // (2 * count)]


def set_to(values: Values, points: Mapping[str, Any]) -> list[Trial]:
    """A trial for each point, in which the first examples all get its value."""
    rows = np.arange(min(TRIED_ON, len(values)))
    return [Trial(point, rows, np.full(len(rows), v, values.dtype)) for point, v in points.items()]


def if_often_missing(values: Values, present: Values, missing: Any) -> list[Trial]:
    often = len(present) <= (1 - _OFTEN_MISSING) * len(values)
    return set_to(values, {"": missing}) if often else []
