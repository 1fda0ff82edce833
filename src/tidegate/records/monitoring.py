"""What `monitor` needs of a release, and what it finds in an input."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from typing_extensions import Self

from tidegate.records.backtest import Level
from tidegate.records.base import Record, Value
from tidegate.records.dataset import DateSpan, Task
from tidegate.records.evaluation import Evaluation, Interval, SliceTable
from tidegate.records.findings import ColumnFindings

Status = Literal["healthy", "drifted", "degraded", "stopped"]

# A histogram's edges lie halfway between these, where the gap is at least this share of the mean
# absolute deviation. A normal distribution's narrowest gap is 0.3 of it.
_QUANTILES = (0, 0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95, 1)
_LEAST_GAP = 0.2


class Histogram(Value):
    """Of one number that sums up each answer, such as the probability of the positive class."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]
    """One more than `edges`, since the first and the last range are open."""
    mean: float

    @classmethod
    def of(cls, values: Any, edges: Sequence[float]) -> Self:
        """Of a NumPy array. Only making a record loads NumPy, and never reading one."""
        import numpy as np

        counts = np.bincount(np.searchsorted(edges, values, "right"), minlength=len(edges) + 1)
        mean = float(np.nan_to_num(values).mean(dtype=float))
        return cls(edges=tuple(edges), counts=tuple(counts.tolist()), mean=mean)

    @classmethod
    def by_tenths(cls, values: Any) -> Self:
        """Cut about at the deciles, but never where values crowd together.

        The version in service is mostly a refit, whose answers differ a little from the measured
        model's. An edge inside a crowd would make that look like many rows that moved.
        """
        import numpy as np

        points = np.quantile(values, _QUANTILES, method="nearest").astype(float)
        is_wide = np.diff(points) > _LEAST_GAP * np.abs(values - values.mean()).mean()
        return cls.of(values, ((points[:-1] + points[1:]) / 2)[is_wide].tolist())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        counts = tuple(map(sum, zip(*(part.counts for part in parts), strict=True)))
        mean = sum(part.mean * sum(part.counts) for part in parts) / sum(counts)
        return cls(edges=parts[0].edges, counts=counts, mean=mean)


class Calibration(Value):
    """Predicted probabilities (`said`) and observed rates (`seen`), to interpolate between."""

    about: str | None = None
    """Of two classes, the one whose probability is `said`. Otherwise it is the confidence."""
    said: tuple[float, ...]
    seen: tuple[float, ...]


class Reference(Record):
    """A version's figures on the eval split of its release."""

    FILE: ClassVar[str] = "assets.extra/reference.json"

    metrics: dict[str, float]
    intervals: dict[str, Interval] = {}
    slices: tuple[SliceTable, ...] = ()
    predictions: Histogram | None = None
    calibration: Calibration | None = None
    levels: dict[str, Level] = {}

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Reference":
        """As much as the gate's own record tells, which is all that an older version has."""
        calibration = None
        if evaluation.curves.calibration:
            said, seen, _ = zip(*evaluation.curves.calibration, strict=True)
            calibration = Calibration(about=evaluation.curves_class, said=said, seen=seen)
        return cls(
            metrics=evaluation.metrics,
            intervals=evaluation.intervals,
            slices=evaluation.slices,
            calibration=calibration,
        )


class Labelled(Record):
    """Beside an input's `Dataset`, whose counts take in the rows that have no label."""

    FILE: ClassVar[str] = "labelled.json"

    counts: dict[str, int]
    """The rows that have one, by class as in `Dataset.counts`."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class ColumnDrift(Value):
    column: str
    distance: float
    """From 0, as in the training data, to 1, nothing in common."""
    importance: float | None = None
    """What the gate's metric lost at release when it was shuffled, where that was measured."""
    broken: bool = False


class Expectation(Value):
    """A class's share of the labelled rows, or a regression's mean label."""

    actual: float
    expected: float
    """By the model's answers to the same rows."""


class Figures(Value):
    """What `monitor --json` has beside the fields of a run's result, and the history keeps."""

    input: str | None = None
    dates: DateSpan | None = None
    """Of its first and last row."""
    rows: int = 0
    labelled: int = 0
    estimated: dict[str, float] | None = None
    at_release: dict[str, float] = {}
    calibration: dict[str, Expectation] = {}
    """By class. A regression has one, under the empty name."""
    limits: dict[str, float] = {}
    """By metric, the worst value that the backtest's periods make usual."""
    drift: tuple[ColumnDrift, ...] = ()
    """The columns that have moved, those that matter most first."""
    intervals: dict[str, Interval] = {}
    """Of the measured metrics, at 95%."""
    estimated_intervals: dict[str, Interval] = {}
    prediction_distance: float | None = None
    """How far the model's answers lie from those at release, on the scale of a column's."""


class Monitoring(Record):
    FILE: ClassVar[str] = "monitoring.json"

    status: Status
    version: int | None = None
    reasons: tuple[str, ...]
    """Why it is not healthy, the most severe first."""
    grave: int = 0
    """How many of the reasons are about lost quality or of broken columns."""
    passed: tuple[str, ...]
    warnings: tuple[str, ...]
    metrics: dict[str, float]
    figures: Figures
    reference: Reference
    task: Task
    slices: tuple[SliceTable, ...] = ()
    missed_slices: tuple[tuple[tuple[str, str], ...], ...] = ()
    """The keys of those that miss a limit, or are worse than at release."""
    predictions: Histogram | None = None
    columns: tuple[ColumnFindings, ...] = ()
    importance: dict[str, float] = {}
