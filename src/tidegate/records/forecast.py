"""What a model knows of its forecast, and what the report draws of it."""

from tidegate.records.base import Value


class Forecasting(Value):
    steps: int
    after: str
    """The last period that the run had a label of, in ISO 8601."""


class Track(Value):
    """A series, or the total of all, over the eval periods. Each is forecast from the earliest
    origin that reaches it."""

    name: str
    mase: float | None = None
    times: tuple[float, ...]
    """Seconds since 1970."""
    actual: tuple[float, ...]
    predicted: tuple[float, ...]
    naive: tuple[float, ...]
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()


class Step(Value):
    step: int
    error: float
    naive_error: float
    coverage: float
    width: float
    """Of the intervals. It and the errors are means, in units of each series' naive error."""


class Forecasts(Value):
    series: int
    ahead: int
    """How many of them have a smaller error than the naive forecast's."""
    total: Track
    best: tuple[Track, ...]
    worst: tuple[Track, ...]
    """By their error over the naive forecast's."""
    steps: tuple[Step, ...]
