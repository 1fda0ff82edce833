"""What a classifier would select, and how well, at thresholds other than its own."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate.metrics.estimates import Estimate
from tidegate.records.evaluation import OperatingPoint

Floats = npt.NDArray[np.floating[Any]]
Mask = npt.NDArray[np.bool_]

# Thresholds follow from recalls, since a rare class may have no probability above 0.1.
_TABLE_RECALLS = np.array([*range(10, 100, 10), 95, 99]) / 100
_CURVE_RECALLS = np.arange(1, 101) / 100
# Near 1, float32 tells no finer than this.
_LEAST_DOUBT = 1e-5


def table(chances: Floats, is_class: Mask, selected: Mask) -> tuple[OperatingPoint, ...]:
    """The model's own choice, `selected`, among those of other thresholds. Strictest first."""
    own = _point(None, selected, is_class)
    by_size = {}
    for threshold in map(_rounded_down, _reaching(_TABLE_RECALLS, chances, is_class).tolist()):
        point = _point(threshold, chances >= np.float32(threshold), is_class)
        if threshold and (point.selected, point.recall) != (own.selected, own.recall):
            by_size[point.selected] = point
    return tuple(sorted([own, *by_size.values()], key=lambda point: point.selected))


def curve(chances: Floats, is_class: Mask) -> tuple[tuple[float, float], ...]:
    """(recall, precision) at up to a hundred thresholds."""
    thresholds = np.unique(_reaching(_CURVE_RECALLS, chances, is_class))[::-1]
    found, selected = (
        len(values) - np.sort(values).searchsorted(thresholds)
        for values in (chances[is_class], chances)
    )
    points = np.column_stack([found / is_class.sum(), found / selected]).round(5)
    return tuple(map(tuple, points.tolist()))


def _reaching(recalls: Floats, chances: Floats, is_class: Mask) -> Floats:
    """For each recall, the highest threshold that reaches it."""
    highest_first = np.sort(chances[is_class])[::-1]
    needed = np.ceil((recalls * len(highest_first)).round(6)).astype(int)
    thresholds: Floats = highest_first[needed - 1]
    return thresholds


def _rounded_down(threshold: float) -> float:
    """To a figure that can be written in a config: 0.413, 0.00127 or 0.9987."""
    if threshold <= 0:
        return 0
    threshold = min(threshold, 1 - _LEAST_DOUBT)
    decimals = max(2 - math.floor(math.log10(threshold)), 1 - math.floor(math.log10(1 - threshold)))
    # As a float32, 0.7 is a hair under 0.7.
    return round(math.floor(threshold * (1 + 1e-7) * 10**decimals) / 10**decimals, decimals)


def _point(threshold: float | None, selected: Mask, is_class: Mask) -> OperatingPoint:
    precision = Estimate.mean(is_class[selected]) if selected.any() else None
    return OperatingPoint(
        threshold=threshold,
        selected=int(selected.sum()),
        recall=selected[is_class].mean(),
        precision=precision.value if precision else None,
        interval=precision.interval() if precision else None,
    )
