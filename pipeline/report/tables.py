"""Which rows the report's tables show, in what order, and on what scale their bars are drawn."""

import dataclasses
import math
from collections.abc import Iterable

from tidegate.config import Gate
from tidegate.metrics import METRICS
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import ClassScore, Evaluation, Slice, SliceTable
from tidegate.records.tuning import Trial, Tuning

# A longer table puts the rows that need attention first, and folds the rest away.
UNFOLDED = 16


@dataclasses.dataclass(frozen=True)
class Scale:
    low: float
    high: float

    def at(self, value: float) -> str:
        """As a CSS length."""
        return f"{min(1, max(0, (value - self.low) / (self.high - self.low))):.1%}"


def is_share(metric: str) -> bool:
    """Whether its bars may be drawn on the scale that ends at 1, where more is better."""
    return not METRICS[metric].less_is_better


def difference_scale(evaluation: Evaluation) -> Scale:
    ends = [abs(end) for each in evaluation.differences.values() for end in each.interval]
    reach = max(ends, default=0) or 1
    return Scale(-reach, reach)


def metric_scale(evaluation: Evaluation) -> Scale:
    return score_scale(low for name, (low, _) in evaluation.intervals.items() if is_share(name))


def score_scale(values: Iterable[float]) -> Scale:
    """Up to 1, from the tenth below the lowest value."""
    return Scale(min(0.9, math.floor(min(values, default=0) * 10) / 10), 1)


@dataclasses.dataclass(frozen=True)
class SliceRow:
    slice: Slice
    small: bool
    missed: frozenset[str]
    """The metrics on which it misses a limit."""


def slice_rows(evaluation: Evaluation, table: SliceTable) -> list[SliceRow]:
    missed: dict[object, set[str]] = {}
    for check in evaluation.checks:
        if check.slice and check.metric and not check.passed:
            missed.setdefault(check.slice, set()).add(check.metric)
    rows = [
        SliceRow(part, part.size < table.min_size, frozenset(missed.get(table.key(part), ())))
        for part in table.slices
    ]
    if len(rows) > UNFOLDED:
        rows.sort(key=lambda row: (not row.missed, row.small, row.slice.metrics["accuracy"]))
    return rows


def slice_metrics(gate: Gate, table: SliceTable) -> list[str]:
    """Those to show beside accuracy: the gate's own, and any with a limit on these slices."""
    slicings = (each for each in gate.slices if each.by == table.columns)
    limited = [metric for each in slicings for metric in (*each.floors, *each.ceilings)]
    return [metric for metric in dict.fromkeys([gate.metric, *limited]) if metric != "accuracy"]


def class_rows(evaluation: Evaluation) -> list[ClassScore]:
    rows = list(evaluation.classes)
    return sorted(rows, key=lambda row: row.recall) if len(rows) > UNFOLDED else rows


def trial_rows(tuning: Tuning) -> list[tuple[int, Trial]]:
    """Each with its number. The best come first, and those that failed last."""
    sign = 1 if tuning.less_is_better else -1
    return sorted(
        enumerate(tuning.trials, 1),
        key=lambda row: math.inf if row[1].score is None else sign * row[1].score,
    )


def commonest_classes(dataset: Dataset) -> list[str]:
    names = dict.fromkeys(name for counts in dataset.counts.values() for name in counts)
    return sorted(names, key=lambda name: -dataset.counts.get("train", {}).get(name, 0))
