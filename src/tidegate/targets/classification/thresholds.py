"""Thresholds on the positive class's probability: choosing one, and what others would select."""

import dataclasses
import math

import numpy as np

from tidegate.records.evaluation import OperatingPoint
from tidegate.targets.answers import Array, Estimate, Floats, Mask

# Thresholds follow from recalls, since a rare class may have no probability above 0.1.
_TABLE_RECALLS = np.array([*range(10, 100, 10), 95, 99]) / 100
_CURVE_RECALLS = np.arange(1, 101) / 100
# Near 1, float32 tells no finer than this.
_SMALLEST_GAP_TO_ONE = 1e-5


def best_f1_threshold(scores: Floats, is_positive: Mask) -> float | None:
    """The threshold with the best F1. None without both classes."""
    counts = _Counts.of(scores, is_positive)
    return counts.threshold(counts.best_f1()) if counts else None


def threshold_for_goal(
    metric: str, least: float, scores: Floats, is_positive: Mask
) -> float | None:
    """Of the thresholds with this much precision or recall, that with the most of the other."""
    counts = _Counts.of(scores, is_positive)
    return counts.threshold(counts.reaching(metric, least)) if counts else None


@dataclasses.dataclass(frozen=True)
class _Counts:
    """The distinct scores, ascending, and what a threshold at each would select."""

    scores: Array
    hits: Array
    selected: Array

    @classmethod
    def of(cls, scores: Array, is_positive: Mask) -> "_Counts | None":
        if is_positive.all() or not is_positive.any():
            return None
        distinct, group = np.unique(scores, return_inverse=True)
        hits = np.bincount(group, is_positive)[::-1].cumsum()[::-1]
        return cls(distinct, hits, np.bincount(group)[::-1].cumsum()[::-1])

    def best_f1(self) -> int:
        return int(np.argmax(self.hits / (self.selected + self.hits[0])))

    def reaching(self, metric: str, least: float) -> int:
        """With a standard error to spare, or fresh examples would miss the goal half of the time.

        Where no cut has that much, it is the one that comes nearest.
        """
        precision, recall = (self.hits, self.selected), (self.hits, self.hits[0])
        sought, other = (precision, recall) if metric == "precision" else (recall, precision)
        lower_bounds = _lower_bound(*sought)
        allowed = np.flatnonzero(lower_bounds >= min(least, lower_bounds.max()))[::-1]
        return int(allowed[np.argmax(np.divide(*other)[allowed])])

    def threshold(self, cut: int) -> float:
        """Halfway to the next score."""
        lowest_in, highest_out = self.scores[cut], self.scores[cut - 1] if cut else 0
        halfway = np.float32((lowest_in + highest_out) / 2)
        return float(halfway if halfway > highest_out else lowest_in)


def _lower_bound(hits: Array, trials: Array) -> Array:
    """Wilson's lower bound, at one standard error."""
    bound: Array = (hits + 0.5 - np.sqrt(hits * (1 - hits / trials) + 0.25)) / (trials + 1)
    return bound


def operating_points(scores: Floats, is_class: Mask, selected: Mask) -> tuple[OperatingPoint, ...]:
    """The model's own choice, `selected`, among those of other thresholds. Strictest first."""
    own = _point(None, selected, is_class)
    by_size = {}
    thresholds = _thresholds_at_recalls(_TABLE_RECALLS, scores, is_class)
    for threshold in map(_rounded_down, thresholds.tolist()):
        point = _point(threshold, scores >= np.float32(threshold), is_class)
        if threshold and (point.selected, point.recall) != (own.selected, own.recall):
            by_size[point.selected] = point
    return tuple(sorted([own, *by_size.values()], key=lambda point: point.selected))


def precision_recall_curve(scores: Floats, is_class: Mask) -> tuple[tuple[float, float], ...]:
    """(recall, precision) at up to a hundred thresholds."""
    thresholds = np.unique(_thresholds_at_recalls(_CURVE_RECALLS, scores, is_class))[::-1]
    hits, selected = (
        len(values) - np.sort(values).searchsorted(thresholds)
        for values in (scores[is_class], scores)
    )
    points = np.column_stack([hits / is_class.sum(), hits / selected]).round(5)
    return tuple(map(tuple, points.tolist()))


def _thresholds_at_recalls(recalls: Floats, scores: Floats, is_class: Mask) -> Floats:
    """For each recall, the highest threshold that reaches it."""
    highest_first = np.sort(scores[is_class])[::-1]
    needed = np.ceil((recalls * len(highest_first)).round(6)).astype(int)
    thresholds: Floats = highest_first[needed - 1]
    return thresholds


def _rounded_down(threshold: float) -> float:
    """To a figure that can be written in a config: 0.413, 0.00127 or 0.9987."""
    if threshold <= 0:
        return 0
    threshold = min(threshold, 1 - _SMALLEST_GAP_TO_ONE)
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
