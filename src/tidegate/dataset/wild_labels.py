"""Finds the few labels of a regression that would outweigh all others, such as a 999999999.

A long tail is no fault. So a wild label lies further out than the tail's own growth explains.
"""

import dataclasses
import statistics
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from typing_extensions import Self

from tidegate.columns.values import Floats
from tidegate.records.dataset import Spread, WildLabel

Number = TypeVar("Number", bound=float)

_KEPT, _TAIL, _LEAST_TAIL = 48, 20, 5
# Times the distance of the next value from the median.
_LEAST_GAP = 10
_SIGNIFICANCE = 1e-4
_MOST_ROWS = 0.05


@dataclasses.dataclass(frozen=True)
class Extremes:
    """The lowest and the highest distinct labels, each with its count and its first row."""

    labels: dict[float, tuple[int, str]] = dataclasses.field(default_factory=dict)
    medians: tuple[float, ...] = ()
    """One for each batch."""
    spread: Spread | None = None

    @classmethod
    def of(cls, values: Floats, place: Callable[[int], str]) -> Self:
        """`place` names a row by its index. NaN stands for no label."""
        (rows,) = np.nonzero(~np.isnan(values))
        if not len(rows):
            return cls()
        distinct, first, counts = np.unique(values[rows], return_index=True, return_counts=True)
        ends = _ends(list(range(len(distinct))))
        labels = {float(distinct[i]): (int(counts[i]), place(rows[first[i]])) for i in ends}
        return cls(labels, (float(np.median(values[rows])),), Spread.of(values[rows]))

    def __add__(self, later: Self) -> Self:
        labels = dict(self.labels)
        for value, (rows, place) in later.labels.items():
            before, first = labels.get(value, (0, place))
            labels[value] = before + rows, first
        kept = {value: labels[value] for value in _ends(sorted(labels))}
        spread = Spread.joined([self.spread, later.spread])
        return type(self)(kept, self.medians + later.medians, spread)

    def wild(self) -> tuple[WildLabel, ...]:
        """The furthest first."""
        if not (spread := self.spread):
            return ()
        centre = statistics.median_low(self.medians)
        values = sorted(self.labels, key=lambda value: -abs(value - centre))
        distances = abs(np.array(values) - centre)
        rows = np.array([self.labels[value][0] for value in values])
        squares = np.cumsum(rows * (np.array(values) - spread.mean) ** 2)
        for cut in reversed(range(1, min(len(values), _KEPT - _TAIL))):
            is_few = rows[:cut].sum() <= _MOST_ROWS * spread.size
            outweighs = squares[cut - 1] > spread.size * spread.deviation**2 / 2
            if is_few and outweighs and _is_gap(distances, rows, cut):
                rest = min(values[cut:]), max(values[cut:])
                return tuple(
                    WildLabel(place=place, value=value, rows=count, rest=rest)
                    for value in values[:cut]
                    for count, place in [self.labels[value]]
                )
        return ()


def _is_gap(distances: Floats, rows: Floats, cut: int) -> bool:
    """In a Pareto tail, the log of the ratio of the kth value to the next, times k, is exponential
    (Rényi). So the gap is tested against the mean of those below it: Hill's estimate."""
    tail = np.repeat(distances[cut:], np.minimum(rows[cut:], _TAIL + 1))[: _TAIL + 1]
    tail = tail[tail > 0]
    if len(tail) <= _LEAST_TAIL or (gap := distances[cut - 1] / tail[0]) < _LEAST_GAP:
        return False
    total = np.log(tail / tail[-1]).sum()
    chance = (total / (total + rows[:cut].sum() * np.log(gap))) ** (len(tail) - 1)
    return bool(chance < _SIGNIFICANCE)


def _ends(ordered: list[Number]) -> list[Number]:
    return ordered if len(ordered) <= 2 * _KEPT else ordered[:_KEPT] + ordered[-_KEPT:]
