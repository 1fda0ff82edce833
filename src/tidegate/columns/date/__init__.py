"""Dates, with or without a time, which are stored as ISO 8601."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import Feature

from tidegate.columns.base import (
    MOST_POINTS,
    TRIED_ON,
    ColumnType,
    Sweep,
    Trial,
    even_quantiles,
    missing_trials,
)
from tidegate.columns.category import check
from tidegate.columns.date import read
from tidegate.columns.profiles import CategoryProfile
from tidegate.columns.values import Floats, Values

if TYPE_CHECKING:
    from tidegate.columns.graph import Graph

_MONTH, _DAY, _HOUR = len("2024-03"), len("2024-03-31"), len("2024-03-31T23")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Date(ColumnType):
    is_time = True
    lossless = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"

    recognise = staticmethod(read.recognise)
    infer_format = staticmethod(read.infer_format)
    parse = staticmethod(read.parse)
    problem = staticmethod(read.problem)
    hashes = staticmethod(read.hashes)

    # Dates always drift. One that `drift.columns` names is compared as a category.
    sketch = staticmethod(check.CategorySketch)
    figures = staticmethod(check.figures)
    differences = staticmethod(check.differences)
    usual_values = staticmethod(check.usual_values)

    def exemption(self, profile: CategoryProfile) -> str:
        return "date"

    def expect(self, feature: Feature, profile: CategoryProfile) -> None:
        feature.time_domain.SetInParent()

    def describes(self, feature: Feature) -> bool:
        return bool(feature.HasField("time_domain"))

    def slice_of(self, value: str) -> str:
        return value[:_MONTH]

    def sweeps(self, values: Values, predictions: Floats) -> list[Sweep]:
        """Varies the date, the day of the week and the hour, one at a time.

        Setting it to a few fixed dates would mix the three into a zigzag.
        """
        present = np.flatnonzero(values != b"")
        if not len(rows := present[:TRIED_ON]):
            return []
        days, times = list(map(_day, values[rows])), [value[_DAY:] for value in values[rows]]

        def trial(point: str, days: Iterable[datetime.date], times: Iterable[bytes]) -> Trial:
            pairs = zip(days, times, strict=True)
            written = [day.isoformat().encode() + time for day, time in pairs]
            return Trial(point, rows, np.array(written, object))

        # Twice the points, or the seasons of a few years would fall between them.
        marks = sorted(set(map(_day, even_quantiles(values[present], 2 * MOST_POINTS))))
        by_date = [trial(str(m), (_in_week(m, d.weekday()) for d in days), times) for m in marks]
        by_weekday = [
            trial(name, (_in_week(day, weekday) for day in days), times)
            for weekday, name in enumerate(_WEEKDAYS)
        ]
        # Midnight is stored as a bare date.
        hours = sorted({value[_DAY + 1 : _HOUR] or b"00" for value in values[present]})
        minutes = [time[_HOUR - _DAY :] or b":00:00" for time in times]
        by_hour = [trial(str(int(h)), days, (b"T" + h + rest for rest in minutes)) for h in hours]
        return [
            Sweep("dates", by_date + missing_trials(values, present, b"")),
            Sweep("values", by_weekday, "day of the week"),
            Sweep("numbers", by_hour, "hour"),
        ]

    @property
    def graph(self) -> Graph:
        from tidegate.columns.date.graph import DateGraph

        return DateGraph()


def _day(value: bytes) -> datetime.date:
    return datetime.date.fromisoformat(value[:_DAY].decode())


def _in_week(day: datetime.date, weekday: int) -> datetime.date:
    """The nearest day with that weekday, clamped because 9999-12-31 is often used for "never"."""
    ordinal = day.toordinal() + (weekday - day.weekday() + 3) % 7 - 3
    return datetime.date.fromordinal(min(max(1, ordinal), datetime.date.max.toordinal()))
