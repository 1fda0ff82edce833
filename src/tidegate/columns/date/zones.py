"""Time zones, as tables of offsets that the reader and the exported graph both look up."""

import bisect
import datetime
import functools
import zoneinfo
from collections.abc import Collection

import numpy as np

from tidegate.columns.values import Floats
from tidegate.records.dataset import NO_ZONE, OWN_CLOCKS, Column
from tidegate.spellings import ALL_TIME, DAY, time_zone

_WEEKS = range(-70 * 365 * DAY, 130 * 365 * DAY, 7 * DAY)
"""From 1900 to 2100."""
# Many zones have kept the same time for decades. These give their name to such a group.
_BEST_KNOWN = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"),
)


def of(column: Column) -> str | None:
    """The zone that times with an offset are moved to, if they are moved."""
    return None if column.zone in (NO_ZONE, OWN_CLOCKS) else column.zone


@functools.cache
def transitions(zone: str) -> tuple[list[int], list[int]]:
    """The instants from which each offset applies, and the offsets, in seconds."""
    offset_at = functools.partial(_offset, time_zone(zone))
    starts, offsets = [2 * ALL_TIME[0]], [offset_at(_WEEKS[0])]
    for end in _WEEKS:
        if offset_at(end) != offsets[-1]:
            week = range(end - _WEEKS.step, end + 1)
            starts.append(week[bisect.bisect(week, 0, key=lambda t: offset_at(t) != offsets[-1])])
            offsets.append(offset_at(starts[-1]))
    return starts, offsets


def offsets(zone: str, instants: Floats) -> Floats:
    starts, found = transitions(zone)
    return np.array(found, float)[np.searchsorted(starts, instants, side="right") - 1]


def suffix(offset: int) -> str:
    """As +05:30, and nothing for UTC."""
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else ""


def daily(clock: Floats, offset: Floats) -> set[tuple[int, int]]:
    """An instant and its offset, for each offset of each day."""
    known = (_WEEKS.start < clock) & (clock < _WEEKS.stop) & (abs(offset) < DAY)
    pairs = np.column_stack([clock - offset, offset])[known].astype(int)
    _, firsts = np.unique(pairs[:, 0] // DAY * 10**6 + pairs[:, 1], return_index=True)
    return {(instant, own) for instant, own in pairs[firsts].tolist()}


def fitting(seen: Collection[tuple[int, int]]) -> str | None:
    """A zone that has each of these offsets at its instant."""
    if len(distinct := {offset for _, offset in seen}) <= 1:
        return suffix(max(distinct, default=0)) or "UTC"
    for name in (*_BEST_KNOWN, *sorted(n for n in zoneinfo.available_timezones() if "/" in n)):
        zone = time_zone(name)
        if all(_offset(zone, instant) == offset for instant, offset in seen):
            return name
    return None


def _offset(zone: datetime.tzinfo, instant: int) -> int:
    """In whole minutes, as ISO 8601 writes it."""
    found = datetime.datetime.fromtimestamp(instant, zone).utcoffset() or datetime.timedelta()
    return 60 * round(found.total_seconds() / 60)
