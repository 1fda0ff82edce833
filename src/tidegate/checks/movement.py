"""How far each column usually moves: its distance from the training split in past periods.

A day lies further from the whole than a month does, so periods of several lengths are measured.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.checks import drift
from tidegate.checks.column_faults import is_calendar
from tidegate.checks.history import PERIODS_MEASURED, Distances, Movement
from tidegate.checks.label_faults import with_nulls
from tidegate.columns.summary import Profiler
from tidegate.columns.values import Floats
from tidegate.config import Drift
from tidegate.dataset.stored import DatedRows
from tidegate.records.dataset import Dataset, Split
from tidegate.records.findings import Aspect
from tidegate.spellings import DAY

# Into how many periods the dates are cut.
_CUTS, _LEAST_PERIODS = (8, 32, 128), 4
_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 30, 40_000, 2_000_000
# Not eval, whose rows are to be judged by these limits.
_SPLITS: tuple[Split, ...] = ("train", "validation")


def older_rows(examples: str) -> DatedRows | None:
    """A sample of the rows before the eval split, if they have dates."""
    dataset = Dataset.load(examples)
    if not dataset.by_time or dataset.has_images:
        return None
    names = [column.name for column in dataset.described_columns]
    return DatedRows.sampled(examples, _SPLITS, names, min(_MOST_ROWS, _MOST_CELLS / len(names)))


def measure(
    rows: DatedRows, dataset: Dataset, train: drift.Profiles, settings: Drift
) -> tuple[Movement, ...]:
    """One for each length of period, the longest first."""
    columns = dataset.described_columns
    table = pa.record_batch(
        [with_nulls(rows.columns[column.name]) for column in columns],
        [column.name for column in columns],
    )
    found = []
    for periods in _periods(rows.times):
        profilers = [Profiler(columns) for _ in periods]
        for profiler, period in zip(profilers, periods, strict=True):
            profiler.add(table.take(period))
        size = round(float(np.median([len(period) for period in periods])) / rows.share)
        each = [profiler.profiles() for profiler in profilers]
        found.append(Movement(rows=size, distances=distances(each, dataset, train, settings)))
    return tuple(found)


def distances(
    periods: Sequence[drift.Profiles], dataset: Dataset, train: drift.Profiles, settings: Drift
) -> Distances:
    """Leaves out what no period has moved beyond chance, which needs no limit of its own."""
    found: Distances = {}
    for name in filter(settings.threshold, train):
        each: dict[Aspect, list[float]] = defaultdict(lambda: [0.0] * len(periods))
        moved: set[Aspect] = set()
        # The month is constant until it first changes.
        always_moves = is_calendar(name, [train[name].outline()])
        for number, period in enumerate(periods):
            for aspect, _, _, test in drift.differences(
                train[name], period[name], dataset, settings
            ):
                distance, p_value = (1, 0) if always_moves and aspect != "missing" else test
                each[aspect][number] = max(each[aspect][number], round(distance, 3))
                if p_value * len(periods) <= settings.significance:
                    moved.add(aspect)
        if moved:
            found[name] = {aspect: tuple(each[aspect]) for aspect in sorted(moved)}
    return found


def _periods(times: Floats) -> Iterator[Sequence[npt.NDArray[np.intp]]]:
    """For each length, the rows of some periods, evenly spaced and up to the newest."""
    (dated,) = np.nonzero(~np.isnan(times))
    if not len(dated):
        return
    age = times[dated].max() - times[dated]
    # A few rows may be far older than the rest.
    span = float(np.quantile(age, 0.99))
    for length in dict.fromkeys(_whole(span / cuts, span) for cuts in _CUTS) if span else ():
        numbers = age // length
        each, sizes = np.unique(numbers, return_counts=True)
        if len(filled := each[sizes >= _LEAST_ROWS]) >= _LEAST_PERIODS:
            places = np.unique(
                np.linspace(0, len(filled) - 1, PERIODS_MEASURED).round().astype(int)
            )
            yield [dated[numbers == number] for number in filled[places]]


def _whole(length: float, span: float) -> float:
    """In whole weeks or days where the dates allow it, since rows follow both rhythms."""
    if span < _LEAST_PERIODS * DAY:
        return length
    unit = 7 * DAY if length > 5 * DAY else DAY
    return max(1, round(length / unit)) * unit
