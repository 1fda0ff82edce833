"""A date is moved through the calendar, the week and the day, one at a time.

Setting it to a few fixed dates would mix the three into a zigzag.
"""

import datetime
from collections.abc import Iterable

import numpy as np

from tidegate.components.explaining.column_types import (
    MOST_POINTS,
    TRIED_ON,
    Sweep,
    Trial,
    evenly,
    if_often_missing,
)
from tidegate.scoring import Numbers, Values

_DAY, _HOUR = len("2024-03-31"), len("2024-03-31T23")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

typical = evenly


def sweeps(values: Values, answers: Numbers) -> list[Sweep]:
    present = np.flatnonzero(values != b"")
    if not len(rows := present[:TRIED_ON]):
        return []
    days, times = list(map(_day, values[rows])), [value[_DAY:] for value in values[rows]]

    def trial(point: str, days: Iterable[datetime.date], times: Iterable[bytes]) -> Trial:
        written = [day.isoformat().encode() + time for day, time in zip(days, times, strict=True)]
        return Trial(point, rows, np.array(written, object))

    # Twice the points, or the seasons of a few years would fall between them.
    marks = sorted(set(map(_day, evenly(values[present], 2 * MOST_POINTS))))
    by_date = [trial(str(m), (_in_week(m, day.weekday()) for day in days), times) for m in marks]
    by_weekday = [
        trial(name, (_in_week(day, weekday) for day in days), times)
        for weekday, name in enumerate(_WEEKDAYS)
    ]
    # Midnight is stored as a bare date.
    hours = sorted({value[_DAY + 1 : _HOUR] or b"00" for value in values[present]})
    by_hour = [
        trial(str(int(hour)), days, (b"T" + hour + (t[_HOUR - _DAY :] or b":00:00") for t in times))
        for hour in hours
    ]
    return [
        Sweep("dates", by_date + if_often_missing(values, present, b"")),
        Sweep("values", by_weekday, "day of the week"),
        Sweep("numbers", by_hour, "hour"),
    ]


def _day(value: bytes) -> datetime.date:
    return datetime.date.fromisoformat(value[:_DAY].decode())


def _in_week(day: datetime.date, weekday: int) -> datetime.date:
    """The nearest such day. The calendar's last week, which stands for "never", is cut short."""
    ordinal = day.toordinal() + (weekday - day.weekday() + 3) % 7 - 3
    return datetime.date.fromordinal(min(max(1, ordinal), datetime.date.max.toordinal()))
