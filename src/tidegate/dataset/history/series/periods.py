"""Numbers the periods of a regular calendar, and finds the calendar that some times lie on."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, Final

import numpy as np
import numpy.typing as npt

from tidegate.config.series import Calendar
from tidegate.spellings import DAY

Integers = npt.NDArray[np.int64]

_SECONDS = {"w": 7 * DAY, "d": DAY, "h": 3600, "min": 60, "s": 1}
_YEAR = 365.25 * DAY
_WEEKDAY = "weekday"
# More than one, since 28 February does not show whether a month's day is the 28th or the last.
_ANCHORS = 5


def _as(times: Integers, unit: str) -> Any:
    return times.astype("datetime64[s]").astype(f"datetime64[{unit}]")


def _seconds(dates: Any) -> Integers:
    seconds: Integers = dates.astype("datetime64[s]").astype(np.int64)
    return seconds


CALENDAR: Final[dict[Calendar, Callable[[Integers], Integers]]] = {
    "hour of day": lambda times: times % DAY // 3600,
    "day of week": lambda times: (times // DAY + 3) % 7 + 1,
    "day of month": lambda times: (times - _seconds(_as(times, "M"))) // DAY + 1,
    "week of year": lambda times: (times - _seconds(_as(times, "Y"))) // (7 * DAY) + 1,
    "month of year": lambda times: _as(times, "M").astype(np.int64) % 12 + 1,
}


@dataclasses.dataclass(frozen=True)
class Grid:
    """Times are seconds since 1970. A period's number does not depend on the choice of `anchor`."""

    period: str
    """As `series.period` spells it."""
    anchor: int
    """Any time that is on the grid."""

    @classmethod
    def through(cls, period: str, times: Integers) -> "Grid":
        """The one that holds the most of the times."""
        distinct, counts = np.unique(times, return_counts=True)
        tried = (cls(period, int(time)) for time in distinct[np.argsort(-counts)[:_ANCHORS]])
        return max(tried, key=lambda grid: counts[grid.holds(distinct)].sum())

    @property
    def _step(self) -> tuple[int, str]:
        found = re.fullmatch(r"(\d+)(\D+)", self.period)
        return (int(found[1]), found[2]) if found else (1, _WEEKDAY)

    @property
    def seconds(self) -> float:
        """Of a period, on average."""
        size, unit = self._step
        return size * {**_SECONDS, "mo": _YEAR / 12, _WEEKDAY: 7 * DAY / 5}[unit]

    @property
    def cycles(self) -> list[int]:
        """The lengths of a day, a week and a year, where they are about whole periods."""
        if self.period == _WEEKDAY:
            return [5, 260]
        year = [364 * DAY, _YEAR] if self.seconds >= DAY else []
        lengths = (each / self.seconds for each in (DAY, 7 * DAY, *year))
        return [round(each) for each in lengths if each >= 2 and abs(each - round(each)) < 1e-6]

    def number(self, times: Integers) -> Integers:
        """Of the period that each time is in."""
        size, unit = self._step
        numbers: Integers
        if unit == _WEEKDAY:
            numbers = np.busday_count(np.datetime64(0, "D"), _as(times, "D"))
        elif unit == "mo":
            numbers = _as(times, "M").astype(np.int64) // size
        else:
            numbers = times // (size * _SECONDS[unit])
        return numbers

    def time(self, numbers: Integers) -> Integers:
        size, unit = self._step
        anchor, clock = np.array([self.anchor]), self.anchor % DAY
        if unit == _WEEKDAY:
            return _seconds(np.busday_offset(np.datetime64(0, "D"), numbers)) + clock
        ahead = size * (numbers - self.number(anchor))
        if unit != "mo":
            return self.anchor + ahead * _SECONDS[unit]
        months = _as(anchor, "M") + ahead
        last_days = _seconds(months + 1) - DAY
        if CALENDAR["day of month"](anchor + DAY)[0] == 1:
            return last_days + clock
        days = CALENDAR["day of month"](anchor) - 1
        return np.minimum(_seconds(months) + days * DAY, last_days) + clock

    def earliest_end(self, numbers: Integers) -> Integers:
        """The earliest time at which each period may end: its own may be its start or its end."""
        times = self.time(numbers)
        if self.period == "1mo" and CALENDAR["day of month"](np.array([self.anchor]))[0] == 1:
            return self.time(numbers + 1)
        return times + DAY if self.seconds >= DAY and not self.anchor % DAY else times

    def holds(self, times: Integers) -> npt.NDArray[np.bool_]:
        return np.equal(self.time(self.number(times)), times)


def likeliest(times: Integers, gaps: Integers) -> str:
    """The period that is the commonest of the gaps between a series' times."""
    distinct = np.unique(times)
    months = np.round(gaps / (_YEAR / 12))
    is_monthly = (months > 0) & (abs(gaps - months * _YEAR / 12) <= 3 * DAY)
    # Every four weeks is no month.
    if is_monthly.mean() > 0.5 and (gaps % (7 * DAY)).any():
        return f"{_commonest(months[is_monthly])}mo"
    gap = _commonest(gaps)
    if gap == DAY and len(distinct) > 10 and CALENDAR["day of week"](distinct).max() <= 5:
        return _WEEKDAY
    unit = next(unit for unit, seconds in _SECONDS.items() if gap % seconds == 0)
    return f"{gap // _SECONDS[unit]}{unit}"


def _commonest(values: Any) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
