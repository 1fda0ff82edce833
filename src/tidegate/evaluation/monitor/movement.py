"""What has moved since the release: columns, the model's answers, and the rows as a whole."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tidegate.checks.faults import rows as row_faults
from tidegate.columns import two_sample
from tidegate.config import Drift
from tidegate.records.dataset import Dataset
from tidegate.records.findings import SERVED, ColumnFindings
from tidegate.records.monitoring import ColumnDrift, Histogram
from tidegate.wording import quote

_FEWEST_EARLIER_INPUTS = 3
_COPIED, _FEWEST_COPIES = 0.1, 10


def ranked(columns: Sequence[ColumnFindings], importance: Mapping[str, float]) -> list[ColumnDrift]:
    """Those that have moved or broken. The model's most important come first, then the furthest."""
    moved = [
        ColumnDrift(
            column=column.name,
            distance=shift.distance if shift else 0,
            importance=importance.get(column.name),
            broken=column.stopped,
        )
        for column in columns
        for shift in [column.largest_shift(SERVED)]
        if column.stopped or (shift and shift.alarm)
    ]
    return sorted(moved, key=lambda each: (-max(each.importance or 0, 0), -each.distance))


def of_column(column: ColumnFindings) -> str:
    shift = column.largest_shift(SERVED)
    assert shift
    return (
        f"Column {quote(column.name)} has moved: {shift.new}, where training had {shift.old} "
        f"(distance {shift.distance:.2f})."
    )


def of_predictions(now: Histogram, then: Histogram, settings: Drift) -> tuple[float, bool]:
    """How far they lie apart, and whether that is beyond chance and far enough to count."""
    outcome = two_sample.chi_squared(np.array(then.counts, float), np.array(now.counts, float))
    distance, p_value = outcome or (0, 1)
    counts = distance >= settings.min_distance and p_value <= settings.significance
    return distance, settings.enabled and counts


def of_rows(dataset: Dataset, earlier: Sequence[int], settings: Drift) -> Iterator[str]:
    rows, repeats = dataset.size("eval"), dataset.repeats
    if len(earlier) >= _FEWEST_EARLIER_INPUTS:
        # Some inputs may always be small, as those of a Sunday are.
        usual = statistics.median_low(earlier)
        if rows < settings.min_rows_share * usual and rows < min(earlier):
            yield (
                f"The input looks cut short: {rows:,} rows, where the latest inputs had about "
                f"{usual:,} (drift.min_rows_share is {settings.min_rows_share:g})."
            )
    copied = row_faults.copied_share(dataset) or 0
    if repeats and repeats.copies >= _FEWEST_COPIES and copied >= _COPIED:
        yield (
            f"The input holds the same rows twice: {repeats.repeated:,} of its {rows:,} rows "
            "repeat another."
        )
