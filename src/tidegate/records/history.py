"""What the History step writes.

<rows>/rows.json          a `MadeTable`
<rows>/train/*.parquet    the rows of `data.train`, or of a command's input, with the made columns
<rows>/eval/*.parquet     the same of `data.eval`
"""

from typing import ClassVar

from tidegate.records.base import Record, Value


class TimeFormat(Value):
    """How `data.time` was read in training. Today's rows alone may show neither."""

    date_order: str | None = None
    zone: str | None = None


class Join(Value):
    """Shares of the rows."""

    matched: float
    later: dict[str, float]
    """For each date of the joined table, the rows whose time it lies after."""


class MadeTable(Record):
    FILE: ClassVar[str] = "rows.json"

    rows: int
    entities: int = 0
    columns: tuple[str, ...]
    """Those that the step made. Some may be only for the served model."""
    about: tuple[str, ...] = ()
    """The columns that say whom and when a row is about."""
    related: dict[str, int] = {}
    """How many rows each related table has."""
    time: TimeFormat = TimeFormat()
    joins: dict[str, Join] = {}
    problems: dict[str, str] = {}
    """For each table of events that looks stale or cut, why."""
    warnings: tuple[str, ...] = ()
    cut: tuple[float, float] | None = None
    """The times from which validation and eval begin, if the rows were made for those."""
