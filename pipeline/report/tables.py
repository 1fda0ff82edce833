"""Which rows the report's tables show, in what order, and on what scale their bars are drawn."""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterable, Iterator

from tidegate.config import Gate
from tidegate.records.dataset import Dataset
from tidegate.records.evaluation import ClassScore, Difference, Evaluation, Slice, SliceTable
from tidegate.records.explanation import Importance
from tidegate.records.metrics import FIGURES, METRICS, default_metric
from tidegate.records.training import Trial, Tuning
from tidegate.targets.base import Target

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


def gain(evaluation: Evaluation, name: str) -> Difference | None:
    """A change as it is drawn: above 0 if it is for the better, and a share of the served
    model's error where that has units. None if neither way is better."""
    metric, change = METRICS[name], evaluation.differences[name]
    if not metric.ranks_models or not evaluation.served:
        return None
    unit = (evaluation.served[name] or 1) if metric.has_units else 1
    unit = -unit if metric.less_is_better else unit
    low, high = sorted(end / unit for end in change.interval)
    return Difference(value=change.value / unit, interval=(low, high))


def difference_scale(evaluation: Evaluation) -> Scale:
    gains = filter(None, (gain(evaluation, name) for name in evaluation.differences))
    reach = max((abs(end) for each in gains for end in each.interval), default=0) or 1
    return Scale(-reach, reach)


def metric_scale(evaluation: Evaluation) -> Scale:
    return score_scale(low for name, (low, _) in evaluation.intervals.items() if is_share(name))


def score_scale(values: Iterable[float]) -> Scale:
    """Up to 1, from the tenth below the lowest value."""
    return Scale(min(0.9, math.floor(max(-1, min(values, default=0)) * 10) / 10), 1)


def error_scale(values: Iterable[float]) -> Scale:
    """From 0 to a round figure at or above the highest value."""
    highest = max(values) or 1
    step = 10 ** math.floor(math.log10(highest)) / 2
    return Scale(0, math.ceil(highest / step) * step)


@dataclasses.dataclass(frozen=True)
class SliceRow:
    slice: Slice
    small: bool
    missed: frozenset[str]
    """The metrics on which it misses a limit."""


@dataclasses.dataclass(frozen=True)
class SliceView:
    table: SliceTable
    rows: list[SliceRow]
    figures: list[str]
    """Its columns. The first is the one that is drawn."""
    overall: float
    """The first figure's value on all examples."""
    missed_gaps: Collection[str | None] = ()

    @property
    def first(self) -> str:
        return self.figures[0]

    def like(self, name: str) -> float:
        """The value that sets a column's number of digits."""
        return self.overall if FIGURES[name].has_units else 1

    @functools.cached_property
    def compared(self) -> bool:
        return any(part.served for part in self.table.slices)

    @functools.cached_property
    def gaps(self) -> dict[str, float]:
        return {name: gap for name in self.figures if (gap := self.table.gap(name)) is not None}

    @functools.cached_property
    def scale(self) -> Scale:
        parts = self.table.large or self.table.slices
        drawn = [self.overall, *(end for part in parts for end in part.interval)]
        drawn += [part.served[self.first] for part in parts if part.served]
        return score_scale(drawn) if is_share(self.first) else error_scale(drawn)


def slice_views(gate: Gate, target: Target, evaluation: Evaluation) -> Iterator[SliceView]:
    first, failed = target.default_metric, [each for each in evaluation.checks if not each.passed]
    for table in (table for table in evaluation.slices if table.slices):
        # With no positive class nothing is selected, and recall is a mean that tells little.
        usual = target.slice_figures if table.slices[0].tendencies else ()
        yield SliceView(
            table,
            slice_rows(evaluation, table),
            list(dict.fromkeys([first, gate.metric, *usual, *slice_metrics(gate, table)])),
            evaluation.metrics[first],
            {check.metric for check in failed if check.by == table.columns},
        )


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
        first = default_metric(METRICS[evaluation.metric].task)
        sign = -1 if METRICS[first].less_is_better else 1
        rows.sort(key=lambda row: (not row.missed, row.small, sign * row.slice.metrics[first]))
    return rows


def slice_metrics(gate: Gate, table: SliceTable) -> list[str]:
    """Those to show beside accuracy: the gate's own, and any with a limit on these slices."""
    slicings = (each for each in gate.slices if each.by == table.columns)
    limited = [name for s in slicings for name in (*s.floors, *s.ceilings, *gate.gaps(s))]
    return [metric for metric in dict.fromkeys([gate.metric, *limited]) if metric != "accuracy"]


def class_rows(evaluation: Evaluation) -> list[ClassScore]:
    rows = list(evaluation.classes)
    return sorted(rows, key=lambda row: row.recall) if len(rows) > UNFOLDED else rows


def by_importance(columns: Iterable[str], importance: Importance | None) -> list[str]:
    """So that a wide table scrolls to the least telling. Those that name a row stay in front."""
    known = importance.by_column if importance else {}
    return sorted(columns, key=lambda name: -known.get(name, math.inf))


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
