"""Parses dates in common formats to ISO 8601. The order of day and month is never guessed."""

import contextlib
import datetime
import functools
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from tidegate import spellings
from tidegate.columns import values
from tidegate.records.dataset import DateOrder

_TIME = re.compile(spellings.TIME, re.ASCII)
_PLAIN_ISO = r"^[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:?00)?)?$"
# Cheap to test, and true of every spelling of a date.
_MAY_BE_DATE = r"^([A-Za-z]+[.,]?[-/ ]){0,2}\d[ -~]{3,44}$"


def read(text: str, order: DateOrder | None) -> str | None:
    """2024-03-09, then any time of day and offset. None if it is no date, or needs an order."""
    time = _TIME.search(text := text.lower())
    day_text = text[: time.start()] if time else text
    for pattern, needs_equal_parts in _day_patterns(order):
        if found := pattern.fullmatch(day_text):
            with contextlib.suppress(ValueError):
                day = _day(**found.groupdict())
                if day.day == day.month or not needs_equal_parts:
                    return day.isoformat() + (_time(time) if time else "")
            break
    return None


@functools.cache
def _day_patterns(order: DateOrder | None) -> list[tuple[re.Pattern[str], bool]]:
    known = spellings.day_spellings(order)
    return [(re.compile(pattern, re.ASCII), needs_equal) for pattern, needs_equal in known]


def _day(year: str, month: str, day: str = "1") -> datetime.date:
    first = spellings.FIRST_SHORT_YEAR
    full_year = int(year) if len(year) > 2 else first + (int(year) - first) % 100
    return datetime.date(full_year, spellings.MONTHS.get(month) or int(month), int(day))


def _time(found: re.Match[str]) -> str:
    hour = int(found["hour"])
    if half := found["half"]:
        hour = hour % 12 + 12 * (half == "pm")
    time = datetime.time(hour, int(found["minute"]), int(found["second"] or 0))
    # The clock time is kept, not moved to UTC, because that is what a served model reads.
    offset = f"{found['zone'] or '+00'}:{found['zone_minutes'] or '00'}"
    written = f"T{time.isoformat()}{'' if offset[1:] == '00:00' else offset}"
    return "" if written == "T00:00:00" else written


def parse(text: pa.Array, order: DateOrder | None) -> pa.Array:
    """ISO text, null where the trimmed text is null or cannot be read in this order."""
    return _parse(text, lambda value: read(value, order))


def parse_either_way(text: pa.Array) -> pa.Array:
    """For telling dates from other text, where it does not matter which day they are."""
    return _parse(text, lambda value: read(value, "dmy") or read(value, "mdy"))


def _parse(text: pa.Array, read_one: Callable[[str], str | None]) -> pa.Array:
    # A log has millions of distinct times, nearly always in ISO, and Python is slow for those.
    if pc.all(pc.match_substring_regex(text, _PLAIN_ISO)).as_py():
        whole_seconds = pc.replace_substring(pc.utf8_slice_codeunits(text, 0, 19), " ", "T")
        with contextlib.suppress(pa.ArrowInvalid):
            whole_seconds.cast(pa.timestamp("s"))
            return pc.replace_substring(whole_seconds, "T00:00:00", "")
    candidates = values.only(text, pc.match_substring_regex(text, _MAY_BE_DATE))
    return values.each(candidates, read_one, pa.string())


def needs_order(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, f"^{spellings.DAY_FIRST}")).as_py())


def has_short_years(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^\d\d[-/.]\d\d?[-/.]\d\d?\b")).as_py())


def detect_order(text: pa.Array) -> DateOrder | None:
    """The order of day and month that these values prove, if any: 13 or more is not a month."""
    parts = pc.extract_regex(text.unique(), f"^{spellings.DAY_FIRST}").drop_null()
    first, second = (parts.field(name).cast(pa.int64()).to_numpy() for name in ("day", "month"))
    votes: dict[DateOrder, int] = {
        "dmy": ((first > 12) & (first <= 31) & (second <= 12)).sum(),
        "mdy": ((second > 12) & (second <= 31) & (first <= 12)).sum(),
        "ymd": ((first > 31) & (second <= 12)).sum(),
    }
    likeliest = max(votes, key=lambda order: votes[order])
    return likeliest if votes[likeliest] else None


def seconds(iso: pa.Array) -> pa.Array:
    """Seconds since 1970 in local time: any UTC offset is ignored."""
    return pc.utf8_slice_codeunits(iso, 0, 19).cast(pa.timestamp("s")).cast(pa.int64())


def hash_dates(iso: pa.Array) -> values.Hashes:
    """Invariant to swapping day and month, whose order may be unknown in an unused column."""
    year, month, day, time = (
        pc.utf8_slice_codeunits(iso, *part) for part in ((0, 4), (5, 7), (8, 10), (10, 30))
    )
    low, high = (pick(month, day) for pick in (pc.min_element_wise, pc.max_element_wise))
    return values.hash_strings(pc.binary_join_element_wise(year, low, high, time, ""))
