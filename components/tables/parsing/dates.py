"""Dates as people write them, rewritten to ISO 8601. Day and month are never guessed."""

import contextlib
import datetime
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables.parsing import values
from tidegate.records.dataset import DateOrder

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = re.compile(
    r"(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d)(?::?(?P<zone_minutes>\d\d))?)?$",
    re.IGNORECASE | re.ASCII,
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_YEAR_LAST = r"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?" + _YEAR
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[a-z]+)[-/.](?P<day>\d\d?)",
        _YEAR_LAST,
        r"(?:[a-z]+,? )?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]{3,})\.?,?[-/ ]?"
        + _YEAR,
        r"(?:[a-z]+,? )?(?P<month>[a-z]{3,})\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]" + _YEAR,
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    )
]
_PLAIN_ISO = r"^[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:?00)?)?$"
# Cheap to test, and true of every spelling above.
_MAY_BE_DATE = r"^([A-Za-z]+[.,]?[-/ ]){0,2}\d[ -~]{4,44}$"


def read(text: str, order: DateOrder | None) -> str | None:
    """2024-03-09, then any time of day and offset. None if it is no date, or needs an order."""
    time = _TIME.search(text)
    day_text = text[: time.start()] if time else text
    found = next(filter(None, (spelling.fullmatch(day_text) for spelling in _SPELLINGS)), None)
    if not found:
        return None
    try:
        day = _day(found.groupdict(), order)
        return day.isoformat() + (_time(time) if time else "")
    except (ValueError, KeyError):
        return None


def _day(parts: dict[str, str], order: DateOrder | None) -> datetime.date:
    year, month, day = parts["year"], parts.get("month", ""), parts.get("day", "1")
    if "first" in parts:
        first, second = parts["first"], parts["second"]
        if order == "ymd" and len(year) == 2:
            year, month, day = first.zfill(2), second, year
        elif order in ("dmy", "mdy") or int(first) == int(second):
            day, month = (first, second) if order == "dmy" else (second, first)
    # Two digits are 1969 to 2068, as in POSIX.
    full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    month_number = int(month) if month.isdigit() else _MONTHS[month.lower()]
    return datetime.date(full_year, month_number, int(day))


def _time(found: re.Match[str]) -> str:
    hour = int(found["hour"])
    if half := found["half"]:
        hour = hour % 12 + 12 * (half.lower() == "pm")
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
    return bool(pc.any(pc.match_substring_regex(text, f"^{_YEAR_LAST}")).as_py())


def has_short_years(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^\d\d[-/.]\d\d?[-/.]\d\d?\b")).as_py())


def evidence(text: pa.Array) -> DateOrder | None:
    """The order that these values show: a 13 or more cannot be a month."""
    parts = pc.extract_regex(text.unique(), f"^{_YEAR_LAST}").drop_null()
    first, second = (parts.field(name).cast(pa.int64()).to_numpy() for name in ("first", "second"))
    votes: dict[DateOrder, int] = {
        "dmy": ((first > 12) & (first <= 31) & (second <= 12)).sum(),
        "mdy": ((second > 12) & (second <= 31) & (first <= 12)).sum(),
        "ymd": ((first > 31) & (second <= 12)).sum(),
    }
    likeliest = max(votes, key=lambda order: votes[order])
    return likeliest if votes[likeliest] else None


def seconds(iso: pa.Array) -> pa.Array:
    """Since 1970, by each date's own clock."""
    return pc.utf8_slice_codeunits(iso, 0, 19).cast(pa.timestamp("s")).cast(pa.int64())
